weir_add_suite(sizing main.cpp)
target_link_libraries(bench_sizing PRIVATE scheduler_loads)
