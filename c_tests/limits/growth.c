// The limits on what piles up over many calls. Each is reached within a memory cap, and then
// refuses. And with every block above 8 MiB refused, each gives a status and does not abort.
#include <malloc.h>
#include <stdio.h>

#include "driver.h"

#define MIB(count) ((size_t)(count) << 20)

typedef struct growth {
    // Makes the object that grows, as a recipe's step.
    const char* create;
    weir_status (*add)(void* object, size_t index);
    size_t limit;
    weir_status past_the_limit;
    size_t cap;
} growth;

static void* create(const growth* growth) {
    // Each thread would take address space for a heap of its own.
    mallopt(M_ARENA_MAX, 1);
    begin_case("%s", growth->create);
    CHECK_OK(call_step(growth->create));
    return world.all[world.count - 1].handle;
}

// Stops at the first failure.
static weir_status grow(const growth* growth, void* object, size_t from, size_t to) {
    weir_status status = WEIR_OK;
    for (size_t index = from; index < to && status == WEIR_OK; index++) {
        status = growth->add(object, index);
    }
    return status;
}

static void reach_the_limit(const growth* growth) {
    void* object = create(growth);
    // The extra room is mostly for the stacks of the timer's threads.
    test_cap_memory(growth->cap + MIB(32));
    CHECK_OK(grow(growth, object, 0, growth->limit));
    CHECK_STATUS(growth->add(object, growth->limit), growth->past_the_limit);
    printf("%lld KiB at the limit\n", (long long)test_heap_live_bytes() >> 10);
    world_end();
    CHECK_EQ(complaint_count(), 0);
}

// The refusals begin while it is empty, and then once it is large.
static void do_without_large_blocks(const growth* growth) {
    const size_t large = growth->limit < 1 << 21 ? growth->limit : 1 << 21;
    for (size_t head_start = 0; head_start <= large - 64; head_start += large - 64) {
        test_heap_refuse_above(SIZE_MAX);
        void* object = create(growth);
        CHECK_OK(grow(growth, object, 0, head_start));
        test_heap_refuse_above(MIB(8));
        const weir_status status = grow(growth, object, head_start, large - 32);
        CHECK(status == WEIR_OK || status == WEIR_OUT_OF_MEMORY);
        call_everything();
        world_end();
    }
    CHECK_EQ(complaint_count(), 0);
}

#define GROWTH(name, ...)                        \
    static const growth name = {__VA_ARGS__};    \
    UNSANITIZED_TEST(name) {                     \
        reach_the_limit(&name);                  \
    }                                            \
    COUNTING_TEST(name##_without_large_blocks) { \
        do_without_large_blocks(&name);          \
    }

static const char* name_of(size_t index) {
    static char name[24];
    snprintf(name, sizeof name, "%zu", index);
    return name;
}

static weir_status add_payload(void* model, size_t index) {
    (void)index;
    const weir_payload payload = WEIR_INIT(weir_payload);
    return weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL);
}

GROWTH(payloads_of_a_model,
       "weir_model_create max_queue_size=0 max_batch_size=-1 preferred_size_count=0 on_drop=NULL "
       "on_complete=NULL",
       add_payload, 1 << 24, WEIR_FULL, MIB(2048))

static weir_status add_stream_of_a_new_tenant(void* model, size_t index) {
    weir_payload payload = WEIR_INIT(weir_payload);
    payload.tenant = payload.stream = index + 1;
    payload.stream_first = 1;
    return weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL);
}

GROWTH(
    streams_and_tenants_of_a_model,
    "weir_model_create max_queue_size=0 max_stream_backlog=1048576 on_drop=NULL on_complete=NULL",
    add_stream_of_a_new_tenant, 1 << 20, WEIR_FULL, MIB(1536))

static weir_status add_payload_with_a_key_and_a_deadline(void* model, size_t index) {
    weir_payload payload = WEIR_INIT(weir_payload);
    payload.key = index % (1 << 18);
    payload.timeout_ns = WEIR_SECONDS(1000000 - index % 100000);
    return weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL);
}

COUNTING_TEST(keys_and_deadlines_without_large_blocks) {
    const growth growth = {.create = "weir_model_create max_queue_size=0",
                           .add = add_payload_with_a_key_and_a_deadline,
                           .limit = 1 << 20};
    do_without_large_blocks(&growth);
}

UNSANITIZED_TEST(payloads_that_use_up_the_memory_are_refused_and_none_is_lost) {
    weir_model* model = create(&payloads_of_a_model);
    test_cap_memory(MIB(64));
    CHECK_STATUS(grow(&payloads_of_a_model, model, 0, SIZE_MAX), WEIR_OUT_OF_MEMORY);
    CHECK_OK(weir_model_close(model, WEIR_ABORT, WEIR_FOREVER));
    weir_model_stats stats = WEIR_INIT(weir_model_stats);
    CHECK_OK(weir_model_get_stats(model, &stats));
    CHECK(stats.accepted > 100000 && stats.dropped == stats.accepted);
    world_end();
}

static weir_status add_instance(void* model, size_t index) {
    static weir_instance* instances[4097];
    weir_instance_destroy(instances[index]);
    return weir_instance_create(model, NULL, &instances[index]);
}

GROWTH(instances_of_a_model, "weir_model_create destroy_context=NULL", add_instance, 4096,
       WEIR_INVALID_ARGUMENT, MIB(16))

