// Streams. The model adds up the inputs of each stream, and a payload's data is its input. It has
// one instance with 4 slots and batches of up to 4, unless a test says otherwise.
#include <stdio.h>
#include <string.h>

#include "fixture.h"

enum { SLOTS = 8, STREAMS = 65 };

// What a worker keeps, and what it has seen.
typedef struct adder {
    weir_instance* instance;
    int sums[SLOTS];
    bool is_taken[SLOTS];
    int results[STREAMS];
    // The size of each batch, and each end as in "7=12 " or "7=12/idle ".
    char sizes[2048];
    char ends[1024];
} adder;

static void note_end(adder* it, uint64_t stream, size_t slot, weir_stream_reason reason) {
    const char* const reasons[] = {"", "/idle", "/cancelled", "/restarted", "/broken", "/closed"};
    CHECK(it->is_taken[slot]);
    const size_t length = strlen(it->ends);
    snprintf(it->ends + length, sizeof it->ends - length, "%d=%d%s ", (int)stream, it->sums[slot],
             reasons[reason]);
    it->results[stream] = it->sums[slot];
    it->sums[slot] = 0;
    it->is_taken[slot] = false;
}

static void add_up(adder* it, const weir_batch* batch) {
    weir_stream_end end = WEIR_INIT(weir_stream_end);
    if (weir_batch_get_stream_end(batch, &end) == WEIR_OK) {
        CHECK_EQ(weir_batch_count(batch), 0);
        note_end(it, end.stream, end.slot, end.reason);
        return;
    }
    bool is_in_batch[STREAMS] = {false};
    for (size_t i = 0; i < weir_batch_count(batch); i++) {
        weir_payload payload = WEIR_INIT(weir_payload);
        CHECK_OK(weir_batch_get_payload(batch, i, &payload, NULL));
        const size_t slot = payload.stream_slot;
        CHECK(slot < SLOTS && payload.instance == NULL && !is_in_batch[payload.stream]);
        CHECK_EQ(it->is_taken[slot], !payload.stream_first);
        is_in_batch[payload.stream] = it->is_taken[slot] = true;
        it->sums[slot] += data_at(batch, i);
        if (payload.stream_last) {
            note_end(it, payload.stream, slot, 0);
        }
    }
    it->sizes[strlen(it->sizes)] = (char)('0' + weir_batch_count(batch));
}

// Runs batches until a dequeue gives none, and returns its status.
static weir_status work(adder* it, int64_t timeout_ns) {
    weir_batch* batch = NULL;
    weir_status status = weir_instance_dequeue(it->instance, timeout_ns, &batch);
    while (status == WEIR_OK) {
        add_up(it, batch);
        status = weir_batch_release_and_dequeue(batch, timeout_ns, &batch);
    }
    return status;
}

static void* work_until_closed(void* it) {
    CHECK_STATUS(work(it, WEIR_FOREVER), WEIR_CLOSED);
    return NULL;
}

static adder worker;

static deployment* deploy_adder(weir_model_options options, const weir_instance_options* instance) {
    deployment* it = deploy(options, instance);
    worker.instance = it->instance;
    return it;
}

static const char* ends_after_work(void) {
    CHECK_STATUS(work(&worker, WEIR_NO_WAIT), WEIR_TIMEOUT);
    return worker.ends;
}

// Its inputs are the stream's id, and then 1 each.
static void send_stream(weir_model* model, int stream, int length) {
    for (int i = 0; i < length; i++) {
        weir_payload payload = chunk_of(stream, "", i == 0 ? stream : 1);
        payload.stream_first = i == 0;
        payload.stream_last = i == length - 1;
        submit(model, payload);
    }
}

static weir_status offer(weir_model* model, weir_payload payload) {
    return weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL);
}

TEST(stream_never_meets_itself_in_a_batch) {
    static adder workers[2];
    pthread_t threads[2];
    weir_model* model = deploy_model(batching(4, 0))->model;
    weir_instance_options options = WEIR_INIT(weir_instance_options);
    options.stream_slots = SLOTS;
    for (int i = 0; i < 2; i++) {
        workers[i].instance = add_instance(model, &options);
        CHECK_EQ(pthread_create(&threads[i], NULL, work_until_closed, &workers[i]), 0);
    }
    for (int stream = 1; stream < STREAMS; stream++) {
        send_stream(model, stream, 20);
    }
    CHECK_OK(weir_model_close(model, WEIR_DRAIN, WEIR_FOREVER));
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    for (int stream = 1; stream < STREAMS; stream++) {
        CHECK_EQ(workers[0].results[stream] + workers[1].results[stream], stream + 19);
    }
}

TEST(unknown_stream_is_refused) {
    weir_model* model = deploy_adder(batching(4, 0), NULL)->model;
    CHECK_STATUS(offer(model, chunk_of(7, "", 1)), WEIR_NOT_FOUND);
    CHECK_ERROR_HAS("stream 7 ");
    send_stream(model, 8, 2);
    CHECK_STATUS(offer(model, chunk_of(8, "", 1)), WEIR_NOT_FOUND);
    CHECK_ERROR_HAS("stream 8 has ended as finished");
    CHECK_STATUS(weir_model_cancel_stream(model, 7), WEIR_NOT_FOUND);
}

