if(NOT TARGET weir::grpc)
  message(STATUS "Skipping examples/parameter_server_grpc: WEIR_WITH_GRPC is off")
  return()
endif()

add_executable(parameter_server_grpc main.cpp serve.cpp work.cpp)
target_link_libraries(parameter_server_grpc PRIVATE parameter_server_parts weir::grpc)
# Python fuses no multiplication with an addition, and must get the same bits.
target_compile_options(parameter_server_parts PRIVATE -ffp-contract=off)

if(COMMAND weir_add_grpc_python_test)
  weir_add_grpc_python_test(example.parameter_server_grpc test_processes.py parameter_server_grpc)
endif()
