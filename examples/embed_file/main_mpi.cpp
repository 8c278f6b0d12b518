// embed_file with its stages on the ranks of an MPI job.
#include <iostream>

#include <weir/mpi.hpp>

#include "pipeline.hpp"

int main(int argc, char** argv) {
    int level = 0;
    int rank = 0;
    int rank_count = 0;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &rank_count);
    int status = 1;
    try {
        weir::MpiTransport transport(MPI_COMM_WORLD);
        status = embed_file::run(
            argc, argv,
            {static_cast<std::uint32_t>(rank), static_cast<std::uint32_t>(rank_count), &transport});
    } catch (const weir::Error& error) {
        std::cerr << "embed_file: " << error.what() << '\n';
    }
    MPI_Finalize();
    return status;
}
