weir_skip_without_onnxruntime()

if(NOT TARGET http)
  message(STATUS "Skipping examples/embedding_server: it needs examples/http")
  return()
endif()

add_executable(embedding_server
  activation_memory.cpp deployment.cpp job.cpp main.cpp options.cpp protocol.cpp routes.cpp
  service.cpp worker.cpp)
target_link_libraries(embedding_server PRIVATE weir::weir embedding embedding::onnxruntime http)
weir_add_live_page(embedding_server "Weir embedding server")

# The rest is no part of the server: a load generator, the demo and the tests.
add_subdirectory(client)
if(WEIR_BUILD_TESTS)
  add_subdirectory(tests)
endif()
