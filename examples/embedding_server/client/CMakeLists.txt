add_library(embedding_client STATIC client.cpp load.cpp)
add_dependencies(embedding_client embedding_server)
target_include_directories(embedding_client PUBLIC "${CMAKE_CURRENT_SOURCE_DIR}/..")
target_link_libraries(embedding_client PUBLIC http_client PRIVATE Threads::Threads)
set_source_files_properties(load.cpp PROPERTIES COMPILE_DEFINITIONS
  "SAMPLE_SENTENCES_FILE=\"${CMAKE_CURRENT_SOURCE_DIR}/sentences.txt\"")

add_executable(embedding_demo demo.cpp)
target_link_libraries(embedding_demo PRIVATE embedding_client)
