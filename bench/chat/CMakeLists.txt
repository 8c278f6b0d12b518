if(TARGET chat_client AND EXISTS "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/llama_server")
  set(chat_server_example_and_llama_server ON)
endif()
weir_skip_suite_unless(chat_server_example_and_llama_server)

weir_add_suite(chat main.cpp)
target_link_libraries(bench_chat PRIVATE chat_client)
