// One worker for several instances, and event loops.
#include "fixture.h"

static weir_selector* new_selector(const weir_selector_options* options) {
    weir_selector* selector = NULL;
    CHECK_OK(weir_selector_create(shared_scheduler(), options, &selector));
    return selector;
}

// Its data is its priority.
static deployment* member(weir_selector* selector, uint32_t priority, size_t need_count) {
    const weir_need r1 = need("r1", 1);
    weir_instance_options options = needing(&r1, need_count);
    options.selector = selector;
    options.priority = priority;
    options.data = (void*)(intptr_t)priority;
    return deploy(batching(0, 0), &options);
}

TEST(selector_shares_its_worker_by_priority) {
    for (size_t need_count = 0; need_count < 2; need_count++) {
        weir_selector* selector = new_selector(NULL);
        fill(member(selector, 1, need_count)->model, 300);
        fill(member(selector, 2, need_count)->model, 300);
        int turns[3] = {0};
        weir_batch* batch = NULL;
        CHECK_OK(weir_selector_dequeue(selector, WEIR_NO_WAIT, &batch));
        for (int i = 0; i < 300; i++) {
            weir_batch_info info = WEIR_INIT(weir_batch_info);
            CHECK_OK(weir_batch_get_info(batch, &info));
            turns[(intptr_t)info.instance_data]++;
            CHECK_OK(weir_batch_release_and_dequeue(batch, WEIR_NO_WAIT, &batch));
        }
        CHECK(turns[1] == 200 && turns[2] == 100);
        weir_selector_destroy(selector);
        weir_batch_release(batch);
    }
}

static void* serve(void* selector) {
    weir_batch* batch = NULL;
    weir_status status = WEIR_OK;
    while ((status = weir_selector_dequeue(selector, WEIR_FOREVER, &batch)) == WEIR_OK) {
        weir_batch_release(batch);
    }
    CHECK_STATUS(status, WEIR_CLOSED);
    return NULL;
}

TEST(selector_closes_once_its_scheduler_has_drained) {
    weir_selector* selector = new_selector(NULL);
    deployment* members[] = {member(selector, 1, 0), member(selector, 1, 1),
                             member(selector, 1, 1)};
    pthread_t workers[3];
    for (int i = 0; i < 3; i++) {
        CHECK_EQ(pthread_create(&workers[i], NULL, serve, selector), 0);
        fill(members[i]->model, 1000);
    }
    CHECK_OK(weir_scheduler_close(shared_scheduler(), WEIR_DRAIN, WEIR_FOREVER));
    for (int i = 0; i < 3; i++) {
        pthread_join(workers[i], NULL);
        CHECK_EQ(stats_of(members[i]->model).completed, 1000);
    }
    weir_selector_destroy(selector);
}

TEST(closing_a_selector_closes_its_members) {
    weir_selector* selector = new_selector(NULL);
    deployment* it = member(selector, 1, 1);
    weir_batch* batch = NULL;
    CHECK_STATUS(weir_instance_dequeue(it->instance, WEIR_NO_WAIT, &batch), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_selector_dequeue(selector, WEIR_MS(1), &batch), WEIR_TIMEOUT);
    pthread_t worker;
    CHECK_EQ(pthread_create(&worker, NULL, serve, selector), 0);
    CHECK_OK(weir_selector_close(selector));
    pthread_join(worker, NULL);
    CHECK_EQ(state_of(it->instance), WEIR_INSTANCE_REMOVED);
    weir_selector_destroy(selector);
}

TEST(member_goes_on_competing_after_an_exit) {
    weir_selector* selector = new_selector(NULL);
    deployment* it = member(selector, 1, 1);
    weir_payload stop = payload_of(0);
    stop.operation = WEIR_OPERATION_EXIT;
    stop.instance = it->instance;
    submit(it->model, stop);
    fill(it->model, 1);
    weir_batch* batch = NULL;
    CHECK_OK(weir_selector_dequeue(selector, WEIR_NO_WAIT, &batch));
    CHECK_OK(weir_batch_release_and_dequeue(batch, WEIR_NO_WAIT, &batch));
    weir_batch_release(batch);
    weir_selector_destroy(selector);
}

TEST(nothing_would_start_in_a_selector_without_workers) {
    weir_selector* selector = new_selector(NULL);
    deployment* it = member(selector, 1, 0);
    weir_batch* batch = NULL;
    weir_room room = WEIR_INIT(weir_room);
    CHECK_STATUS(weir_selector_dequeue(selector, WEIR_NO_WAIT, &batch), WEIR_TIMEOUT);
    CHECK_OK(weir_model_get_room(it->model, NULL, &room));
    CHECK_EQ(room.would_start, 0);
    weir_selector_destroy(selector);
}

TEST(members_come_and_go_while_announced) {
    weir_selector* selector = new_selector(NULL);
    deployment* lasting = member(selector, 1, 0);
    weir_instance_options options = WEIR_INIT(weir_instance_options);
    options.selector = selector;
    fill(lasting->model, 1000);
    for (int i = 0; i < 1000; i++) {
        weir_instance* brief = NULL;
        weir_batch* batch = NULL;
        CHECK_OK(weir_instance_create(lasting->model, &options, &brief));
        weir_instance_destroy(brief);
        CHECK_OK(weir_selector_dequeue(selector, WEIR_NO_WAIT, &batch));
        CHECK_EQ(data_at(batch, 0), i);
        weir_batch_release(batch);
    }
    weir_selector_destroy(selector);
}

static void count_call(void* count) {
    ++*(int*)count;
}

TEST(event_loop_is_told_once_when_to_dequeue) {
    static int calls;
    weir_selector_options options = WEIR_INIT(weir_selector_options);
    options.on_ready = count_call;
    options.context = &calls;
    weir_selector* selector = new_selector(&options);
    deployment* it = member(selector, 1, 1);
    deployment* holder = deploy_rival(1, 1);
    weir_batch* batch = NULL;
    CHECK_STATUS(weir_selector_dequeue(selector, WEIR_NO_WAIT, &batch), WEIR_TIMEOUT);
    calls = 0;
    fill(holder->model, 1);
    weir_batch* held = take(holder->instance);
    fill(it->model, 2);
    CHECK_EQ(calls, 0);
    weir_batch_release(held);
    for (int i = 0; i < 2; i++) {
        CHECK_OK(weir_selector_dequeue(selector, WEIR_NO_WAIT, &batch));
        weir_batch_release(batch);
    }
    CHECK_EQ(calls, 1);
    weir_selector_destroy(selector);
}
