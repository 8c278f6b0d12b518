# Read by ctest: registers each TEST of ${program} as ${part}.<name>. In a cross build,
# ${emulator} runs the program.

execute_process(COMMAND ${emulator} "${program}" --list
  OUTPUT_VARIABLE names RESULT_VARIABLE failure)
if(failure)
  # Fails with the reason, where saying nothing would pass.
  add_test(${part}.list_tests ${emulator} "${program}" --list)
  return()
endif()

string(REGEX MATCHALL "[^\r\n]+" names "${names}")
foreach(name IN LISTS names)
  add_test(${part}.${name} ${emulator} "${program}" ${name})
  set_tests_properties(${part}.${name} PROPERTIES TIMEOUT 120 SKIP_RETURN_CODE 77)
endforeach()
