# Types that only WEIR_USE_INTERCEPTOR refers to, so that a linker would otherwise leave them out.
add_library(archived_interceptors STATIC archive/counter.c archive/doubler.cpp archive/unused.c)
target_link_libraries(archived_interceptors PRIVATE weir::weir)
target_link_libraries(test_interceptor PRIVATE archived_interceptors)
