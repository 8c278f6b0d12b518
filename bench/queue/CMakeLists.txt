find_package(TBB QUIET)
find_path(CONCURRENTQUEUE_DIR blockingconcurrentqueue.h
  PATH_SUFFIXES concurrentqueue concurrentqueue/moodycamel)
weir_skip_suite_unless(TBB_FOUND CONCURRENTQUEUE_DIR)

set(crate "${CMAKE_CURRENT_SOURCE_DIR}/crossbeam")
set(crossbeam "${CMAKE_CURRENT_BINARY_DIR}/cargo/release/libcrossbeam_peer.so")
add_custom_command(
  OUTPUT "${crossbeam}"
  COMMAND "${WEIR_CARGO}" build --quiet --release --locked --manifest-path "${crate}/Cargo.toml"
          --target-dir "${CMAKE_CURRENT_BINARY_DIR}/cargo"
  DEPENDS "${crate}/Cargo.toml" "${crate}/Cargo.lock" "${crate}/src/lib.rs"
  COMMENT "Building the crossbeam-channel peer"
  VERBATIM)

weir_add_suite(queue main.cpp "${crossbeam}")
target_include_directories(bench_queue SYSTEM PRIVATE "${CONCURRENTQUEUE_DIR}")
target_link_libraries(bench_queue PRIVATE TBB::tbb "${crossbeam}")
