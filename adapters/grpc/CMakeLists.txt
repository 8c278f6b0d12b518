set(proto weir/v1/coordinator.proto)
set(generated "${CMAKE_CURRENT_BINARY_DIR}/generated")
set(generated_sources
  "${generated}/weir/v1/coordinator.pb.cc" "${generated}/weir/v1/coordinator.grpc.pb.cc")
list(TRANSFORM generated_sources REPLACE "cc$" "h" OUTPUT_VARIABLE generated_headers)
file(MAKE_DIRECTORY "${generated}")
add_custom_command(
  OUTPUT ${generated_sources} ${generated_headers}
  COMMAND protobuf::protoc "--cpp_out=${generated}" "--grpc_out=${generated}"
          "--plugin=protoc-gen-grpc=$<TARGET_FILE:gRPC::grpc_cpp_plugin>" ${proto}
  WORKING_DIRECTORY "${CMAKE_CURRENT_SOURCE_DIR}/proto"
  DEPENDS proto/${proto}
  VERBATIM)
set_source_files_properties(${generated_sources} PROPERTIES COMPILE_OPTIONS -w)

weir_add_adapter(grpc
  src/api.cpp src/atomic_file.cpp src/client.cpp src/client_stream.cpp src/decode.cpp src/link.cpp
  src/security.cpp src/server.cpp src/server_call.cpp src/server_stream.cpp src/service.cpp
  src/sessions.cpp ${generated_sources})
target_compile_features(weir_grpc PUBLIC cxx_std_17)
target_include_directories(weir_grpc SYSTEM PRIVATE "${generated}")
target_link_libraries(weir_grpc PRIVATE gRPC::grpc++ protobuf::libprotobuf)

if(WEIR_INSTALL)
  install(DIRECTORY proto/ DESTINATION "${CMAKE_INSTALL_DATADIR}/weir/proto")
endif()
