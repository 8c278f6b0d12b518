set(WEIR_TRITON_LIBRARY "libtritonserver.so" CACHE STRING "The Triton that the benchmarks load")

# Triton looks for the backend `idle` at <backends>/idle/libtriton_idle.so.
set(backends "${CMAKE_CURRENT_BINARY_DIR}/backends")
add_library(triton_idle MODULE triton/backend.cpp)
target_include_directories(triton_idle PRIVATE .)
set_target_properties(triton_idle PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${backends}/idle")

# The two servers and the loads on them, which other suites use too.
add_library(scheduler_loads STATIC
  single_thread.cpp triton/api.cpp triton/server.cpp weir_server.cpp)
add_dependencies(scheduler_loads triton_idle)
target_include_directories(scheduler_loads PUBLIC .)
target_link_libraries(scheduler_loads PUBLIC bench_harness weir::weir ${CMAKE_DL_LIBS})
set_source_files_properties(triton/api.cpp PROPERTIES
  COMPILE_DEFINITIONS "TRITON_LIBRARY=\"${WEIR_TRITON_LIBRARY}\"")
set_source_files_properties(triton/server.cpp PROPERTIES
  COMPILE_DEFINITIONS "TRITON_BACKENDS=\"${backends}\"")

# The libraries packaged with Triton have no search path by which to find each other. They inherit
# the program's RPATH, but would not inherit a RUNPATH.
cmake_path(GET WEIR_TRITON_LIBRARY PARENT_PATH triton_folder)
target_link_directories(scheduler_loads INTERFACE ${triton_folder})
target_link_options(scheduler_loads INTERFACE LINKER:--disable-new-dtags)

weir_add_suite(scheduler main.cpp)
target_link_libraries(bench_scheduler PRIVATE scheduler_loads)
