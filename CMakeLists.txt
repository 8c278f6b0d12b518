cmake_minimum_required(VERSION 3.21...3.31)

include("${CMAKE_CURRENT_LIST_DIR}/cmake/Manifest.cmake")
weir_read_manifest(version weir_version)
project(weir
  VERSION "${weir_version}"
  DESCRIPTION "The flow-control core of an inference server"
  LANGUAGES C)

option(WEIR_INSTALL "Build both libraries by default and install them" ${PROJECT_IS_TOP_LEVEL})
option(WEIR_BUILD_TESTS "Build Weir's tests" OFF)
option(WEIR_BUILD_EXAMPLES "Build Weir's examples" OFF)
option(WEIR_BUILD_BENCH "Build Weir's benchmarks" OFF)

include(cmake/Cargo.cmake)
include(cmake/Libraries.cmake)
if(WEIR_INSTALL)
  include(cmake/Install.cmake)
endif()

if(WEIR_BUILD_TESTS OR WEIR_BUILD_EXAMPLES OR WEIR_BUILD_BENCH)
  enable_language(CXX)
  include(cmake/Programs.cmake)
endif()
if(WEIR_BUILD_TESTS)
  enable_testing()
  add_subdirectory(c_tests)
  add_subdirectory(soak)
endif()
add_subdirectory(adapters)
if(WEIR_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(WEIR_BUILD_BENCH)
  add_subdirectory(bench)
endif()
