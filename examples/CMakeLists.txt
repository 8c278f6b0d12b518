# A source file in this folder is a whole example, which passes as a test if it exits with 0.
file(GLOB programs CONFIGURE_DEPENDS *.c *.cpp)
foreach(source IN LISTS programs)
  cmake_path(GET source STEM name)
  add_executable(${name} "${source}")
  target_link_libraries(${name} PRIVATE weir::weir Threads::Threads)
  add_test(NAME example.${name} COMMAND ${name})
  set_tests_properties(example.${name} PROPERTIES TIMEOUT 120)
endforeach()

# Larger examples describe their own build. The folders that they share come first.
file(GLOB projects CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" */CMakeLists.txt)
list(TRANSFORM projects REPLACE "/.*" "")
list(PREPEND projects common http)
list(REMOVE_DUPLICATES projects)
foreach(project IN LISTS projects)
  add_subdirectory(${project})
endforeach()
