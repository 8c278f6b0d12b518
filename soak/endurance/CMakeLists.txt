add_executable(endurance
  allocator_load.cpp barrier_load.cpp generator_load.cpp main.cpp pipeline_load.cpp
  scheduler_load.cpp twin.cpp)
target_compile_options(endurance PRIVATE -O1 -g1)
target_link_libraries(endurance PRIVATE soak_common)
add_test(NAME soak.endurance COMMAND endurance --payloads 3000000)
