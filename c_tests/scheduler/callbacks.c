// The callback form of each wait: how it ends, where it runs, and that a slow one delays nobody.
#include <stdatomic.h>
#include <string.h>

#include "fixture.h"

// One wait. If it is gated, its callback blocks until the test opens the gate.
typedef struct pending {
    weir_ticket ticket, payload;
    weir_status status;
    weir_batch* batch;
    pthread_t thread;
    char message[100];
    atomic_bool is_gated;
    atomic_int runs, returns;
} pending;

static void closed(void* context, weir_status status) {
    pending* it = context;
    it->status = status;
    it->thread = pthread_self();
    strncpy(it->message, weir_last_error(), sizeof it->message - 1);
    it->runs++;
    WAIT_UNTIL(!it->is_gated);
    it->returns++;
}

static void enqueued(void* context, weir_status status, weir_ticket ticket) {
    ((pending*)context)->payload = ticket;
    closed(context, status);
}

static void dequeued(void* context, weir_status status, weir_batch* batch) {
    CHECK_EQ(status == WEIR_OK, batch != NULL);
    ((pending*)context)->batch = batch;
    closed(context, status);
}

static weir_status outcome_of(pending* it) {
    it->is_gated = false;
    WAIT_UNTIL(it->returns == 1);
    return it->status;
}

static bool ran_here_with(pending* it, weir_status status) {
    return it->returns == 1 && it->status == status && pthread_equal(it->thread, pthread_self());
}

static void enqueue(pending* it, weir_model* model, weir_payload payload, int64_t timeout_ns) {
    CHECK_OK(weir_model_enqueue_async(model, &payload, timeout_ns, enqueued, it, &it->ticket));
}

static void dequeue(pending* it, weir_instance* instance, int64_t timeout_ns) {
    CHECK_OK(weir_instance_dequeue_async(instance, timeout_ns, dequeued, it, &it->ticket));
}

static deployment* with_room_for(uint64_t payloads) {
    weir_model_options options = batching(0, 0);
    options.max_queue_size = payloads;
    return deploy(options, NULL);
}

TEST(enqueues_by_callback_get_room_in_their_order) {
    deployment* it = with_room_for(1);
    pending waits[5] = {{0}};
    for (int i = 0; i < 4; i++) {
        enqueue(&waits[i], it->model, payload_of(i), WEIR_FOREVER);
    }
    enqueue(&waits[4], it->model, payload_of(4), WEIR_NO_WAIT);
    CHECK(ran_here_with(&waits[0], WEIR_OK) && ran_here_with(&waits[4], WEIR_FULL));
    CHECK_STATUS(weir_model_cancel(it->model, waits[0].ticket), WEIR_NOT_FOUND);
    CHECK_OK(weir_model_cancel(it->model, waits[2].ticket));
    CHECK(ran_here_with(&waits[2], WEIR_CANCELLED) && waits[2].payload == 0);
    CHECK_EQ(stats_of(it->model).blocked_callers, 2);

    CHECK_STR_EQ(run_next(it->instance), "0");
    CHECK(ran_here_with(&waits[1], WEIR_OK) && waits[3].runs == 0);
    CHECK_OK(weir_model_cancel(it->model, waits[1].payload));
    CHECK_STR_EQ(run_next(it->instance), "3");
    CHECK(logged(it) == 1 && stats_of(it->model).refused == 2);
}

TEST(enqueue_by_callback_times_out_or_is_refused) {
    deployment* it = with_room_for(1);
    fill(it->model, 1);
    pending patient = {0}, timed[2] = {{0}}, never = {0};
    enqueue(&patient, it->model, payload_of(1), WEIR_FOREVER);
    for (int i = 0; i < 2; i++) {
        enqueue(&timed[i], it->model, payload_of(2), WEIR_MS(1 + 5 * i));
    }
    CHECK(outcome_of(&timed[0]) == WEIR_FULL && outcome_of(&timed[1]) == WEIR_FULL);
    CHECK_CONTAINS(timed[1].message, "stayed full");
    weir_model* model = it->model;
    CHECK_STATUS(weir_model_close(model, WEIR_DRAIN, WEIR_NO_WAIT), WEIR_TIMEOUT);
    CHECK(ran_here_with(&patient, WEIR_CLOSED));
    const weir_payload payload = payload_of(3);
    CHECK_STATUS(weir_model_enqueue_async(model, &payload, 0, enqueued, &never, NULL), WEIR_CLOSED);
    CHECK_EQ(never.runs, 0);
}

