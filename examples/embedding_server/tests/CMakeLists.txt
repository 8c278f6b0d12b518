weir_add_server_tests(server embedding_server)

add_test(NAME server.demo COMMAND embedding_demo)
set_tests_properties(server.demo PROPERTIES TIMEOUT 300 LABELS server)

add_test(NAME server.overload
  COMMAND "${WEIR_SERVER_TEST_PYTHON}" "${PROJECT_SOURCE_DIR}/soak/server.py" --seconds 3
          $<TARGET_FILE:embedding_server>)
