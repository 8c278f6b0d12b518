set(WEIR_SERVER_TEST_PYTHON python3 CACHE STRING "A Python that has pytest and openai")

# weir_add_server_tests(<prefix> <target>)
# Makes each `def test_<name>` in the calling folder the test <prefix>.<name>. The tests can import
# served.py, which starts <target>.
function(weir_add_server_tests prefix target)
  set(environment "SERVER=$<TARGET_FILE:${target}>" PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
    "PYTHONPATH=${CMAKE_CURRENT_FUNCTION_LIST_DIR}")
  file(GLOB files CONFIGURE_DEPENDS test_*.py)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
  foreach(file IN LISTS files)
    file(STRINGS "${file}" names REGEX "^def test_" ENCODING UTF-8)
    list(TRANSFORM names REPLACE "^def test_([a-z0-9_]+).*" "\\1")
    foreach(name IN LISTS names)
      add_test(NAME ${prefix}.${name} COMMAND "${WEIR_SERVER_TEST_PYTHON}"
        -m pytest -q -p no:cacheprovider -p served "${file}::test_${name}")
      set_tests_properties(${prefix}.${name} PROPERTIES
        TIMEOUT 300 LABELS ${prefix} ENVIRONMENT "${environment}")
    endforeach()
  endforeach()
endfunction()

add_compile_options(-O0 -g1)

add_executable(http_test_server server.cpp)
target_link_libraries(http_test_server PRIVATE http Threads::Threads)
weir_add_server_tests(http http_test_server)

weir_add_test_program(http_wire weir::weir wire.cpp)
target_link_libraries(test_http_wire PRIVATE http)
