set_directory_properties(PROPERTIES LABELS soak)

add_subdirectory(fuzz)
if(WEIR_FUZZ)
  # Only the library guides the driver's fuzzer, which fails if that gives no coverage.
  add_compile_options(-fno-sanitize=fuzzer-no-link)
endif()

add_library(soak_common OBJECT common/check.cpp common/choices.cpp common/flags.cpp)
target_include_directories(soak_common PUBLIC common)
target_link_libraries(soak_common PUBLIC weir::weir Threads::Threads)

add_subdirectory(driver)
# A sanitizer has its own malloc, which hides the heap's size and must come first among libraries.
if(NOT WEIR_SANITIZE)
  add_subdirectory(endurance)
  add_subdirectory(sabotage)
endif()
