# Each folder here is one program, test_<folder>, and each TEST in it is the test <folder>.<name>.
# driver/ is the exception: a library for the tests that call every function.

# The tests are many and short, so they spend their time in the compiler.
add_compile_options(-O0 -g1)

if(WIN32)
  add_library(test_harness OBJECT harness.c harness_windows.c)
else()
  add_library(test_harness OBJECT harness.c harness_linux.c counting_allocator.c)
endif()
target_include_directories(test_harness PUBLIC . "${weir_include_dir}")
target_compile_definitions(test_harness PUBLIC _GNU_SOURCE)
target_link_libraries(test_harness PUBLIC Threads::Threads ${CMAKE_DL_LIBS})
if(WEIR_SANITIZE)
  target_compile_definitions(test_harness PUBLIC TEST_UNDER_SANITIZER)
endif()
if(CMAKE_CROSSCOMPILING_EMULATOR)
  target_compile_definitions(test_harness PUBLIC TEST_UNDER_EMULATOR)
endif()

set_directory_properties(PROPERTIES LABELS c_tests)

# weir_add_test_program(<name> <weir::weir or weir::static> <source>...)
function(weir_add_test_program name library)
  add_executable(test_${name} ${ARGN})
  target_link_libraries(test_${name} PRIVATE test_harness ${library})
  # ctest asks the program for its tests, so that adding one does not configure the tree again.
  set(script "${CMAKE_CURRENT_BINARY_DIR}/test_${name}.cmake")
  file(GENERATE OUTPUT "${script}" CONTENT "
    set(part ${name})
    set(emulator [[${CMAKE_CROSSCOMPILING_EMULATOR}]])
    set(program [[$<TARGET_FILE:test_${name}>]])
    include([[${PROJECT_SOURCE_DIR}/cmake/DiscoverTests.cmake]])\n")
  set_property(DIRECTORY APPEND PROPERTY TEST_INCLUDE_FILES "${script}")
endfunction()

file(GLOB files CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}"
  */*.c */*.cpp */CMakeLists.txt)
if(WIN32)
  # These need `fork`, /proc, Linux's priorities or a limit on the address space.
  list(FILTER files EXCLUDE REGEX
    "^(allocator/no_heap|library/(fork|loading)|lifetimes/(aborts|exceptions)|limits/)")
elseif(CMAKE_CROSSCOMPILING_EMULATOR)
  # qemu aborts when the child of a process with threads starts a thread.
  list(FILTER files EXCLUDE REGEX "^library/fork")
endif()
list(TRANSFORM files REPLACE "/.*" "" OUTPUT_VARIABLE parts)
list(REMOVE_DUPLICATES parts)
list(REMOVE_ITEM parts driver)
add_subdirectory(driver)
foreach(part IN LISTS parts)
  set(sources ${files})
  list(FILTER sources INCLUDE REGEX "^${part}/.*\\.(c|cpp)$")
  if(sources)
    weir_add_test_program(${part} weir::weir ${sources})
  endif()
  if("${part}/CMakeLists.txt" IN_LIST files)
    add_subdirectory(${part})
  endif()
endforeach()