TEST(blocked_nested_enqueue_gets_the_first_room) {
    deployment* it = with_room_for(1);
    fill(it->model, 1);
    pending waits[2] = {{0}};
    weir_payload nested = payload_of(2);
    nested.nested = 1;
    enqueue(&waits[0], it->model, payload_of(1), WEIR_FOREVER);
    enqueue(&waits[1], it->model, nested, WEIR_FOREVER);
    const char* const order[] = {"0", "2", "1"};
    for (size_t i = 0; i < 3; i++) {
        CHECK_STR_EQ(run_next(it->instance), order[i]);
    }
}

TEST(dequeues_by_callback_get_batches_in_their_order) {
    deployment* it = deploy(batching(0, 0), NULL);
    pending waits[5] = {{0}};
    dequeue(&waits[0], it->instance, WEIR_NO_WAIT);
    CHECK(ran_here_with(&waits[0], WEIR_TIMEOUT));
    for (int i = 1; i < 5; i++) {
        dequeue(&waits[i], it->instance, WEIR_FOREVER);
    }
    CHECK_OK(weir_instance_cancel(it->instance, waits[2].ticket));
    CHECK_STATUS(weir_instance_cancel(it->instance, waits[2].ticket), WEIR_NOT_FOUND);
    fill(it->model, 2);
    CHECK(ran_here_with(&waits[1], WEIR_OK) && waits[3].runs == 0);
    weir_batch_release(waits[1].batch);
    CHECK(ran_here_with(&waits[2], WEIR_CANCELLED) && ran_here_with(&waits[3], WEIR_OK));
    CHECK_STR_EQ(contents(waits[3].batch), "1");
    weir_instance_destroy(it->instance);
    it->instance = NULL;
    CHECK(ran_here_with(&waits[4], WEIR_CLOSED));
    weir_batch_release(waits[3].batch);
}

TEST(dequeue_by_callback_that_ends_gives_up_its_turn_at_the_pool) {
    deployment *holder = deploy_rival(1, 1), *leaver = deploy_rival(1, 1);
    fill(holder->model, 2);
    fill(leaver->model, 1);
    weir_batch* batch = take(holder->instance);
    pending waits[3] = {{0}};
    dequeue(&waits[0], leaver->instance, WEIR_MS(1));
    CHECK_STATUS(outcome_of(&waits[0]), WEIR_TIMEOUT);
    WAIT_UNTIL(pool_stats("r1", 0).waiters == 0);
    dequeue(&waits[1], leaver->instance, WEIR_FOREVER);
    CHECK_EQ(pool_stats("r1", 0).waiters, 1);
    CHECK_OK(weir_instance_cancel(leaver->instance, waits[1].ticket));
    WAIT_UNTIL(pool_stats("r1", 0).waiters == 0 && stats_of(leaver->model).idle_workers == 0);

    dequeue(&waits[2], leaver->instance, WEIR_FOREVER);
    weir_batch_release(batch);
    CHECK_OK(outcome_of(&waits[2]));
    weir_batch_release(waits[2].batch);
}

TEST(dequeue_by_callback_from_a_selector) {
    weir_selector* selector = NULL;
    CHECK_OK(weir_selector_create(shared_scheduler(), NULL, &selector));
    weir_instance_options options = WEIR_INIT(weir_instance_options);
    options.selector = selector;
    deployment* quick = deploy(batching(0, 0), &options);
    deployment* delayed = deploy(batching(2, WEIR_MS(1)), &options);
    pending waits[5] = {{0}};
    CHECK_STATUS(weir_instance_dequeue_async(quick->instance, 0, dequeued, waits, NULL),
                 WEIR_INVALID_ARGUMENT);
    for (int i = 0; i < 5; i++) {
        const int64_t timeout_ns = i == 0 ? WEIR_MS(1) : WEIR_FOREVER;
        CHECK_OK(weir_selector_dequeue_async(selector, timeout_ns, dequeued, &waits[i],
                                             &waits[i].ticket));
    }
    CHECK_STATUS(outcome_of(&waits[0]), WEIR_TIMEOUT);
    submit(quick->model, payload_of(1));
    submit(delayed->model, payload_of(2));
    CHECK_OK(weir_selector_cancel(selector, waits[4].ticket));
    CHECK(outcome_of(&waits[1]) == WEIR_OK && outcome_of(&waits[2]) == WEIR_OK);
    CHECK_EQ(data_at(waits[1].batch, 0) + data_at(waits[2].batch, 0), 3);
    weir_selector_destroy(selector);
    CHECK(outcome_of(&waits[3]) == WEIR_CLOSED && outcome_of(&waits[4]) == WEIR_CANCELLED);
    weir_batch_release(waits[1].batch);
    weir_batch_release(waits[2].batch);
}

