// Forming batches: order, counts and lower bounds. The policy's own tests have the exact times.
#include "fixture.h"

static const uint32_t two_and_six[] = {2, 6};

static deployment* preferring(uint32_t max, const uint32_t sizes[2], int64_t delay_ns) {
    weir_model_options options = batching(max, delay_ns);
    options.preferred_sizes = sizes;
    options.preferred_size_count = 2;
    return deploy(options, NULL);
}

static void submit_rows(deployment* it, int data, uint32_t rows) {
    weir_payload payload = payload_of(data);
    payload.rows = rows;
    submit(it->model, payload);
}

TEST(lone_payload_waits_unless_preferred) {
    for (uint32_t rows = 1; rows <= 8; rows++) {
        deployment* it = preferring(8, two_and_six, WEIR_FOREVER);
        submit_rows(it, 0, rows);
        if (rows == 2 || rows >= 6) {
            weir_batch_release(take(it->instance));
        } else {
            CHECK(has_nothing(it->instance));
        }
    }
}

TEST(delay_runs_from_oldest) {
    deployment* it = preferring(8, two_and_six, WEIR_MS(20));
    const int64_t start = test_now_ns();
    submit_rows(it, 0, 1);
    submit_rows(it, 1, 3);
    CHECK_STR_EQ(run_next(it->instance), "0 1");
    CHECK(test_now_ns() - start >= WEIR_MS(20));
}

// Calls so close together tell the time by estimates, once those have had 8 ms to settle.
TEST(delay_is_never_cut_short_for_a_worker_that_polls) {
    deployment* it = deploy(batching(8, WEIR_US(20)), NULL);
    for (int round = 0; round < 2000; ++round) {
        weir_batch* batch = NULL;
        const int64_t start = test_now_ns();
        fill(it->model, 1);
        while (batch == NULL) {
            (void)weir_instance_dequeue(it->instance, WEIR_NO_WAIT, &batch);
        }
        CHECK(test_now_ns() - start >= WEIR_US(20));
        weir_batch_release(batch);
    }
}

TEST(cut_before_passing_largest_preferred) {
    deployment* it = preferring(8, two_and_six, WEIR_FOREVER);
    submit_rows(it, 0, 3);
    submit_rows(it, 1, 4);
    CHECK_STR_EQ(run_next(it->instance), "0");
    CHECK(has_nothing(it->instance));
    submit_rows(it, 2, 7);
    CHECK_STR_EQ(run_next(it->instance), "1");
    CHECK_STR_EQ(run_next(it->instance), "2");
}

TEST(no_delay_takes_preferred_prefix) {
    const uint32_t sizes[] = {6, 4};
    deployment* it = preferring(8, sizes, 0);
    fill(it->model, 5);
    CHECK_STR_EQ(run_next(it->instance), "0 1 2 3");
    CHECK_STR_EQ(run_next(it->instance), "4");
    fill(it->model, 7);
    CHECK_STR_EQ(run_next(it->instance), "0 1 2 3 4 5");
}

TEST(batch_forms_when_taken) {
    deployment* it = deploy(batching(100, 0), NULL);
    fill(it->model, 1);
    weir_batch* batch = take(it->instance);
    fill(it->model, 11);
    CHECK_OK(weir_batch_release_and_dequeue(batch, WEIR_NO_WAIT, &batch));
    CHECK_EQ(weir_batch_count(batch), 11);
    CHECK_STATUS(weir_batch_release_and_dequeue(batch, WEIR_US(1), &batch), WEIR_TIMEOUT);
    CHECK(batch == NULL && stats_of(it->model).completed == 12);
}

TEST(keys_batch_separately) {
    deployment* it = deploy(batching(2, WEIR_FOREVER), NULL);
    for (int data = 0; data < 4; data++) {
        weir_payload payload = payload_of(data);
        payload.key = data % 2 == 0 ? UINT64_MAX : 0;
        submit(it->model, payload);
    }
    CHECK_STR_EQ(run_next(it->instance), "0 2");
    CHECK_STR_EQ(run_next(it->instance), "1 3");
}

TEST(padded_cost_budget) {
    weir_model_options options = batching(32, 0);
    options.max_batch_cost = 512;
    options.padded_cost = 1;
    deployment* it = deploy(options, NULL);
    const int costs[] = {100, 100, 200, 10};
    for (size_t i = 0; i < 4; i++) {
        weir_payload payload = payload_of(costs[i]);
        payload.cost = (uint64_t)costs[i];
        payload.key = 9;
        submit(it->model, payload);
    }
    CHECK_STR_EQ(run_next(it->instance), "100 100");
    weir_batch* batch = take(it->instance);
    weir_batch_info info = WEIR_INIT(weir_batch_info);
    CHECK_OK(weir_batch_get_info(batch, &info));
    CHECK(info.rows == 2 && info.cost == 400 && info.key == 9 &&
          info.operation == WEIR_OPERATION_INFER);
    weir_batch_release(batch);
}

TEST(unbatched_model_runs_payloads_alone) {
    weir_model_options options = batching(8, 0);
    options.unbatched = 1;
    deployment* limited = deploy(options, NULL);
    fill(limited->model, 2);
    CHECK_STR_EQ(run_next(limited->instance), "0");
    deployment* any_size = deploy(batching(0, 0), NULL);
    submit_rows(any_size, 5, UINT32_MAX);
    fill(any_size->model, 1);
    CHECK_STR_EQ(run_next(any_size->instance), "5");
}

