weir_add_suite(barrier main.cpp openmp.cpp)
target_link_libraries(bench_barrier PRIVATE ${CMAKE_DL_LIBS})
