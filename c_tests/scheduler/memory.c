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