TEST(batching_changes_under_load) {
    deployment* it = deploy(batching(8, WEIR_FOREVER), NULL);
    waiter worker;
    submit_rows(it, 0, 4);
    submit_rows(it, 1, 1);
    start_waiting(&worker, it->model, it->instance);
    CHECK_OK(weir_model_set_batch_size(it->model, 3, NULL, 0));
    CHECK_OK(finish_waiting(&worker));
    CHECK_STR_EQ(contents(worker.batch), "0");
    weir_batch_release(worker.batch);

    CHECK(has_nothing(it->instance));
    CHECK_OK(weir_model_set_max_delay(it->model, WEIR_MS(1)));
    CHECK_STR_EQ(run_next(it->instance), "1");
    fill(it->model, 3);
    CHECK_OK(weir_model_set_max_batch_cost(it->model, 2));
    CHECK_STR_EQ(run_next(it->instance), "0 1");
}

TEST(control_goes_before_backlog) {
    deployment* it = deploy(batching(8, 0), NULL);
    fill(it->model, 1000);
    CHECK_OK(weir_model_set_queue_limit(it->model, 0, 1000, 0));
    weir_payload stop = payload_of(-1);
    stop.operation = WEIR_OPERATION_EXIT;
    stop.instance = it->instance;
    submit(it->model, stop);
    CHECK_STR_EQ(run_next(add_instance(it->model, NULL)), "0 1 2 3 4 5 6 7");
    weir_batch* batch = take(it->instance);
    weir_payload seen = WEIR_INIT(weir_payload);
    CHECK_OK(weir_batch_get_payload(batch, 0, &seen, NULL));
    CHECK(weir_batch_count(batch) == 1 && seen.operation == WEIR_OPERATION_EXIT &&
          seen.instance == it->instance);
    weir_batch_release(batch);
}

TEST(instance_that_is_not_ready_gets_only_control_operations) {
    weir_instance_options options = WEIR_INIT(weir_instance_options);
    options.not_ready = 1;
    deployment* it = deploy(batching(8, 0), &options);
    fill(it->model, 1);
    for (weir_operation operation = WEIR_OPERATION_INITIALIZE; operation <= WEIR_OPERATION_WARM_UP;
         operation++) {
        weir_payload control = payload_of((int)operation);
        control.operation = operation;
        control.instance = it->instance;
        submit(it->model, control);
    }
    CHECK_STR_EQ(run_next(it->instance), "1");
    CHECK_STR_EQ(run_next(it->instance), "2");
    waiter worker;
    start_waiting(&worker, it->model, it->instance);
    CHECK_OK(weir_instance_set_ready(it->instance, 1));
    CHECK_OK(finish_waiting(&worker));
    weir_batch_release(worker.batch);
}

TEST(handed_back_payloads_keep_their_place) {
    deployment* it = deploy(batching(4, 0), NULL);
    fill(it->model, 3);
    const weir_ticket ticket = submit(it->model, payload_of(3));
    weir_batch* batch = take(it->instance);
    submit(it->model, payload_of(4));
    const size_t indices[] = {2, 3};
    const uint64_t costs[] = {0, 50};
    CHECK_OK(weir_batch_hand_back(batch, indices, costs, 2));
    CHECK_STR_EQ(contents(batch), "0 1");
    CHECK_OK(weir_batch_release_and_dequeue(batch, WEIR_NO_WAIT, &batch));
    CHECK_STR_EQ(contents(batch), "2 3 4");
    weir_payload seen = WEIR_INIT(weir_payload);
    weir_ticket same = 0;
    CHECK_OK(weir_batch_get_payload(batch, 1, &seen, &same));
    CHECK(seen.cost == 50 && same == ticket);
    weir_batch_release(batch);
}

TEST(completion_keeps_arrival_order) {
    weir_model_options options = batching(4, 0);
    options.on_complete = log_completion;
    deployment* it = deploy(options, NULL);
    weir_instance* quick = add_instance(it->model, NULL);
    fill(it->model, 12);
    weir_batch* slow = take(it->instance);
    run_next(quick);
    run_next(quick);
    CHECK_EQ(logged(it), 0);
    weir_batch_release(slow);
    CHECK_EQ(logged(it), 12);
    for (int i = 0; i < 12; i++) {
        CHECK_EQ(it->log.data[i], i);
    }
}

static deployment* endless;

// Each completion causes the next, until the model closes.
static void complete_and_go_again(void* log, void* data) {
    const weir_payload payload = payload_of(0);
    weir_batch* batch = NULL;
    log_completion(log, data);
    if (weir_model_enqueue(endless->model, &payload, WEIR_NO_WAIT, NULL) == WEIR_OK &&
        weir_instance_dequeue(endless->instance, WEIR_NO_WAIT, &batch) == WEIR_OK) {
        weir_batch_release(batch);
    }
}

TEST(endless_completions_keep_neither_a_worker_nor_the_timer) {
    weir_model_options options = batching(0, 0);
    options.on_complete = complete_and_go_again;
    endless = deploy(options, NULL);
    fill(endless->model, 1);
    weir_batch_release(take(endless->instance));
    WAIT_UNTIL(logged(endless) > 100);
    deployment* other = deploy(batching(8, WEIR_MS(1)), NULL);
    waiter worker;
    start_waiting(&worker, other->model, other->instance);
    fill(other->model, 1);
    CHECK_OK(finish_waiting(&worker));
    weir_batch_release(worker.batch);
    CHECK_OK(weir_model_close(endless->model, WEIR_ABORT, WEIR_FOREVER));
}
