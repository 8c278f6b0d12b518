add_executable(test_mpi c_api.c endings.cpp scenarios.cpp signals.cpp traffic.cpp)
target_link_libraries(test_mpi PRIVATE test_harness weir::mpi)
target_compile_options(test_mpi PRIVATE -O0 -g1)

weir_add_fuzzer(mpi fuzz.cpp)
target_include_directories(fuzz_mpi PRIVATE ../src)
target_link_libraries(fuzz_mpi PRIVATE weir::mpi)

# add_mpi_tests(<ranks> <name>...) runs each TEST under mpirun, as mpi.<name>.<ranks>.
function(add_mpi_tests ranks)
  foreach(name IN LISTS ARGN)
    add_test(NAME mpi.${name}.${ranks}
      COMMAND "${PROJECT_SOURCE_DIR}/scripts/mpirun-local.sh" ${ranks} $<TARGET_FILE:test_mpi> ${name})
    set_tests_properties(mpi.${name}.${ranks} PROPERTIES TIMEOUT 180 PROCESSORS ${ranks})
  endforeach()
endfunction()

foreach(ranks 1 2 4)
  add_mpi_tests(${ranks} scenarios)
endforeach()
add_mpi_tests(2
  bad_arguments_are_refused
  funneled_level_is_respected
  single_level_is_respected
  bodies_of_any_size_arrive_whole_and_in_order
  credit_bounds_what_is_in_flight_and_no_send_blocks
  run_can_be_driven_without_blocking
  idle_ranks_back_off
  own_thread_takes_no_signal_but_a_fault
  close_names_a_rank_that_does_not_answer
  adapter_may_be_destroyed_by_a_handler
  nothing_leaks)
add_mpi_tests(4
  hosts_own_messages_are_left_alone
  stop_on_one_rank_ends_the_run_on_all
  rank_that_leaves_ends_the_run_on_all
  failure_of_mpi_ends_the_run_on_all
  finalize_may_come_first
  killed_rank_ends_the_job)
set_tests_properties(mpi.killed_rank_ends_the_job.4 PROPERTIES
  PASS_REGULAR_EXPRESSION "rank 3 .*signal 9")
