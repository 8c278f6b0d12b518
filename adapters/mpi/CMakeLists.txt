weir_add_adapter(mpi src/api.cpp src/link.cpp src/parcel.cpp src/wire.cpp)
target_link_libraries(weir_mpi PUBLIC MPI::MPI_CXX PRIVATE Threads::Threads)
