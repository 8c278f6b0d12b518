// Limits, levels, expiry and cancellation.
#include "fixture.h"

static weir_status offer(deployment* it, weir_payload payload, int64_t timeout_ns) {
    return weir_model_enqueue(it->model, &payload, timeout_ns, NULL);
}

static weir_payload at_level(int data, uint32_t level) {
    weir_payload payload = payload_of(data);
    payload.level = level;
    return payload;
}

static weir_payload within(int data, int64_t timeout_ns) {
    weir_payload payload = payload_of(data);
    payload.timeout_ns = timeout_ns;
    return payload;
}

static weir_room room_of(deployment* it, const weir_payload* payload) {
    weir_room room = WEIR_INIT(weir_room);
    CHECK_OK(weir_model_get_room(it->model, payload, &room));
    return room;
}

TEST(queue_limit_counts_all_waiting) {
    weir_model_options options = batching(32, 0);
    options.max_queue_size = 8;
    deployment* it = deploy(options, NULL);
    fill(it->model, 8);
    weir_batch* batch = take(it->instance);
    for (int i = 0; i < 10; i++) {
        CHECK_STATUS(offer(it, payload_of(i), WEIR_NO_WAIT), i < 8 ? WEIR_OK : WEIR_FULL);
    }
    const weir_model_stats stats = stats_of(it->model);
    CHECK(stats.accepted == 16 && stats.waiting == 8 && stats.running == 8);
    weir_batch_release(batch);
    CHECK_STR_EQ(run_next(it->instance), "0 1 2 3 4 5 6 7");
    CHECK_EQ(logged(it), 0);
}

TEST(each_level_has_its_own_limits) {
    weir_level_options levels[] = {WEIR_INIT(weir_level_options), WEIR_INIT(weir_level_options)};
    levels[1].max_queue_cost = 2;
    weir_model_options options = batching(0, 0);
    options.levels = levels;
    options.level_count = 2;
    options.max_queue_size = 3;
    deployment* it = deploy(options, NULL);
    fill(it->model, 2);
    CHECK(room_of(it, NULL).payloads == 1 && room_of(it, NULL).cost == 0);
    CHECK_STATUS(offer(it, payload_of(2), WEIR_NO_WAIT), WEIR_FULL);
    submit(it->model, at_level(3, 1));
    CHECK_STATUS(offer(it, at_level(4, 1), WEIR_NO_WAIT), WEIR_FULL);
    CHECK_OK(weir_model_set_queue_limit(it->model, 0, 0, 0));
    CHECK_OK(weir_model_set_queue_limit(it->model, 2, 0, 0));
    CHECK_EQ(room_of(it, NULL).payloads, UINT64_MAX);
}

static void* enqueue_patiently(void* it) {
    return (void*)(intptr_t)offer(it, payload_of(1), WEIR_FOREVER);
}

TEST(enqueue_waits_for_room_or_for_close) {
    weir_model_options options = batching(0, 0);
    options.max_queue_size = 1;
    deployment* it = deploy(options, NULL);
    fill(it->model, 1);
    const int64_t start = test_now_ns();
    CHECK_STATUS(offer(it, payload_of(1), WEIR_MS(5)), WEIR_FULL);
    CHECK(test_now_ns() - start >= WEIR_MS(5));
    for (int round = 0; round < 2; round++) {
        pthread_t thread;
        void* status = NULL;
        CHECK_EQ(pthread_create(&thread, NULL, enqueue_patiently, it), 0);
        WAIT_UNTIL(stats_of(it->model).blocked_callers == 1);
        if (round == 0) {
            run_next(it->instance);
        } else {
            weir_model_destroy(it->model);
        }
        pthread_join(thread, &status);
        CHECK_STATUS((intptr_t)status, round == 0 ? WEIR_OK : WEIR_CLOSED);
    }
    it->model = NULL;
}

TEST(room_says_whether_a_payload_would_start) {
    deployment* it = deploy(batching(2, WEIR_FOREVER), NULL);
    weir_payload full = payload_of(0);
    full.rows = 2;
    CHECK(!room_of(it, &full).would_start);
    waiter worker;
    start_waiting(&worker, it->model, it->instance);
    CHECK(room_of(it, &full).would_start && !room_of(it, NULL).would_start);
    fill(it->model, 1);
    CHECK(room_of(it, NULL).would_start);
    fill(it->model, 1);
    CHECK_OK(finish_waiting(&worker));
    CHECK(!room_of(it, &full).would_start);
    weir_batch_release(worker.batch);
}

TEST(urgent_level_goes_first) {
    weir_model_options options = batching(32, 0);
    options.level_count = 3;
    options.default_level = 2;
    deployment* it = deploy(options, NULL);
    submit(it->model, at_level(3, 3));
    submit(it->model, payload_of(2));
    submit(it->model, at_level(1, 1));
    CHECK_STR_EQ(run_next(it->instance), "1 2 3");
}

