# Each folder here that has a CMakeLists.txt is a suite. That builds the program bench_<suite>, and
# its setup.sh, if it has one, is sourced by scripts/bench.sh to install its peers.

# weir_skip_suite_unless(<variable>...)
# Leaves the calling folder out of the build unless every variable is true. The tests and examples
# share this build tree, and must not need any peer.
macro(weir_skip_suite_unless)
  foreach(weir_needed IN ITEMS ${ARGN})
    if(NOT ${weir_needed})
      file(RELATIVE_PATH weir_folder "${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}")
      message(STATUS "Skipping ${weir_folder}: it needs ${weir_needed}")
      return()
    endif()
  endforeach()
endmacro()

# weir_add_suite(<suite> <source>...)
function(weir_add_suite suite)
  add_executable(bench_${suite} ${ARGN})
  target_link_libraries(bench_${suite} PRIVATE bench_harness weir::weir)
endfunction()

find_package(nlohmann_json 3 QUIET)
weir_skip_suite_unless(nlohmann_json_FOUND)

set(CMAKE_CXX_STANDARD 20)
add_library(bench_harness STATIC
  harness/measure.cpp harness/process.cpp harness/report.cpp harness/suite.cpp)
target_include_directories(bench_harness PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(bench_harness PUBLIC Threads::Threads PRIVATE nlohmann_json::nlohmann_json)

if(WEIR_BUILD_TESTS)
  add_executable(test_bench_harness harness/suite_test.cpp)
  target_link_libraries(test_bench_harness PRIVATE bench_harness nlohmann_json::nlohmann_json)
  add_test(NAME bench.harness COMMAND test_bench_harness)
  set_tests_properties(bench.harness PROPERTIES TIMEOUT 120)
endif()

find_path(CALLGRIND_INCLUDE_DIR valgrind/callgrind.h)
if(CALLGRIND_INCLUDE_DIR)
  add_executable(hot_paths counts/hot_paths.cpp counts/stand_ins.cpp)
  target_include_directories(hot_paths SYSTEM PRIVATE "${CALLGRIND_INCLUDE_DIR}")
  target_link_libraries(hot_paths PRIVATE bench_harness weir::weir)
endif()

file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite IN LISTS suites)
  cmake_path(GET suite PARENT_PATH suite_folder)
  add_subdirectory("${suite_folder}")
endforeach()
