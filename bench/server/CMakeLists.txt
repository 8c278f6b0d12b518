if(TARGET embedding_client)
  set(embedding_server_example ON)
endif()
weir_skip_suite_unless(embedding_server_example)

weir_add_suite(server main.cpp)
target_link_libraries(bench_server PRIVATE embedding_client)
