// Callbacks that block, batches that take time, and callers that wait: none holds up the rest.
#include <stdatomic.h>

#include "fixture.h"

// A drop callback that blocks until the test opens the gate.
typedef struct gate {
    atomic_bool is_open;
    atomic_int entered;
    int64_t sleep_ms;
} gate;

static void drop_slowly(void* context, void* data, weir_status reason) {
    (void)data, (void)reason;
    gate* it = context;
    it->entered++;
    test_sleep_ms(it->sleep_ms);
    WAIT_UNTIL(it->is_open);
}

static weir_model* model_behind(gate* it, weir_model_options options) {
    options.on_drop = drop_slowly;
    options.context = it;
    weir_model* model = NULL;
    CHECK_OK(weir_model_create(shared_scheduler(), &options, &model));
    return model;
}

TEST(blocked_drop_callback_holds_up_no_caller_and_no_delay) {
    gate blocked = {0};
    weir_model* model = model_behind(&blocked, batching(8, WEIR_MS(1)));
    weir_instance* instance = add_instance(model, NULL);
    weir_payload late = payload_of(0);
    late.timeout_ns = -1;
    for (int i = 0; i < 100; i++) {
        submit(model, late);
    }
    WAIT_UNTIL(blocked.entered == 1);
    deployment* other = deploy(batching(8, WEIR_MS(1)), NULL);
    submit(other->model, payload_of(1));
    CHECK_STR_EQ(run_next(other->instance), "1");
    submit(model, payload_of(2));
    CHECK_STR_EQ(run_next(instance), "2");
    CHECK_EQ(blocked.entered, 1);

    blocked.is_open = true;
    CHECK_OK(weir_model_close(model, WEIR_DRAIN, WEIR_FOREVER));
    CHECK_EQ(blocked.entered, 100);
    weir_model_destroy(model);
}

TEST(close_leaves_slow_callbacks_to_the_timer_at_its_timeout) {
    gate slow = {.is_open = true, .sleep_ms = 5};
    weir_model* model = model_behind(&slow, batching(0, 0));
    fill(model, 100);
    CHECK_STATUS(weir_model_close(model, WEIR_ABORT, WEIR_NO_WAIT), WEIR_TIMEOUT);
    WAIT_UNTIL(slow.entered == 100);
    CHECK_OK(weir_model_close(model, WEIR_ABORT, WEIR_FOREVER));
    weir_model_destroy(model);
}

typedef struct sender {
    pthread_t thread;
    weir_model* model;
    weir_payload payload;
    int64_t timeout_ns;
    weir_status status;
} sender;

static void* send(void* context) {
    sender* it = context;
    it->status = weir_model_enqueue(it->model, &it->payload, it->timeout_ns, NULL);
    return NULL;
}

static void start_sending(sender* it, weir_model* model, weir_payload payload) {
    const uint64_t blocked = stats_of(model).blocked_callers;
    *it = (sender){.model = model, .payload = payload, .timeout_ns = WEIR_FOREVER};
    CHECK_EQ(pthread_create(&it->thread, NULL, send, it), 0);
    WAIT_UNTIL(stats_of(model).blocked_callers == blocked + 1);
}

static weir_status finish_sending(sender* it) {
    pthread_join(it->thread, NULL);
    return it->status;
}

static weir_payload costing(int data, uint64_t cost) {
    weir_payload payload = payload_of(data);
    payload.cost = cost;
    return payload;
}

TEST(blocked_enqueues_get_in_by_their_order_of_arrival) {
    weir_model_options options = batching(0, 0);
    options.max_queue_cost = 3;
    deployment* it = deploy(options, NULL);
    fill(it->model, 3);
    sender costly, cheap;
    start_sending(&costly, it->model, costing(10, 3));
    start_sending(&cheap, it->model, costing(11, 1));
    CHECK_STR_EQ(run_next(it->instance), "0");

    weir_payload newcomer = payload_of(12);
    CHECK_STATUS(weir_model_enqueue(it->model, &newcomer, WEIR_NO_WAIT, NULL), WEIR_FULL);
    newcomer.nested = 1;
    submit(it->model, newcomer);
    const char* const order[] = {"12", "1", "2", "10", "11"};
    for (size_t i = 0; i < 5; i++) {
        CHECK_STR_EQ(run_next(it->instance), order[i]);
    }
    CHECK_OK(finish_sending(&costly));
    CHECK_OK(finish_sending(&cheap));
}

