weir_add_adapter(mpi src/api.cpp src/link.cpp src/parcel.cpp src/wire.cpp)
# Position-independent code otherwise keeps the small steps of a packet from being inlined.
target_compile_options(weir_mpi PRIVATE -fno-semantic-interposition)
target_link_libraries(weir_mpi PUBLIC MPI::MPI_CXX PRIVATE Threads::Threads)
