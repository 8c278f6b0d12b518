add_library(sabotage MODULE sabotage.c)
target_include_directories(sabotage PRIVATE "${weir_include_dir}")
target_compile_definitions(sabotage PRIVATE _GNU_SOURCE)
target_link_libraries(sabotage PRIVATE ${CMAKE_DL_LIBS})

# expect_failure(<program> <fault> <pattern> [<argument>...])
function(expect_failure program fault pattern)
  add_test(NAME soak.${program}_notices_${fault}
    COMMAND bash "${CMAKE_CURRENT_SOURCE_DIR}/expect_failure.sh" $<TARGET_FILE:sabotage>
            ${fault} "${pattern}" $<TARGET_FILE:${program}> ${ARGN})
endfunction()

set(long --episodes 10000)
# For the faults that show as a hang.
set(impatient ${long} --patience 3)
expect_failure(random_calls lose_payload "payloads that never ended|a cancel drops" ${impatient})
expect_failure(random_calls repeat_payload "payloads is used after its end" ${long})
expect_failure(random_calls pass_queue_limit "a queue's limit is passed" ${long})
expect_failure(random_calls pass_batch_limit "a batch is too large" ${long})
expect_failure(random_calls pass_pool_limit "a pool's limit is passed" ${long})
expect_failure(random_calls pass_memory_limit "allocator's limit|more than the limit" ${long})
expect_failure(random_calls pass_edge_buffer "an edge's buffer is passed" ${long})
expect_failure(random_calls release_early "a round waits for every member" ${long})
expect_failure(random_calls skip_destructor "contexts that never ended" ${impatient})
expect_failure(random_calls repeat_destructor "contexts ended twice" ${long})
expect_failure(random_calls lose_wake_up "hung for.*Weir's state" ${impatient})
expect_failure(endurance lose_payload "accepted = completed . dropped" --payloads 1)
expect_failure(endurance leak "heap memory grew" --payloads 1)
