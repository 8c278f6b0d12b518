weir_skip_suite_unless(WEIR_BUILD_REPLAY)

weir_add_suite(replay main.cpp)
add_dependencies(bench_replay weir_replay)
target_link_libraries(bench_replay PRIVATE vllm_peer nlohmann_json::nlohmann_json)
target_compile_definitions(bench_replay PRIVATE
  "REPLAY_PROGRAM=\"${PROJECT_BINARY_DIR}/bin/weir-replay\""
  "VLLM_SCRIPT=\"${CMAKE_CURRENT_SOURCE_DIR}/replay_vllm.py\"")