// The levels are the instance, the model and the scheduler.
static void close_at(int level, deployment* it, pending* own, weir_close_mode mode,
                     int64_t timeout) {
    weir_ticket* ticket = &own->ticket;
    CHECK_OK(
        level == 0 ? weir_instance_close_async(it->instance, mode, timeout, closed, own, ticket)
        : level == 1
            ? weir_model_close_async(it->model, mode, timeout, closed, own, ticket)
            : weir_scheduler_close_async(shared_scheduler(), mode, timeout, closed, own, ticket));
}

TEST(close_by_callback_ends_at_the_last_release_or_its_timeout_or_a_cancel) {
    deploy(batching(0, 0), NULL);
    for (int level = 0; level < 3; level++) {
        deployment* it = deploy(batching(0, 0), NULL);
        fill(it->model, 1);
        weir_batch* batch = take(it->instance);
        pending waits[5] = {{0}};
        const int64_t timeouts[] = {WEIR_FOREVER, WEIR_FOREVER, WEIR_MS(1), WEIR_NO_WAIT};
        for (int i = 0; i < 4; i++) {
            close_at(level, it, &waits[i], WEIR_DRAIN, timeouts[i]);
        }
        CHECK(ran_here_with(&waits[3], WEIR_TIMEOUT) && outcome_of(&waits[2]) == WEIR_TIMEOUT);
        CHECK_OK(level == 0   ? weir_instance_cancel(it->instance, waits[1].ticket)
                 : level == 1 ? weir_model_cancel(it->model, waits[1].ticket)
                              : weir_scheduler_cancel(shared_scheduler(), waits[1].ticket));
        CHECK(ran_here_with(&waits[1], WEIR_CANCELLED) && waits[0].runs == 0);
        CHECK_EQ(stats_of(it->model).blocked_callers, 1);
        weir_batch_release(batch);
        CHECK_OK(outcome_of(&waits[0]));
        close_at(level, it, &waits[4], WEIR_DRAIN, WEIR_NO_WAIT);
        CHECK_OK(outcome_of(&waits[4]));
    }
}

static void drop_behind_gate(void* context, void* data, weir_status reason) {
    (void)data;
    closed(context, reason);
}

TEST(close_by_callback_runs_no_drop_itself_and_ends_after_the_last) {
    pending drops = {.is_gated = true}, closing = {0};
    weir_model_options options = batching(0, 0);
    options.on_drop = drop_behind_gate;
    options.context = &drops;
    deployment it = {0};
    CHECK_OK(weir_model_create(shared_scheduler(), &options, &it.model));
    fill(it.model, 1);
    close_at(2, &it, &closing, WEIR_ABORT, WEIR_FOREVER);
    WAIT_UNTIL(drops.runs == 1);
    weir_model_destroy(it.model);
    CHECK_EQ(closing.runs, 0);
    CHECK_STATUS(outcome_of(&drops), WEIR_CLOSED);
    CHECK_OK(outcome_of(&closing));
}

typedef struct scene {
    deployment *full, *empty;
    pending room, batch, closing, timed;
    pthread_barrier_t stays;
} scene;

// On a slow machine a short timeout ends inside the call that began the wait. That call then runs
// the callback, which must not block it.
static __thread bool is_beginning;

static void timed_out(void* context, weir_status status, weir_ticket ticket) {
    if (is_beginning) {
        ((pending*)context)->is_gated = false;
    }
    enqueued(context, status, ticket);
}

// The thread stays, so that no other gets its id.
static void* begin_slow_waits(void* context) {
    scene* it = context;
    enqueue(&it->room, it->full->model, payload_of(1), WEIR_FOREVER);
    const weir_payload payload = payload_of(2);
    is_beginning = true;
    CHECK_OK(weir_model_enqueue_async(it->full->model, &payload, WEIR_MS(1), timed_out, &it->timed,
                                      NULL));
    dequeue(&it->batch, it->empty->instance, WEIR_FOREVER);
    pthread_barrier_wait(&it->stays);
    pthread_barrier_wait(&it->stays);
    close_at(1, it->full, &it->closing, WEIR_DRAIN, WEIR_FOREVER);
    pthread_barrier_wait(&it->stays);
    pthread_barrier_wait(&it->stays);
    return NULL;
}

