find_package(Boost 1.74 CONFIG QUIET)
if(NOT Boost_FOUND)
  message(STATUS "Skipping examples/asio: it needs Boost 1.74's headers")
  return()
endif()

add_executable(asio_example main.cpp)
set_target_properties(asio_example PROPERTIES CXX_STANDARD 20)
# With Clang, Boost 1.74 looks only for the coroutines that came before the standard's.
target_compile_definitions(asio_example PRIVATE BOOST_ASIO_HAS_CO_AWAIT BOOST_ASIO_HAS_STD_COROUTINE)
target_link_libraries(asio_example PRIVATE weir::weir Boost::headers Threads::Threads)
add_test(NAME example.asio COMMAND asio_example)
set_tests_properties(example.asio PROPERTIES TIMEOUT 120)
