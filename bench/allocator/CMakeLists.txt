add_library(bench_forward SHARED forward.cpp)
target_include_directories(bench_forward PRIVATE "${weir_include_dir}")

weir_add_suite(allocator main.cpp)
target_link_libraries(bench_allocator PRIVATE bench_forward)
