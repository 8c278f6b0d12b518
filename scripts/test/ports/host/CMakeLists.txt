# A host that finds an installed Weir, and runs a C and a C++ program on each of its libraries.
cmake_minimum_required(VERSION 3.21...3.31)
project(host LANGUAGES C CXX)
find_package(weir REQUIRED)
enable_testing()
add_compile_options(-Wall -Wextra -Werror)
set(CMAKE_CXX_STANDARD 17)

foreach(library IN ITEMS weir static)
  add_executable(c_on_${library} ../../../../tests/boundary.c)
  add_executable(cpp_on_${library} host.cpp)
  foreach(program IN ITEMS c_on_${library} cpp_on_${library})
    target_link_libraries(${program} PRIVATE weir::${library})
    add_test(NAME ${program} COMMAND ${program})
  endforeach()
endforeach()

# Windows looks for a DLL beside the program.
if(WIN32)
  add_custom_command(TARGET c_on_weir POST_BUILD
    COMMAND "${CMAKE_COMMAND}" -E copy $<TARGET_RUNTIME_DLLS:c_on_weir> $<TARGET_FILE_DIR:c_on_weir>
    COMMAND_EXPAND_LISTS)
endif()
