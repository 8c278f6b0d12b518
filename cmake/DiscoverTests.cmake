# Read by ctest: registers each TEST of ${program} as ${part}.<name>.

execute_process(COMMAND "${program}" --list OUTPUT_VARIABLE names RESULT_VARIABLE failure)
if(failure)
  # Fails with the reason, where saying nothing would pass.
  add_test(${part}.list_tests "${program}" --list)
  return()
endif()

string(REGEX MATCHALL "[^\n]+" names "${names}")
foreach(name IN LISTS names)
  add_test(${part}.${name} "${program}" ${name})
  set_tests_properties(${part}.${name} PROPERTIES TIMEOUT 120)
endforeach()
