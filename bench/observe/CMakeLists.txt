weir_add_suite(observe main.cpp)
target_link_libraries(bench_observe PRIVATE scheduler_loads)
