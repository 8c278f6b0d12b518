weir_add_suite(deadlines main.cpp)
