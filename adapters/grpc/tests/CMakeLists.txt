add_compile_options(-O0 -g1)

weir_add_test_program(grpc weir::grpc c_api.c calls.cpp failures.cpp listening.cpp streams.cpp
  support.cpp)
target_include_directories(test_grpc PRIVATE ../src)
target_include_directories(test_grpc SYSTEM PRIVATE "${CMAKE_CURRENT_BINARY_DIR}/../generated")
target_link_libraries(test_grpc PRIVATE gRPC::grpc++ protobuf::libprotobuf)

weir_add_fuzzer(grpc fuzz.cpp)
target_include_directories(fuzz_grpc PRIVATE ../src)
target_link_libraries(fuzz_grpc PRIVATE weir_grpc protobuf::libprotobuf)

set(WEIR_GRPC_TEST_PYTHON python3 CACHE STRING "A Python that has grpcio-tools and pytest")

# weir_add_grpc_python_test(<name> <file> <program>)
# Runs a pytest file with the generated client on its path, and <program>'s path in $PROGRAM.
function(weir_add_grpc_python_test name file program)
  add_test(NAME ${name} COMMAND "${WEIR_GRPC_TEST_PYTHON}" -B -m pytest -q -p no:cacheprovider
    "${CMAKE_CURRENT_SOURCE_DIR}/${file}")
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 FIXTURES_REQUIRED grpc_python_client
    ENVIRONMENT "PYTHONPATH=${PROJECT_BINARY_DIR}/python;PROGRAM=$<TARGET_FILE:${program}>")
endfunction()

set(python "${PROJECT_BINARY_DIR}/python")
file(MAKE_DIRECTORY "${python}")
add_test(NAME grpc.generate_python_client
  COMMAND "${WEIR_GRPC_TEST_PYTHON}" -m grpc_tools.protoc "-I${CMAKE_CURRENT_SOURCE_DIR}/../proto"
          "--python_out=${python}" "--grpc_python_out=${python}" weir/v1/coordinator.proto)
set_tests_properties(grpc.generate_python_client PROPERTIES FIXTURES_SETUP grpc_python_client)

add_executable(grpc_test_server server.cpp)
target_link_libraries(grpc_test_server PRIVATE weir::grpc)
weir_add_grpc_python_test(grpc.protocol test_protocol.py grpc_test_server)
