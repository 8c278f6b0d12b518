cmake_minimum_required(VERSION 3.21)
project(host C CXX)

find_package(weir 1.0 REQUIRED)

add_executable(in_c ../hosts/host.c)
target_link_libraries(in_c PRIVATE weir::weir)

add_executable(in_cpp ../hosts/first_unit.cpp ../hosts/second_unit.cpp)
target_compile_features(in_cpp PRIVATE cxx_std_17)
target_link_libraries(in_cpp PRIVATE weir::weir)
