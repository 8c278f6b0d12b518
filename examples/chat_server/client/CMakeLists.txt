add_library(chat_client STATIC client.cpp loads.cpp)
add_dependencies(chat_client chat_server)
target_include_directories(chat_client PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_link_libraries(chat_client PUBLIC http_client Threads::Threads)

add_executable(chat_demo demo.cpp)
target_link_libraries(chat_demo PRIVATE chat_client)

add_executable(chat_load load.cpp)
target_link_libraries(chat_load PRIVATE chat_client http)

find_program(llama_server llama-server PATH_SUFFIXES bin build/bin ${only_there})
if(llama_server)
  configure_file(llama_server.sh "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/llama_server" @ONLY)
endif()