static void ignore_memory(void* context, weir_status status, void* block) {
    (void)context, (void)status, (void)block;
}

static weir_status add_memory_request(void* allocator, size_t index) {
    weir_memory_request request = WEIR_INIT(weir_memory_request);
    request.size = 64;
    request.owner = world_find("weir_owner");
    if (index == 0) {
        CHECK_OK(weir_allocator_reserve(allocator, 1, WEIR_NO_WAIT));
    }
    return weir_allocator_request_async(allocator, &request, WEIR_FOREVER, ignore_memory, NULL,
                                        NULL);
}

GROWTH(waiters_of_an_allocator, "weir_allocator_create limit=64", add_memory_request, 16384,
       WEIR_FULL, MIB(64))

static weir_status add_owners_request(void* owner, size_t index) {
    (void)owner;
    return add_memory_request(world_find("weir_allocator"), index);
}

GROWTH(waiters_of_an_owner, "weir_owner_create", add_owners_request, 1024, WEIR_FULL, MIB(1))

static weir_status add_member(void* barrier, size_t index) {
    return weir_barrier_join(barrier, index, NULL);
}

GROWTH(members_of_a_barrier, "weir_barrier_create member_count=0", add_member, 65536, WEIR_FULL,
       MIB(16))

static void ignore_round(void* context, weir_status status, const weir_round* round) {
    (void)context, (void)status, (void)round;
}

static weir_status add_barrier_wait(void* barrier, size_t index) {
    return weir_barrier_wait_async(barrier, WEIR_NO_MEMBER, 1, WEIR_SECONDS(1000) + (int64_t)index,
                                   ignore_round, NULL, NULL);
}

GROWTH(waits_on_a_barrier, "weir_barrier_create", add_barrier_wait, 1 << 20, WEIR_FULL, MIB(512))

static weir_status add_coordinator_wait(void* coordinator, size_t index) {
    (void)index;
    return weir_coordinator_wait_members_async(coordinator, 2, WEIR_FOREVER, ignore_round, NULL,
                                               NULL);
}

GROWTH(waits_on_a_coordinator, "weir_coordinator_create", add_coordinator_wait, 1 << 20, WEIR_FULL,
       MIB(512))

static weir_status add_pop(void* queue, size_t index) {
    return weir_queue_pop_async(queue, WEIR_SECONDS(1000) + (int64_t)index, ignore_memory, NULL,
                                NULL);
}

GROWTH(waits_on_a_queue, "weir_queue_create", add_pop, 1 << 20, WEIR_FULL, MIB(256))

static weir_status add_phase(void* coordinator, size_t index) {
    weir_phase_options options = WEIR_INIT(weir_phase_options);
    options.name = name_of(index);
    return weir_coordinator_add_phase(coordinator, &options);
}

GROWTH(phases_of_a_coordinator, "weir_coordinator_create", add_phase, 1024, WEIR_FULL, MIB(1))

static weir_status add_variable(void* coordinator, size_t index) {
    weir_variable_options options = WEIR_INIT(weir_variable_options);
    options.name = name_of(index);
    return weir_coordinator_publish(coordinator, &options, NULL);
}

GROWTH(variables_of_a_coordinator, "weir_coordinator_create", add_variable, 65536, WEIR_FULL,
       MIB(32))

static weir_status add_node(void* graph, size_t index) {
    weir_node node = WEIR_INIT(weir_node);
    node.id = 100 + (int64_t)index;
    return weir_graph_add_node(graph, &node);
}

GROWTH(nodes_of_a_graph, "weir_graph_create", add_node, 1 << 20, WEIR_INVALID_ARGUMENT, MIB(320))

// Each of the first 2,048 nodes feeds each of the next 2,048.
static weir_status add_edge(void* graph, size_t index) {
    for (size_t node = 0; index == 0 && node < 4096; node++) {
        CHECK_OK(add_node(graph, node));
    }
    weir_edge edge = WEIR_INIT(weir_edge);
    edge.from = 100 + (int64_t)index / 2048;
    edge.to = 100 + 2048 + (int64_t)index % 2048;
    edge.buffer = 1;
    return weir_graph_add_edge(graph, &edge);
}

GROWTH(edges_of_a_graph, "weir_graph_create", add_edge, 1 << 22, WEIR_INVALID_ARGUMENT, MIB(512))

static weir_status add_message(void* carrier, size_t index) {
    weir_message message = WEIR_INIT(weir_message);
    message.destination = 9;
    if (index == 0) {
        CHECK_OK(weir_carrier_start(carrier, NULL));
    }
    return weir_carrier_post(carrier, &message, WEIR_NO_WAIT);
}

COUNTING_TEST(messages_in_a_mailbox_without_large_blocks) {
    const growth growth = {.add = add_message};
    CHECK_OK(call_step("weir_registry_add"));
    CHECK_OK(call_step("weir_graph_add_node type=x fire=NULL mailbox_capacity=0x40000000"));
    CHECK_OK(call_step("weir_carrier_create"));
    test_heap_refuse_above(MIB(8));
    CHECK_STATUS(grow(&growth, obtain("weir_carrier"), 0, SIZE_MAX), WEIR_OUT_OF_MEMORY);
    call_everything();
    world_end();
    CHECK_EQ(complaint_count(), 0);
}
