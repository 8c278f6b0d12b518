// The limits on what one call may ask for: at each it works within a memory cap, and past it the
// call is refused with next to no memory.
#include <malloc.h>
#include <stdio.h>

#include "driver.h"

#define MIB(count) ((size_t)(count) << 20)

typedef weir_status sized_call(uint64_t size);

static void check_limit(sized_call* call, uint64_t limit, size_t cap) {
    test_cap_memory(MIB(16));
    const weir_status refusal = call(limit + 1);
    CHECK(refusal == WEIR_INVALID_ARGUMENT || refusal == WEIR_TOO_LARGE);
    char number[24];
    snprintf(number, sizeof number, "%llu", (unsigned long long)limit);
    CHECK_ERROR_HAS(number);
    test_cap_memory(MIB(16) + cap);
    CHECK_OK(call(limit));
    world_end();
    if (cap > MIB(16)) {
        test_cap_memory(MIB(4));
        const weir_status status = call(limit);
        CHECK(status == WEIR_OUT_OF_MEMORY || status == WEIR_SYSTEM_ERROR);
    }
    test_cap_memory(SIZE_MAX);
    world_end();
    CHECK_EQ(complaint_count(), 0);
}

static const char* step_with_a_size;

static weir_status sized_step(uint64_t size) {
    char step[128];
    snprintf(step, sizeof step, "%s=%llu", step_with_a_size, (unsigned long long)size);
    begin_case("%s", step);
    return call_step(step);
}

// `step` ends with the name of the field.
#define LIMIT(name, step, limit, cap)        \
    UNSANITIZED_TEST(name) {                 \
        step_with_a_size = step;             \
        check_limit(sized_step, limit, cap); \
    }

LIMIT(levels_of_a_model, "weir_model_create levels=NULL level_count", 4096, MIB(1))
LIMIT(cost_of_a_payload, "weir_model_enqueue cost", (1ULL << 40) - 1, 0)
LIMIT(blocks_of_a_generator, "weir_generator_create cache_blocks", 1 << 24, MIB(1536))
LIMIT(slots_of_a_generator, "weir_generator_create slot_count", 65536, MIB(8))
LIMIT(levels_of_a_generator, "weir_generator_create level_count", 64, MIB(1))
LIMIT(tokens_of_a_step, "weir_generator_create max_step_tokens", 1 << 24, MIB(136))
LIMIT(weight_of_a_tenant, "weir_generator_set_tenant_weight weight", 1000000, MIB(1))
LIMIT(bytes_of_a_recording, "weir_generator_start_recording max_bytes", 1ULL << 31, MIB(2048))
LIMIT(first_members_of_a_barrier, "weir_barrier_create members=NULL member_count", 65536, MIB(16))
LIMIT(first_members_of_a_coordinator, "weir_coordinator_create members=NULL member_count", 65536,
      MIB(16))
LIMIT(first_members_of_a_monitor, "weir_monitor_create members=NULL member_count", 65536, MIB(16))
LIMIT(capacity_of_a_queue, "weir_queue_create capacity", 1 << 24, MIB(512))
LIMIT(capacity_of_a_mailbox, "weir_graph_add_node mailbox_capacity", 1 << 30, 0)
LIMIT(buffer_of_an_edge, "weir_graph_add_edge buffer", 1 << 30, 0)
LIMIT(ranks_of_a_transport, "weir_transport_create rank_count", 65536, MIB(8))
LIMIT(capacity_of_a_trace, "weir_trace_create capacity", 1 << 26, MIB(2048))

static weir_status carrier_with_threads(uint64_t count) {
    obtain("weir_carrier");
    step_with_a_size = "weir_carrier_create on_ready=NULL thread_count";
    return sized_step(count);
}

UNSANITIZED_TEST(threads_of_a_carrier) {
    // Or each thread would take address space for a heap of its own.
    mallopt(M_ARENA_MAX, 1);
    check_limit(carrier_with_threads, 1024, 1024 * MIB(9));
}

