// Deadlines, promotion, and the cancel of a running payload. The policy's own tests have the exact
// times, and `./run bench deadlines` the goodput under overload.
#include "fixture.h"

static weir_payload due_in(int data, int64_t deadline_ns) {
    weir_payload payload = payload_of(data);
    payload.deadline_ns = deadline_ns;
    return payload;
}

// Runs one payload with no deadline.
static void run_for(deployment* it, uint32_t rows, int64_t milliseconds) {
    weir_payload payload = payload_of(0);
    payload.rows = rows;
    submit(it->model, payload);
    weir_batch* batch = take(it->instance);
    test_sleep_ms(milliseconds);
    weir_batch_release(batch);
}

TEST(batch_leaves_in_time_for_its_deadline) {
    deployment* it = deploy(batching(2, WEIR_FOREVER), NULL);
    run_for(it, 2, 20);
    // Nothing but the deadline ends this delay. A stalled machine may miss it, so the test is only
    // that the model does not wait for it to pass.
    weir_batch* batch = NULL;
    while (batch == NULL) {
        submit(it->model, due_in(1, WEIR_MS(200)));
        weir_instance_dequeue(it->instance, WEIR_MS(200), &batch);
    }
    weir_payload payload = WEIR_INIT(weir_payload);
    CHECK_OK(weir_batch_get_payload(batch, 0, &payload, NULL));
    CHECK(payload.deadline_ns > 0 && payload.deadline_ns < WEIR_MS(200));
    weir_batch_release(batch);
}

TEST(hopeless_payload_does_not_run_although_a_worker_is_free) {
    deployment* it = deploy(batching(0, 0), NULL);
    // The estimate is wide while the times differ, as they do on a busy machine.
    for (int i = 0; i < 4; i++) {
        run_for(it, 1, 100);
    }
    submit(it->model, due_in(1, WEIR_MS(5)));
    CHECK(has_nothing(it->instance));
    WAIT_UNTIL(logged(it) == 1);
    CHECK_EQ(it->log.reasons[0], WEIR_EXPIRED);

    const weir_payload later = due_in(2, WEIR_SECONDS(10));
    weir_room room = WEIR_INIT(weir_room);
    CHECK_OK(weir_model_get_room(it->model, &later, &room));
    CHECK(room.cost_in_time > 0 && room.cost_in_time <= 100);
}

TEST(one_slow_batch_is_forgotten) {
    deployment* it = deploy(batching(0, 0), NULL);
    run_for(it, 1, 200);
    for (int served = 0; served < 10;) {
        submit(it->model, due_in(1, WEIR_MS(10)));
        weir_batch* batch = NULL;
        served += weir_instance_dequeue(it->instance, WEIR_MS(1), &batch) == WEIR_OK;
        weir_batch_release(batch);
    }
    CHECK(stats_of(it->model).expired > 0);
}

TEST(late_payload_is_counted_and_an_enqueue_gives_up_at_its_deadline) {
    weir_model_options options = batching(0, 0);
    options.max_queue_size = 1;
    deployment* it = deploy(options, NULL);
    weir_batch* batch = NULL;
    while (batch == NULL) {
        submit(it->model, due_in(1, WEIR_MS(20)));
        weir_instance_dequeue(it->instance, WEIR_NO_WAIT, &batch);
    }
    fill(it->model, 1);
    const weir_payload blocked = due_in(2, WEIR_MS(20));
    CHECK_STATUS(weir_model_enqueue(it->model, &blocked, WEIR_FOREVER, NULL), WEIR_FULL);
    weir_batch_release(batch);
    CHECK_EQ(stats_of(it->model).late, 1);
}

TEST(old_payload_moves_up) {
    weir_model_options options = batching(0, 0);
    options.level_count = 2;
    options.default_level = 1;
    options.promote_after_ns = WEIR_MS(20);
    deployment* it = deploy(options, NULL);
    const int64_t start = test_now_ns();
    weir_payload lowly = payload_of(7);
    lowly.level = 2;
    submit(it->model, lowly);
    do {
        fill(it->model, 1);
    } while (run_next(it->instance)[0] != '7');
    CHECK(test_now_ns() - start >= WEIR_MS(20) && stats_of(it->model).promoted == 1);
}

static void* run_until_cancelled(void* batch) {
    WAIT_UNTIL(weir_batch_is_cancelled(batch, 1));
    CHECK(!weir_batch_is_cancelled(batch, 0) && !weir_batch_is_cancelled(batch, 2));
    weir_batch_release(batch);
    return NULL;
}

TEST(running_payload_sees_its_cancel) {
    deployment* it = deploy(batching(2, 0), NULL);
    fill(it->model, 1);
    const weir_ticket ticket = submit(it->model, payload_of(1));
    pthread_t worker;
    CHECK_EQ(pthread_create(&worker, NULL, run_until_cancelled, take(it->instance)), 0);
    CHECK_STATUS(weir_model_cancel(it->model, ticket), WEIR_INVALID_STATE);
    pthread_join(worker, NULL);
    CHECK(stats_of(it->model).completed == 2 && logged(it) == 0);

    fill(it->model, 2);
    weir_batch* next = take(it->instance);
    CHECK(!weir_batch_is_cancelled(next, 1));
    weir_batch_release(next);
}
