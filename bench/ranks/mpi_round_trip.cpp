// Each sample is one launch of mpi_ping_pong.cpp on two ranks.
#include "mpi_round_trip.hpp"

#include <cstdio>
#include <cstdlib>

namespace {

bench::Sampler launch(const std::string& side) {
    return [side](const bench::Effort& effort) {
        // Through the environment, so that the shell leaves the paths alone.
        setenv("MPIRUN", MPIRUN, 1);
        setenv("PING_PONG", PING_PONG, 1);
        const std::string command =
            R"(BIND_TO=hwthread:overload-allowed "$MPIRUN" 2 "$PING_PONG" )" + side +
            effort.pick(" 100000", " 300000") + " </dev/null";
        std::FILE* output = popen(command.c_str(), "r");
        bench::check(output != nullptr, "mpirun starts");
        double ns = 0;
        const bool has_figure = std::fscanf(output, "%lf", &ns) == 1;
        bench::check(pclose(output) == 0 && has_figure, "both ranks succeed");
        return ns;
    };
}

}  // namespace

bench::Case mpi_round_trip() {
    return {.name = "mpi_round_trip",
            .unit = "ns",
            .better = bench::Better::lower,
            .target = 0.45,
            .weir = launch("weir"),
            .peers = {{"MPI_Send and MPI_Recv", launch("bare")}},
            .repetitions = {11, 21, false},
            .note =
                "Shared memory, one thread a rank, each bound to a core. Weir's adapter is "
                "polled, and its carrier has no threads."};
}