TEST(blocked_enqueue_holds_only_its_own_level_and_only_while_it_waits) {
    weir_level_options levels[] = {WEIR_INIT(weir_level_options), WEIR_INIT(weir_level_options)};
    levels[1].max_queue_cost = 3;
    weir_model_options options = batching(0, 0);
    options.levels = levels;
    options.level_count = options.default_level = 2;
    deployment* it = deploy(options, NULL);
    fill(it->model, 1);
    const weir_payload costly = costing(10, 3);
    CHECK_STATUS(weir_model_enqueue(it->model, &costly, WEIR_MS(1), NULL), WEIR_FULL);
    submit(it->model, payload_of(1));

    sender blocked;
    start_sending(&blocked, it->model, costly);
    weir_payload urgent = payload_of(2);
    urgent.level = 1;
    submit(it->model, urgent);
    CHECK_OK(weir_model_close(it->model, WEIR_ABORT, WEIR_FOREVER));
    CHECK_STATUS(finish_sending(&blocked), WEIR_CLOSED);
    CHECK_EQ(stats_of(it->model).refused, 2);
}

TEST(payload_that_was_handed_back_takes_no_room_in_the_queue) {
    weir_model_options options = batching(0, 0);
    options.max_queue_size = 1;
    deployment* it = deploy(options, NULL);
    fill(it->model, 1);
    weir_batch* batch = take(it->instance);
    const size_t first = 0;
    CHECK_OK(weir_batch_hand_back(batch, &first, NULL, 1));
    weir_batch_release(batch);
    submit(it->model, payload_of(1));
    CHECK_STR_EQ(run_next(it->instance), "0");
}

static weir_status send_nested(weir_model* model) {
    weir_payload payload = payload_of(7);
    payload.nested = 1;
    return weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL);
}

TEST(drain_of_the_scheduler_serves_nested_calls_until_no_work_is_left) {
    deployment* inner = deploy(batching(0, 0), NULL);
    deployment* outer = deploy(batching(0, 0), NULL);
    fill(outer->model, 2);
    CHECK_STATUS(weir_scheduler_close(shared_scheduler(), WEIR_DRAIN, WEIR_NO_WAIT), WEIR_TIMEOUT);
    for (int i = 0; i < 2; i++) {
        weir_batch* running = take(outer->instance);
        const weir_payload ordinary = payload_of(1);
        CHECK_STATUS(weir_model_enqueue(inner->model, &ordinary, WEIR_NO_WAIT, NULL), WEIR_CLOSED);
        CHECK_OK(send_nested(inner->model));
        CHECK_STR_EQ(run_next(inner->instance), "7");
        weir_batch_release(running);
    }
    CHECK_STATUS(send_nested(inner->model), WEIR_CLOSED);
    CHECK_OK(weir_scheduler_close(shared_scheduler(), WEIR_DRAIN, WEIR_NO_WAIT));
}

TEST(drain_of_a_model_serves_the_nested_calls_of_what_it_had_accepted) {
    deployment* it = deploy(batching(0, 0), NULL);
    weir_instance* second = add_instance(it->model, NULL);
    fill(it->model, 1);
    weir_batch* outer = take(it->instance);
    CHECK_STATUS(weir_model_close(it->model, WEIR_DRAIN, WEIR_NO_WAIT), WEIR_TIMEOUT);
    CHECK_OK(send_nested(it->model));
    weir_batch* inner = take(second);
    weir_batch_release(outer);
    CHECK_STATUS(send_nested(it->model), WEIR_CLOSED);
    weir_batch_release(inner);
    CHECK_OK(weir_model_close(it->model, WEIR_DRAIN, WEIR_NO_WAIT));
}
