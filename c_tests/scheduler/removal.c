// Closing and destroying, in any state and order.
#include "fixture.h"

static weir_payload pinned(int data, weir_instance* instance) {
    weir_payload payload = payload_of(data);
    payload.instance = instance;
    return payload;
}

TEST(drain_runs_what_waits_without_delay) {
    deployment* it = deploy(batching(8, WEIR_FOREVER), NULL);
    fill(it->model, 3);
    CHECK_STATUS(weir_model_close(it->model, WEIR_DRAIN, WEIR_MS(1)), WEIR_TIMEOUT);
    const weir_payload late = payload_of(9);
    CHECK_STATUS(weir_model_enqueue(it->model, &late, WEIR_FOREVER, NULL), WEIR_CLOSED);
    weir_batch* batch = take(it->instance);
    const size_t last = 2;
    CHECK_OK(weir_batch_hand_back(batch, &last, NULL, 1));
    CHECK_OK(weir_batch_release_and_dequeue(batch, WEIR_FOREVER, &batch));
    CHECK_STR_EQ(contents(batch), "2");
    CHECK_STATUS(weir_batch_release_and_dequeue(batch, WEIR_FOREVER, &batch), WEIR_CLOSED);
    CHECK_OK(weir_model_close(it->model, WEIR_DRAIN, WEIR_NO_WAIT));
    CHECK_EQ(logged(it), 0);
}

TEST(drain_without_an_instance_drops) {
    deployment* it = deploy_model(batching(0, 0));
    fill(it->model, 2);
    CHECK_OK(weir_model_close(it->model, WEIR_DRAIN, WEIR_FOREVER));
    CHECK(logged(it) == 2 && it->log.reasons[1] == WEIR_REMOVED);
}

TEST(abort_drops_what_waits_and_what_is_handed_back) {
    deployment* it = deploy(batching(2, 0), NULL);
    fill(it->model, 3);
    weir_batch* batch = take(it->instance);
    CHECK_STATUS(weir_scheduler_close(shared_scheduler(), WEIR_ABORT, WEIR_NO_WAIT), WEIR_TIMEOUT);
    const size_t first = 0;
    CHECK_OK(weir_batch_hand_back(batch, &first, NULL, 1));
    CHECK(logged(it) == 2 && it->log.data[0] == 2 && it->log.data[1] == 0);
    CHECK(it->log.reasons[0] == WEIR_CLOSED && it->log.reasons[1] == WEIR_CLOSED);
    weir_batch_release(batch);
    CHECK_OK(weir_scheduler_close(shared_scheduler(), WEIR_ABORT, WEIR_NO_WAIT));
    weir_model* model = NULL;
    CHECK_STATUS(weir_model_create(shared_scheduler(), NULL, &model), WEIR_CLOSED);
}

TEST(closed_instance_leaves_unpinned_work_to_the_others) {
    for (weir_close_mode mode = WEIR_DRAIN; mode <= WEIR_ABORT; mode++) {
        deployment* it = deploy(batching(2, WEIR_FOREVER), NULL);
        fill(it->model, 2);
        submit(it->model, pinned(7, it->instance));
        const weir_status status = weir_instance_close(it->instance, mode, WEIR_NO_WAIT);
        if (mode == WEIR_DRAIN) {
            CHECK_STATUS(status, WEIR_TIMEOUT);
            CHECK_STR_EQ(run_next(it->instance), "7");
        } else {
            CHECK_OK(status);
            CHECK(logged(it) == 1 && it->log.data[0] == 7 && it->log.reasons[0] == WEIR_REMOVED);
        }
        CHECK_EQ(state_of(it->instance), WEIR_INSTANCE_REMOVED);
        const weir_payload late = pinned(8, it->instance);
        CHECK_STATUS(weir_model_enqueue(it->model, &late, WEIR_NO_WAIT, NULL), WEIR_CLOSED);
        CHECK_STR_EQ(run_next(add_instance(it->model, NULL)), "0 1");
    }
}

static void count_destruction(void* count) {
    ++*(int*)count;
}

TEST(handles_can_be_destroyed_in_any_order) {
    // Each number from 0 to 119 is an order of five steps.
    for (int order = 0; order < 120; order++) {
        int destroyed = 0;
        weir_model_options options = batching(1, 0);
        options.context = &destroyed;
        options.destroy_context = count_destruction;
        const weir_need r1 = need("r1", 1);
        const weir_instance_options pooled = needing(&r1, 1);
        weir_scheduler* scheduler = NULL;
        weir_model* model = NULL;
        weir_instance* instances[2];
        CHECK_OK(weir_scheduler_create(NULL, &scheduler));
        CHECK_OK(weir_model_create(scheduler, &options, &model));
        CHECK_OK(weir_instance_create(model, &pooled, &instances[0]));
        CHECK_OK(weir_instance_create(model, &pooled, &instances[1]));
        fill(model, 1);
        weir_batch* batch = take(instances[0]);
        waiter worker;
        start_waiting(&worker, model, instances[1]);

        int steps[] = {0, 1, 2, 3, 4};
        for (int left = 5, rest = order; left > 0; rest /= left--) {
            const int step = steps[rest % left];
            steps[rest % left] = steps[left - 1];
            weir_scheduler_destroy(step == 0 ? scheduler : NULL);
            weir_model_destroy(step == 1 ? model : NULL);
            weir_instance_destroy(step == 2 || step == 3 ? instances[step - 2] : NULL);
            weir_batch_release(step == 4 ? batch : NULL);
        }
        CHECK_STATUS(finish_waiting(&worker), WEIR_CLOSED);
        CHECK_EQ(destroyed, 1);
    }
}