TEST(second_start_restarts) {
    weir_model* model = deploy_adder(batching(4, 0), NULL)->model;
    submit(model, chunk_of(1, "first", 1));
    submit(model, chunk_of(1, "", 2));
    submit(model, chunk_of(1, "first", 42));
    submit(model, chunk_of(1, "last", 9));
    CHECK_STR_EQ(ends_after_work(), "1=3/restarted 1=51 ");
}

TEST(fifth_stream_waits_for_a_slot) {
    weir_model* model = deploy_adder(batching(4, 0), NULL)->model;
    for (int stream = 1; stream <= 5; stream++) {
        send_stream(model, stream, 3);
    }
    CHECK(stats_of(model).streams_in_slots == 4 && stats_of(model).streams_in_backlog == 1);
    CHECK_STR_EQ(ends_after_work(), "1=3 2=4 3=5 4=6 5=7 ");
    CHECK_STR_EQ(worker.sizes, "444111");
    CHECK_EQ(stats_of(model).streams_ended, 5);
}

TEST(freed_slot_is_refilled_at_once) {
    weir_model* model = deploy_adder(batching(4, 0), NULL)->model;
    const int lengths[] = {3, 2, 2, 3, 1, 1};
    for (int i = 0; i < 6; i++) {
        send_stream(model, i + 1, lengths[i]);
    }
    ends_after_work();
    CHECK_STR_EQ(worker.sizes, "444");
}

TEST(reused_id_is_a_new_stream) {
    weir_model* model = deploy_adder(batching(4, 0), NULL)->model;
    send_stream(model, 1, 2);
    send_stream(model, 1, 5);
    CHECK_STR_EQ(ends_after_work(), "1=2 1=5 ");
}

TEST(idle_stream_ends_and_the_worker_hears) {
    weir_model_options options = batching(4, 0);
    options.stream_idle_timeout_ns = WEIR_MS(20);
    weir_model* model = deploy_adder(options, NULL)->model;
    for (int stream = 1; stream <= 5; stream++) {
        submit(model, chunk_of(stream, "first", stream));
    }
    // Three streams always have a payload in, however slow the machine is.
    const int64_t start = test_now_ns();
    while (worker.sums[0] != 5) {
        weir_batch* batch = take(worker.instance);
        add_up(&worker, batch);
        for (int stream = 2; stream <= 4 && weir_batch_count(batch) > 0; stream++) {
            submit(model, chunk_of(stream, "", 0));
        }
        weir_batch_release(batch);
        test_sleep_ms(1);
    }
    CHECK(test_now_ns() - start >= WEIR_MS(20));
    CHECK_STR_EQ(worker.ends, "1=1/idle ");
    CHECK_STATUS(offer(model, chunk_of(1, "", 1)), WEIR_NOT_FOUND);
}

TEST(idle_stream_wakes_a_waiting_worker) {
    weir_model_options options = batching(4, 0);
    options.stream_idle_timeout_ns = WEIR_MS(1);
    weir_model* model = deploy_adder(options, NULL)->model;
    submit(model, chunk_of(1, "first", 1));
    CHECK_STATUS(weir_model_close(model, WEIR_DRAIN, WEIR_NO_WAIT), WEIR_TIMEOUT);
    work_until_closed(&worker);
    CHECK_STR_EQ(worker.ends, "1=1/idle ");
}

TEST(queued_stream_is_not_idle) {
    deployment* holder = deploy_rival(1, 1);
    fill(holder->model, 1);
    weir_batch* held = take(holder->instance);
    weir_model_options options = batching(4, 0);
    options.stream_idle_timeout_ns = WEIR_MS(1);
    const weir_need r1 = need("r1", 1);
    const weir_instance_options instance = needing(&r1, 1);
    send_stream(deploy_adder(options, &instance)->model, 1, 2);
    CHECK_STATUS(work(&worker, WEIR_MS(10)), WEIR_TIMEOUT);
    weir_batch_release(held);
    CHECK_STR_EQ(ends_after_work(), "1=2 ");
}

TEST(dropped_chunk_breaks_its_stream) {
    deployment* it = deploy_adder(batching(4, 0), NULL);
    weir_payload second = chunk_of(1, "", 2);
    second.timeout_ns = WEIR_MS(20);
    submit(it->model, chunk_of(1, "first", 1));
    submit(it->model, second);
    // On a slow machine the stream is broken already, and then these are refused.
    size_t accepted = offer(it->model, chunk_of(1, "", 3)) == WEIR_OK;
    accepted += offer(it->model, chunk_of(1, "last", 4)) == WEIR_OK;
    WAIT_UNTIL(logged(it) == 1 + accepted);
    for (size_t i = 0; i <= accepted; i++) {
        CHECK_EQ(it->log.reasons[i], i == 0 ? WEIR_EXPIRED : WEIR_INVALID_STATE);
    }
    CHECK_STR_EQ(ends_after_work(), "1=1/broken ");
}

