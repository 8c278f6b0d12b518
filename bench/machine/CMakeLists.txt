weir_add_suite(machine main.cpp)
target_link_libraries(bench_machine PRIVATE scheduler_loads)
