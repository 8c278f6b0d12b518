find_package(TBB QUIET)
find_library(WEIR_CAF_LIBRARY caf_core)
weir_skip_suite_unless(TBB_FOUND WEIR_CAF_LIBRARY)

weir_add_suite(interceptor main.cpp weir_side.cpp tbb_side.cpp)

# CAF 0.17's headers are older than C++20.
add_library(bench_caf_side OBJECT caf_side.cpp)
set_target_properties(bench_caf_side PROPERTIES CXX_STANDARD 17)
target_link_libraries(bench_interceptor PRIVATE bench_caf_side TBB::tbb "${WEIR_CAF_LIBRARY}")
