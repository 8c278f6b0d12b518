set(WEIR_SERVER_TEST_PYTHON python3 CACHE STRING "A Python that has pytest and openai")

# add_pytest(<name> <variable>=<value>...) runs test_<name>.py as the test embed_file.<name>.
function(add_pytest name)
  add_test(NAME embed_file.${name}
    COMMAND "${WEIR_SERVER_TEST_PYTHON}" -B -m pytest -q -p no:cacheprovider
      "${CMAKE_CURRENT_SOURCE_DIR}/test_${name}.py")
  set_tests_properties(embed_file.${name} PROPERTIES TIMEOUT 600 LABELS embed_file
    ENVIRONMENT "EMBED_FILE=$<TARGET_FILE:embed_file>;PYTEST_DISABLE_PLUGIN_AUTOLOAD=1;${ARGN}")
endfunction()

add_pytest(text)
add_pytest(process)
if(TARGET embed_file_mpi)
  add_pytest(ranks "EMBED_FILE_MPI=$<TARGET_FILE:embed_file_mpi>")
endif()