TEST(earliest_deadline_goes_first) {
    weir_model_options options = batching(32, 0);
    options.earliest_deadline_first = 1;
    deployment* it = deploy(options, NULL);
    submit(it->model, payload_of(0));
    submit(it->model, within(1, INT64_MAX - 1));
    submit(it->model, within(2, WEIR_SECONDS(1000)));
    CHECK_STR_EQ(run_next(it->instance), "2 1 0");
}

TEST(expiry_drops_or_demotes) {
    for (weir_expiry expiry = WEIR_EXPIRY_DROP; expiry <= WEIR_EXPIRY_DEMOTE; expiry++) {
        weir_model_options options = batching(32, 0);
        options.on_expiry = expiry;
        deployment* it = deploy(options, NULL);
        submit(it->model, within(0, WEIR_MS(1)));
        submit(it->model, payload_of(1));
        test_sleep_ms(1);
        CHECK_STR_EQ(run_next(it->instance), expiry == WEIR_EXPIRY_DROP ? "1" : "1 0");
    }
}

TEST(expiry_is_on_time_while_busy) {
    weir_model_options options = batching(1, 0);
    options.timeout_ns = WEIR_MS(10);
    deployment* it = deploy(options, NULL);
    weir_payload warm_up = payload_of(0);
    warm_up.operation = WEIR_OPERATION_WARM_UP;
    warm_up.instance = it->instance;
    submit(it->model, warm_up);
    weir_batch* batch = take(it->instance);
    const int64_t start = test_now_ns();
    submit(it->model, within(1, WEIR_FOREVER));
    WAIT_UNTIL(logged(it) == 1);
    CHECK(test_now_ns() - start >= WEIR_MS(10));
    CHECK(it->log.data[0] == 1 && it->log.reasons[0] == WEIR_EXPIRED);
    weir_batch_release(batch);
}

TEST(cancel_tells_waiting_running_and_ended_apart) {
    deployment* it = deploy(batching(0, 0), NULL);
    deployment* other = deploy(batching(0, 0), NULL);
    const weir_ticket ticket = submit(it->model, payload_of(1));
    fill(other->model, 1);
    CHECK_STATUS(weir_model_cancel(other->model, ticket), WEIR_NOT_FOUND);
    weir_batch* batch = take(it->instance);
    CHECK_STATUS(weir_model_cancel(it->model, ticket), WEIR_INVALID_STATE);
    const size_t first = 0;
    CHECK_OK(weir_batch_hand_back(batch, &first, NULL, 1));
    CHECK(logged(it) == 1 && it->log.reasons[0] == WEIR_CANCELLED);
    weir_batch_release(batch);
    // The next payload reuses the storage.
    submit(it->model, payload_of(2));
    const weir_ticket stale[] = {ticket, 0, UINT64_MAX};
    for (size_t i = 0; i < 3; i++) {
        CHECK_STATUS(weir_model_cancel(it->model, stale[i]), WEIR_NOT_FOUND);
    }
    CHECK_STR_EQ(run_next(it->instance), "2");
}

TEST(payload_that_is_already_late_expires) {
    deployment* it = deploy_model(batching(0, 0));
    submit(it->model, within(0, INT64_MIN));
    WAIT_UNTIL(logged(it) == 1);
    CHECK_STATUS(it->log.reasons[0], WEIR_EXPIRED);
}

// Would take many minutes if each drop read the rest of the batch.
TEST(abort_of_a_huge_unfilled_batch_ends) {
    deployment* it = deploy(batching(UINT32_MAX, WEIR_FOREVER), NULL);
    fill(it->model, 500000);
    CHECK_OK(weir_model_close(it->model, WEIR_ABORT, WEIR_FOREVER));
    CHECK_EQ(logged(it), 500000);
}

TEST(long_queue_keeps_its_order_and_tickets) {
    enum { COUNT = 3000 };
    static weir_ticket tickets[COUNT];
    deployment* it = deploy(batching(0, 0), NULL);
    for (int data = 0; data < COUNT; data++) {
        tickets[data] = submit(it->model, payload_of(data));
    }
    for (int data = 0; data < COUNT; data += 2) {
        CHECK_OK(weir_model_cancel(it->model, tickets[data + 1]));
        weir_batch* batch = take(it->instance);
        CHECK_EQ(data_at(batch, 0), data);
        weir_batch_release(batch);
        CHECK_STATUS(weir_model_cancel(it->model, tickets[data]), WEIR_NOT_FOUND);
    }
    CHECK(has_nothing(it->instance));
}
