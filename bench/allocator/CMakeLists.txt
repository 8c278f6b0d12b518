weir_add_suite(allocator main.cpp)
