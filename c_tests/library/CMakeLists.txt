target_link_libraries(test_library PRIVATE test_driver)
target_sources(test_library PRIVATE ../lifetimes/scenarios.c)

if(WIN32)
  add_executable(load_plugin programs/load_plugin_windows.c)
  foreach(library IN ITEMS weir static)
    add_library(plugin_on_${library} MODULE programs/plugin.c)
    target_link_libraries(plugin_on_${library} PRIVATE weir::${library})
    target_link_options(plugin_on_${library} PRIVATE LINKER:--export-all-symbols,--exclude-libs,ALL)
    add_test(NAME library.plugin_on_${library}_stays_loaded
      COMMAND load_plugin $<TARGET_FILE:plugin_on_${library}>)
  endforeach()
  return()
endif()

# These rest on code that runs when Weir is loaded, which a static link could lose.
weir_add_test_program(library_static weir::static loading.c)

add_executable(planted_fault programs/planted_fault.c)
target_link_libraries(planted_fault PRIVATE weir::weir Threads::Threads)

# The program must fail, as a test with that fault would, and the report must say why.
function(weir_expect_report fault report)
  add_test(NAME library.planted_${fault}_is_reported
    COMMAND sh -c [[! output=$("$0" "$1" 2>&1) && echo "$output" | grep "$2"]]
            $<TARGET_FILE:planted_fault> ${fault} "${report}")
endfunction()

if(WEIR_SANITIZE STREQUAL "address")
  weir_expect_report(leak "LeakSanitizer: detected memory leaks")
  weir_expect_report(use_after_free "AddressSanitizer: heap-use-after-free")
  weir_expect_report(overflow "runtime error: signed integer overflow")
elseif(WEIR_SANITIZE STREQUAL "thread")
  weir_expect_report(race "Location is global 'shared'")
else()
  add_executable(load_plugin programs/load_plugin.c)
  target_compile_definitions(load_plugin PRIVATE _GNU_SOURCE)
  target_link_libraries(load_plugin PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
  foreach(library IN ITEMS weir static)
    add_library(plugin_on_${library} MODULE programs/plugin.c)
    target_link_libraries(plugin_on_${library} PRIVATE weir::${library})
    set(test library.plugin_on_${library}_is_loaded_and_unloaded_1000_times)
    add_test(NAME ${test} COMMAND load_plugin $<TARGET_FILE:plugin_on_${library}>)
    # glibc counts what it caches for threads as in use, and how much that is depends on timing.
    set_tests_properties(${test} PROPERTIES ENVIRONMENT
      GLIBC_TUNABLES=glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0:glibc.pthread.stack_cache_size=0)
  endforeach()
endif()
