# Everything but the choice of threads or processes.
add_library(parameter_server_parts STATIC learning.cpp server.cpp worker.cpp)
target_include_directories(parameter_server_parts PUBLIC .)
target_link_libraries(parameter_server_parts PUBLIC weir::weir)

add_library(parameter_server_threads STATIC threads.cpp)
target_link_libraries(parameter_server_threads PUBLIC parameter_server_parts Threads::Threads)

add_executable(parameter_server main.cpp)
target_link_libraries(parameter_server PRIVATE parameter_server_threads)
add_test(NAME example.parameter_server COMMAND parameter_server)
set_tests_properties(example.parameter_server PROPERTIES TIMEOUT 120)

if(TARGET test_harness)
  add_executable(test_parameter_server test.cpp)
  target_link_libraries(test_parameter_server PRIVATE parameter_server_threads test_harness)
  add_test(NAME example.parameter_server.test COMMAND test_parameter_server)
  set_tests_properties(example.parameter_server.test PROPERTIES TIMEOUT 240)
endif()
