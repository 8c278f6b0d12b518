# The library `example_common`: what examples of any kind share.
add_library(example_common STATIC cores.cpp)
target_include_directories(example_common PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")

if(WEIR_BUILD_TESTS)
  weir_add_test_program(cores weir::weir test.cpp)
  target_link_libraries(test_cores PRIVATE example_common)
endif()
