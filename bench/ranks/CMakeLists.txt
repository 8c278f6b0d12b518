weir_skip_suite_unless(WEIR_WITH_MPI)

add_executable(bench_ranks_mpi mpi_ping_pong.cpp)
target_link_libraries(bench_ranks_mpi PRIVATE bench_harness weir::mpi)

weir_add_suite(ranks main.cpp mpi_round_trip.cpp)
add_dependencies(bench_ranks bench_ranks_mpi)
set_source_files_properties(mpi_round_trip.cpp PROPERTIES COMPILE_DEFINITIONS
  "MPIRUN=\"${PROJECT_SOURCE_DIR}/scripts/mpirun-local.sh\";PING_PONG=\"$<TARGET_FILE:bench_ranks_mpi>\"")