typedef struct reentrant {
    weir_model* model;
    int drops, destroyed;
} reentrant;

static void close_and_destroy(void* context, void* data, weir_status reason) {
    reentrant* it = context;
    (void)data;
    if (__atomic_add_fetch(&it->drops, 1, __ATOMIC_SEQ_CST) == 1) {
        CHECK_STATUS(reason, WEIR_EXPIRED);
        CHECK_OK(weir_model_close(it->model, WEIR_ABORT, WEIR_FOREVER));
        weir_model_destroy(it->model);
    }
}

static void note_destruction(void* context) {
    __atomic_add_fetch(&((reentrant*)context)->destroyed, 1, __ATOMIC_SEQ_CST);
}

TEST(callback_may_close_and_destroy_its_model) {
    static reentrant it;
    weir_model_options options = batching(0, 0);
    options.on_drop = close_and_destroy;
    options.context = &it;
    options.destroy_context = note_destruction;
    CHECK_OK(weir_model_create(shared_scheduler(), &options, &it.model));
    fill(it.model, 2);
    weir_payload brief = payload_of(0);
    brief.timeout_ns = WEIR_MS(1);
    submit(it.model, brief);
    WAIT_UNTIL(__atomic_load_n(&it.destroyed, __ATOMIC_SEQ_CST) == 1);
    CHECK_EQ(it.drops, 3);
}

// Each payload is a counter of its outcomes.
enum { PAYLOADS = 2000, ROUNDS = 30 };

typedef struct traffic {
    weir_model* model;
    weir_instance* instances[2];
    int outcomes[PAYLOADS];
    int accepted;
} traffic;

static void count_drop(void* context, void* data, weir_status reason) {
    (void)context, (void)reason;
    ++*(int*)data;
}

static void* run_batches(void* instance) {
    weir_batch* batch = NULL;
    while (weir_instance_dequeue(instance, WEIR_FOREVER, &batch) == WEIR_OK) {
        const size_t second = 1;
        if (weir_batch_count(batch) > 2) {
            CHECK_OK(weir_batch_hand_back(batch, &second, NULL, 1));
        }
        for (size_t i = 0; i < weir_batch_count(batch); i++) {
            ++*(int*)weir_batch_data(batch)[i];
        }
        weir_batch_release(batch);
    }
    return NULL;
}

static void* send_traffic(void* argument) {
    traffic* it = argument;
    for (; it->accepted < PAYLOADS; it->accepted++) {
        weir_payload payload = WEIR_INIT(weir_payload);
        payload.data = &it->outcomes[it->accepted];
        payload.key = (uint64_t)it->accepted % 3;
        payload.timeout_ns = it->accepted % 5 == 0 ? WEIR_US(50) : 0;
        weir_ticket ticket = 0;
        if (weir_model_enqueue(it->model, &payload, WEIR_FOREVER, &ticket) != WEIR_OK) {
            break;
        }
        weir_model_cancel(it->model, it->accepted % 7 == 0 ? ticket : 0);
    }
    return NULL;
}

static void* come_and_go(void* argument) {
    traffic* it = argument;
    weir_model_options options = batching(8, WEIR_US(20));
    options.max_queue_size = 32;
    options.on_drop = count_drop;
    const weir_need r1 = need("r1", 1);
    const weir_instance_options pooled = needing(&r1, 1);
    for (uint32_t round = 0; round < ROUNDS; round++) {
        pthread_t threads[3];
        *it = (traffic){0};
        CHECK_OK(weir_model_create(shared_scheduler(), &options, &it->model));
        CHECK_EQ(pthread_create(&threads[2], NULL, send_traffic, it), 0);
        for (int i = 0; i < 2; i++) {
            CHECK_OK(weir_instance_create(it->model, &pooled, &it->instances[i]));
            CHECK_EQ(pthread_create(&threads[i], NULL, run_batches, it->instances[i]), 0);
        }
        WAIT_UNTIL(stats_of(it->model).accepted > 100);
        CHECK_OK(weir_instance_close(it->instances[0], round % 2, WEIR_FOREVER));
        WAIT_UNTIL(stats_of(it->model).accepted > 300);
        CHECK_OK(weir_model_close(it->model, round / 2 % 2, WEIR_FOREVER));
        for (int i = 0; i < 3; i++) {
            pthread_join(threads[i], NULL);
        }
        for (int i = 0; i < PAYLOADS; i++) {
            CHECK_EQ(it->outcomes[i], i < it->accepted ? 1 : 0);
        }
        const weir_model_stats stats = stats_of(it->model);
        CHECK_EQ(stats.completed + stats.dropped, it->accepted);
        weir_instance_destroy(it->instances[0]);
        weir_model_destroy(it->model);
        weir_instance_destroy(it->instances[1]);
    }
    return NULL;
}

TEST(removal_under_load_loses_nothing) {
    static traffic models[3];
    pthread_t threads[3];
    shared_scheduler();
    for (int i = 0; i < 3; i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, come_and_go, &models[i]), 0);
    }
    for (int i = 0; i < 3; i++) {
        pthread_join(threads[i], NULL);
    }
    weir_pool_stats stats = WEIR_INIT(weir_pool_stats);
    CHECK_STATUS(weir_scheduler_get_pool_stats(shared_scheduler(), "r1", 0, &stats),
                 WEIR_NOT_FOUND);
}
