// The adapters, beside the libraries that they are built on.
#include "grpc_round.hpp"
#include "harness/suite.hpp"
#include "mpi_round_trip.hpp"

int main(int argc, char** argv) {
    return bench::run_suite("ranks", argc, argv,
                            {mpi_round_trip(), grpc_round(), grpc_round_floor()});
}