TEST(cancelled_stream_drops_what_waits_and_marks_what_runs) {
    deployment* it = deploy_adder(batching(4, 0), NULL);
    send_stream(it->model, 1, 3);
    send_stream(it->model, 2, 2);
    weir_batch* batch = take(it->instance);
    CHECK_OK(weir_model_cancel_stream(it->model, 1));
    CHECK(logged(it) == 2 && it->log.reasons[1] == WEIR_CANCELLED);
    CHECK(weir_batch_is_cancelled(batch, 0) && !weir_batch_is_cancelled(batch, 1));
    add_up(&worker, batch);
    weir_batch_release(batch);
    CHECK_STR_EQ(ends_after_work(), "1=1/cancelled 2=3 ");
}

TEST(cancel_of_a_running_chunk_breaks_its_stream) {
    deployment* it = deploy_adder(batching(4, 0), NULL);
    const weir_ticket first = submit(it->model, chunk_of(1, "first", 1));
    submit(it->model, chunk_of(1, "last", 2));
    weir_batch* batch = take(it->instance);
    CHECK_STATUS(weir_model_cancel(it->model, first), WEIR_INVALID_STATE);
    CHECK(logged(it) == 1 && it->log.reasons[0] == WEIR_INVALID_STATE);
    add_up(&worker, batch);
    weir_batch_release(batch);
    CHECK_STR_EQ(ends_after_work(), "1=1/broken ");
}

TEST(abort_does_not_wait_for_a_notice_that_a_selector_still_gives) {
    weir_selector* selector = NULL;
    CHECK_OK(weir_selector_create(shared_scheduler(), NULL, &selector));
    weir_instance_options options = WEIR_INIT(weir_instance_options);
    options.selector = selector;
    weir_model* model = deploy(batching(4, 0), &options)->model;
    submit(model, chunk_of(1, "first", 1));
    weir_batch* batch = NULL;
    CHECK_OK(weir_selector_dequeue(selector, WEIR_NO_WAIT, &batch));
    add_up(&worker, batch);
    weir_batch_release(batch);
    CHECK_OK(weir_scheduler_close(shared_scheduler(), WEIR_ABORT, WEIR_FOREVER));

    CHECK_OK(weir_selector_dequeue(selector, WEIR_FOREVER, &batch));
    add_up(&worker, batch);
    CHECK_STATUS(weir_batch_release_and_dequeue(batch, WEIR_FOREVER, &batch), WEIR_CLOSED);
    CHECK_STR_EQ(worker.ends, "1=1/closed ");
    weir_selector_destroy(selector);
}

static void note_status(void* slot, weir_status status, weir_ticket ticket) {
    (void)ticket;
    *(weir_status*)slot = status;
}

TEST(stream_waits_for_room_in_the_backlog_with_one_payload_at_a_time) {
    weir_model_options options = batching(1, 0);
    options.max_stream_backlog = 1;
    weir_model* model = deploy_adder(options, NULL)->model;
    send_stream(model, 1, 1);
    send_stream(model, 2, 1);
    const weir_payload first = chunk_of(3, "first", 3);
    CHECK_STATUS(offer(model, first), WEIR_FULL);
    CHECK_ERROR_HAS("backlog");
    weir_room room = WEIR_INIT(weir_room);
    CHECK(weir_model_get_room(model, &first, &room) == WEIR_OK && room.payloads == 0);

    weir_status status = -1;
    CHECK_OK(weir_model_enqueue_async(model, &first, WEIR_FOREVER, note_status, &status, NULL));
    CHECK_STATUS(offer(model, chunk_of(3, "last", 1)), WEIR_INVALID_STATE);
    CHECK_STR_EQ(ends_after_work(), "1=1 2=2 ");
    CHECK_OK(status);
    submit(model, chunk_of(3, "last", 1));
    CHECK_STR_EQ(ends_after_work(), "1=1 2=2 3=4 ");
}

TEST(blocked_chunk_passes_others_once_its_stream_has_run_dry) {
    weir_model_options options = batching(1, 0);
    options.max_queue_size = 3;
    weir_model* model = deploy_adder(options, NULL)->model;
    submit(model, chunk_of(1, "first", 1));
    send_stream(model, 2, 2);
    const weir_payload payloads[] = {chunk_of(3, "first last", 3), chunk_of(4, "first last", 4),
                                     chunk_of(1, "last", 1)};
    weir_status statuses[3];
    for (int i = 0; i < 3; i++) {
        CHECK_OK(weir_model_enqueue_async(model, &payloads[i], WEIR_FOREVER, note_status,
                                          &statuses[i], NULL));
    }
    CHECK_STR_EQ(ends_after_work(), "1=2 2=3 3=3 4=4 ");
}
