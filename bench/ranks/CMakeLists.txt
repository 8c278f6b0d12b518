weir_skip_suite_unless(WEIR_WITH_MPI WEIR_WITH_GRPC)

add_executable(bench_ranks_mpi mpi_ping_pong.cpp)
target_link_libraries(bench_ranks_mpi PRIVATE bench_harness weir::mpi)

weir_add_suite(ranks main.cpp mpi_round_trip.cpp grpc_round.cpp)
add_dependencies(bench_ranks bench_ranks_mpi)
set_source_files_properties(mpi_round_trip.cpp PROPERTIES COMPILE_DEFINITIONS
  "MPIRUN=\"${PROJECT_SOURCE_DIR}/scripts/mpirun-local.sh\";PING_PONG=\"$<TARGET_FILE:bench_ranks_mpi>\"")

# The empty calls borrow the adapter's generated code.
include("${PROJECT_SOURCE_DIR}/adapters/grpc/dependencies.cmake")
target_include_directories(bench_ranks SYSTEM PRIVATE "${PROJECT_BINARY_DIR}/adapters/grpc/generated")
target_link_libraries(bench_ranks PRIVATE weir::grpc gRPC::grpc++ protobuf::libprotobuf)
