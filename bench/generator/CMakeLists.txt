# Runs a script that drives vLLM's scheduler. Other suites use it too.
add_library(vllm_peer STATIC vllm_peer/process.cpp)
target_include_directories(vllm_peer PUBLIC .)
target_link_libraries(vllm_peer PUBLIC bench_harness)
target_compile_definitions(vllm_peer PRIVATE
  "VLLM_PEER_FOLDER=\"${CMAKE_CURRENT_SOURCE_DIR}/vllm_peer\"")

weir_add_suite(generator main.cpp)
target_link_libraries(bench_generator PRIVATE vllm_peer)
target_compile_definitions(bench_generator PRIVATE
  "VLLM_SCRIPT=\"${CMAKE_CURRENT_SOURCE_DIR}/time_vllm.py\"")