TEST(blocked_done_holds_up_no_worker_no_call_and_no_timeout) {
    scene it = {.full = with_room_for(1), .empty = with_room_for(1)};
    it.room.is_gated = it.batch.is_gated = it.closing.is_gated = it.timed.is_gated = true;
    fill(it.full->model, 1);
    pthread_t other;
    pthread_barrier_init(&it.stays, NULL, 2);
    CHECK_EQ(pthread_create(&other, NULL, begin_slow_waits, &it), 0);
    pthread_barrier_wait(&it.stays);
    WAIT_UNTIL(it.timed.runs == 1);

    CHECK_STR_EQ(run_next(it.full->instance), "0");
    fill(it.empty->model, 2);
    WAIT_UNTIL(it.room.runs == 1 && it.batch.runs == 1);
    pending later[2] = {{0}};
    enqueue(&later[0], it.full->model, payload_of(3), WEIR_MS(1));
    dequeue(&later[1], it.empty->instance, WEIR_MS(1));
    CHECK(outcome_of(&later[0]) == WEIR_FULL && outcome_of(&later[1]) == WEIR_TIMEOUT);
    pthread_barrier_wait(&it.stays);
    pthread_barrier_wait(&it.stays);
    CHECK_STR_EQ(run_next(it.full->instance), "1");
    CHECK_OK(weir_model_close(it.full->model, WEIR_DRAIN, WEIR_FOREVER));

    pthread_barrier_wait(&it.stays);
    pthread_join(other, NULL);
    CHECK(outcome_of(&it.room) == WEIR_OK && outcome_of(&it.timed) == WEIR_FULL);
    CHECK(outcome_of(&it.batch) == WEIR_OK && outcome_of(&it.closing) == WEIR_OK);
    weir_batch_release(it.batch.batch);
}

enum { CHAIN = 100000 };

typedef struct chain {
    weir_instance* instance;
    int batches;
} chain;

static void run_and_go_on(void* context, weir_status status, weir_batch* batch) {
    chain* it = context;
    if (status == WEIR_OK) {
        it->batches++;
        weir_batch_release(batch);
        CHECK_OK(weir_instance_dequeue_async(it->instance, WEIR_FOREVER, run_and_go_on, it, NULL));
    }
}

TEST(worker_that_lives_in_callbacks_needs_no_thread_and_no_deep_stack) {
    deployment* it = deploy(batching(0, 0), NULL);
    fill(it->model, CHAIN);
    const int threads = test_thread_count();
    chain worker = {it->instance, 0};
    CHECK_OK(weir_instance_dequeue_async(it->instance, WEIR_FOREVER, run_and_go_on, &worker, NULL));
    CHECK(worker.batches == CHAIN && test_thread_count() == threads);
    CHECK_OK(weir_model_close(it->model, WEIR_DRAIN, WEIR_FOREVER));
}

enum { RIVALS = 400 };
static weir_instance* rivals[RIVALS];
static pending rival_waits[RIVALS];

static void* release(void* batch) {
    weir_batch_release(batch);
    return NULL;
}

// Each grant is for a full batch, and what that does not use goes to the next instance.
UNSANITIZED_TEST(release_that_starts_hundreds_of_instances_in_turn_needs_no_deep_stack) {
    weir_need rows = need("rows", 0);
    rows.count_per_cost = 1;
    const weir_instance_options options = needing(&rows, 1);
    weir_model_options batches = batching(1, 0);
    batches.max_batch_cost = RIVALS;
    deployment* it = deploy(batches, &options);
    weir_payload whole = payload_of(0);
    whole.cost = RIVALS;
    submit(it->model, whole);
    weir_batch* batch = take(it->instance);
    for (int i = 0; i < RIVALS; i++) {
        CHECK_OK(weir_instance_create(it->model, &options, &rivals[i]));
    }
    for (int i = 0; i < RIVALS; i++) {
        dequeue(&rival_waits[i], rivals[i], WEIR_FOREVER);
        fill(it->model, 1);
    }
    pthread_attr_t small;
    pthread_attr_init(&small);
    pthread_attr_setstacksize(&small, (size_t)128 << 10);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, &small, release, batch), 0);
    pthread_join(thread, NULL);
    for (int i = 0; i < RIVALS; i++) {
        CHECK_OK(outcome_of(&rival_waits[i]));
    }
    for (int i = 0; i < RIVALS; i++) {
        weir_batch_release(rival_waits[i].batch);
        weir_instance_destroy(rivals[i]);
    }
}
