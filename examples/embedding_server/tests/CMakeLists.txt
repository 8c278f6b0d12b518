set(WEIR_SERVER_TEST_PYTHON python3 CACHE STRING "A Python that has pytest and openai")

# Each `def test_<name>` is the test server.<name>.
file(GLOB files CONFIGURE_DEPENDS test_*.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${files})
foreach(file IN LISTS files)
  file(STRINGS "${file}" names REGEX "^def test_" ENCODING UTF-8)
  list(TRANSFORM names REPLACE "^def test_([a-z0-9_]+).*" "\\1")
  foreach(name IN LISTS names)
    add_test(NAME server.${name}
      COMMAND "${WEIR_SERVER_TEST_PYTHON}" -m pytest -q -p no:cacheprovider "${file}::test_${name}")
    set_tests_properties(server.${name} PROPERTIES TIMEOUT 300 LABELS server
      ENVIRONMENT "EMBEDDING_SERVER=$<TARGET_FILE:embedding_server>;PYTEST_DISABLE_PLUGIN_AUTOLOAD=1")
  endforeach()
endforeach()

add_test(NAME server.demo COMMAND embedding_demo)
set_tests_properties(server.demo PROPERTIES TIMEOUT 300 LABELS server)

add_test(NAME server.overload
  COMMAND "${WEIR_SERVER_TEST_PYTHON}" "${PROJECT_SOURCE_DIR}/soak/server.py" --seconds 3
          $<TARGET_FILE:embedding_server>)
