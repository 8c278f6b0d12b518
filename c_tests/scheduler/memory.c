// What the hot path allocates, and what a waiting payload costs.
#include "fixture.h"

static void cycle(deployment* it) {
    weir_ticket last = 0;
    for (int i = 0; i < 200; i++) {
        weir_payload payload = payload_of(i);
        payload.key = (uint64_t)i % 3;
        payload.level = (uint32_t)i % 2 + 1;
        payload.timeout_ns = WEIR_SECONDS(1000 + i % 7);
        last = submit(it->model, payload);
    }
    const weir_payload refused = payload_of(0);
    CHECK_STATUS(weir_model_enqueue(it->model, &refused, WEIR_NO_WAIT, NULL), WEIR_FULL);
    CHECK_OK(weir_model_cancel(it->model, last));
    weir_batch* batch = NULL;
    while (weir_instance_dequeue(it->instance, WEIR_NO_WAIT, &batch) == WEIR_OK) {
        weir_batch_release(batch);
    }
}

COUNTING_TEST(warm_enqueue_dequeue_and_release_allocate_nothing) {
    const weir_need r1 = need("r1", 1);
    for (size_t features = 0; features < 2; features++) {
        weir_model_options options = batching(32, 0);
        options.level_count = 2;
        options.max_queue_size = 200;
        options.on_complete = features ? log_completion : NULL;
        const weir_instance_options instance = needing(&r1, features);
        deployment* it = deploy(options, &instance);
        for (int i = 0; i < 10; i++) {
            cycle(it);
        }
        const int64_t before = test_heap_calls_on_this_thread();
        for (int i = 0; i < 100; i++) {
            cycle(it);
        }
        CHECK_EQ(test_heap_calls_on_this_thread(), before);
    }
}

COUNTING_TEST(waiting_payload_costs_at_most_128_bytes) {
    weir_model_options options = batching(32, 0);
    options.timeout_ns = WEIR_SECONDS(1000);
    options.on_complete = log_completion;
    deployment* it = deploy(options, NULL);
    const int64_t before = test_heap_live_bytes();
    for (int count = 1; count <= 200000; count++) {
        submit(it->model, payload_of(count));
        CHECK(count < 1000 || test_heap_live_bytes() - before <= INT64_C(128) * count);
    }
}

COUNTING_TEST(keys_that_never_repeat_leave_nothing_behind) {
    deployment* it = deploy(batching(32, 0), NULL);
    const int64_t before = test_heap_live_bytes();
    for (int count = 0; count < 100000; count++) {
        weir_payload payload = payload_of(count);
        payload.key = (uint64_t)count;
        submit(it->model, payload);
        weir_batch_release(take(it->instance));
    }
    // A few hundred are kept in case they come back. All of them would take over 10 MB.
    CHECK(test_heap_live_bytes() - before < 200000);
}

// Each round has a new tenant and a new stream, and ends the stream in one of three ways.
static void come_and_go(deployment* it, uint64_t id) {
    weir_payload payload = chunk_of(id, "first", 0);
    payload.tenant = id;
    payload.deadline_ns = WEIR_SECONDS(1000);
    submit(it->model, payload);
    payload.stream_first = 0;
    payload.stream_last = 1;
    const weir_ticket last = submit(it->model, payload);
    weir_batch* batch = take(it->instance);
    if (id % 3 != 0) {
        CHECK_OK(id % 3 == 1 ? weir_model_cancel(it->model, last)
                             : weir_model_cancel_stream(it->model, id));
    }
    CHECK_OK(weir_batch_release_and_dequeue(batch, WEIR_NO_WAIT, &batch));
    weir_batch_release(batch);
}

COUNTING_TEST(tenants_and_streams_that_come_and_go_leave_nothing_behind) {
    weir_model_options options = batching(32, 0);
    options.max_queue_size = 100;
    deployment* it = deploy(options, NULL);
    uint64_t id = 1;
    while (id < 100) {
        come_and_go(it, id++);
    }
    const int64_t before = test_heap_calls_on_this_thread();
    while (id < 20000) {
        come_and_go(it, id++);
    }
    CHECK_EQ(test_heap_calls_on_this_thread(), before);
}

COUNTING_TEST(waiting_payload_with_a_tenant_and_a_deadline_costs_at_most_320_bytes) {
    deployment* it = deploy(batching(32, 0), NULL);
    const int64_t before = test_heap_live_bytes();
    for (int count = 1; count <= 100000; count++) {
        weir_payload payload = payload_of(count);
        payload.tenant = (uint64_t)count % 3;
        payload.deadline_ns = WEIR_SECONDS(1000);
        submit(it->model, payload);
        CHECK(count < 1000 || test_heap_live_bytes() - before <= INT64_C(320) * count);
    }
}

COUNTING_TEST(without_memory_a_stream_is_refused_and_the_others_still_end) {
    deployment* it = deploy(batching(4, 0), NULL);
    weir_payload payload = chunk_of(1, "first last", 0);
    payload.tenant = 1;
    payload.deadline_ns = WEIR_SECONDS(1000);
    submit(it->model, payload);
    test_heap_refuse_above(4096);
    weir_status status = WEIR_OK;
    while (status == WEIR_OK) {
        payload.tenant = ++payload.stream;
        status = weir_model_enqueue(it->model, &payload, WEIR_NO_WAIT, NULL);
    }
    CHECK_STATUS(status, WEIR_OUT_OF_MEMORY);
    while (stats_of(it->model).waiting > 0) {
        weir_batch_release(take(it->instance));
    }
    CHECK_EQ(stats_of(it->model).streams_ended, payload.stream - 1);
}