static weir_status copied_body(uint64_t size) {
    static const char bytes[WEIR_INLINE_BYTES + 1];
    weir_body body = {bytes, size, NULL, NULL};
    call_step("weir_carrier_start");
    return weir_carrier_submit(obtain("weir_carrier"), WEIR_SOURCE_ID, &body, WEIR_NO_WAIT, NULL);
}

UNSANITIZED_TEST(bytes_of_a_copied_body) {
    check_limit(copied_body, WEIR_INLINE_BYTES, 0);
}

static weir_status run_with_scopes(uint64_t count) {
    static void* scopes[(1 << 24) + 1];
    weir_run_options options = WEIR_INIT(weir_run_options);
    options.micro_batch_scopes = scopes;
    options.micro_batch_scope_count = count;
    return weir_carrier_start(obtain("weir_carrier"), &options);
}

UNSANITIZED_TEST(scopes_of_a_run) {
    check_limit(run_with_scopes, 1 << 24, MIB(128));
}

static weir_status aligned_block(uint64_t limit_or_more) {
    weir_allocator* allocator = NULL;
    void* block = NULL;
    const size_t alignment = limit_or_more > 1 << 30 ? 1U << 31 : 1 << 30;
    CHECK_OK(weir_allocator_create(NULL, &allocator));
    world_add("weir_allocator", allocator);
    const weir_status status = weir_allocator_allocate(allocator, 1, alignment, 0, &block);
    if (status == WEIR_OK) {
        CHECK_EQ((uintptr_t)block % alignment, 0);
        CHECK_OK(weir_allocator_free(allocator, block, 1, alignment));
    }
    return status;
}

UNSANITIZED_TEST(alignment_of_a_block) {
    check_limit(aligned_block, 1 << 30, MIB(1024));
}

static weir_status model_with_preferred_sizes(uint64_t count) {
    static uint32_t sizes[1025];
    for (uint32_t i = 0; i < LENGTH(sizes); i++) {
        sizes[i] = i + 1;
    }
    return weir_model_set_batch_size(obtain("weir_model"), 2048, sizes, count);
}

UNSANITIZED_TEST(preferred_sizes_of_a_model) {
    check_limit(model_with_preferred_sizes, 1024, 0);
}

static const char* pool_name(size_t index) {
    static char names[65537][8];
    snprintf(names[index], sizeof *names, "%zu", index);
    return names[index];
}

static weir_status instance_with_needs(uint64_t count) {
    weir_need needs[65];
    for (size_t i = 0; i < LENGTH(needs); i++) {
        needs[i] = (weir_need){.struct_size = sizeof *needs, .pool = pool_name(i), .count = 1};
    }
    weir_instance_options options = WEIR_INIT(weir_instance_options);
    options.needs = needs;
    options.need_count = count;
    weir_instance* instance = NULL;
    const weir_status status = weir_instance_create(obtain("weir_model"), &options, &instance);
    weir_instance_destroy(instance);
    return status;
}

UNSANITIZED_TEST(needs_of_an_instance) {
    check_limit(instance_with_needs, 64, 0);
}

static weir_status scheduler_with_pools(uint64_t count) {
    static weir_pool_limit limits[65537];
    for (size_t i = 0; i < LENGTH(limits); i++) {
        limits[i] =
            (weir_pool_limit){.struct_size = sizeof *limits, .pool = pool_name(i), .limit = 1};
    }
    weir_scheduler_options options = WEIR_INIT(weir_scheduler_options);
    options.limits = limits;
    options.limit_count = count;
    weir_scheduler* scheduler = NULL;
    const weir_status status = weir_scheduler_create(&options, &scheduler);
    weir_scheduler_destroy(scheduler);
    return status;
}

UNSANITIZED_TEST(pool_limits_of_a_scheduler) {
    check_limit(scheduler_with_pools, 65536, MIB(16));
}
