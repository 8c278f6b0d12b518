// The scheduler's statistics, metrics, dump, timeline and log lines.
#include <string.h>

#include "fixture.h"

// Each lasts until the next call of any of the three.
static const char* kept(weir_status status, weir_text* const* text) {
    static weir_text* last;
    CHECK_OK(status);
    weir_text_destroy(last);
    last = *text;
    return weir_text_data(last);
}

static const char* metrics(void) {
    weir_text* text = NULL;
    return kept(weir_metrics_export(&text), &text);
}

static const char* dump(void) {
    weir_text* text = NULL;
    return kept(weir_state_export(WEIR_STATE_TEXT, &text), &text);
}

static const char* timeline(weir_trace* trace) {
    weir_text* text = NULL;
    return kept(weir_trace_export(trace, &text), &text);
}

static int occurrences(const char* text, const char* part) {
    int count = 0;
    for (; (text = strstr(text, part)) != NULL; text++) {
        count++;
    }
    return count;
}

static deployment* named(const char* name, weir_model_options options, uint64_t gpus) {
    const weir_need gpu = need("gpu", gpus);
    const weir_instance_options instance = needing(&gpu, gpus > 0);
    options.name = name;
    return deploy(options, &instance);
}

TEST(every_outcome_is_counted_by_its_reason) {
    weir_model_options options = batching(4, 0);
    options.max_queue_size = 4;
    deployment* it = named("m", options, 2);
    weir_payload payload = payload_of(0);
    CHECK_OK(weir_model_cancel(it->model, submit(it->model, payload)));
    payload.timeout_ns = -1;
    submit(it->model, payload);
    WAIT_UNTIL(logged(it) == 2);
    fill(it->model, 4);
    CHECK_STATUS(weir_model_enqueue(it->model, &payload, WEIR_MS(1), NULL), WEIR_FULL);
    payload.rows = 5;
    CHECK_STATUS(weir_model_enqueue(it->model, &payload, WEIR_NO_WAIT, NULL), WEIR_TOO_LARGE);
    weir_batch* batch = take(it->instance);
    const size_t last = 3;
    CHECK_OK(weir_batch_hand_back(batch, &last, NULL, 1));

    const weir_model_stats stats = stats_of(it->model);
    CHECK(stats.expired == 1 && stats.cancelled == 1 && stats.refused == 2);
    CHECK(stats.handed_back == 1 && stats.wait_ns.count == 4 && stats.batch_rows.buckets[2] == 1);
    const char* const lines[] = {
        "weir_model_accepted_total{model=\"m\"} 6\n",
        "weir_model_dropped_total{model=\"m\",reason=\"expired\"} 1\n",
        "weir_model_dropped_total{model=\"m\",reason=\"cancelled\"} 1\n",
        "weir_model_refused_total{model=\"m\",reason=\"full\"} 1\n",
        "weir_model_refused_total{model=\"m\",reason=\"too_large\"} 1\n",
        "weir_model_waiting_payloads{model=\"m\"} 1\n",
        "weir_model_running_payloads{model=\"m\"} 3\n",
        "weir_model_instances{model=\"m\",state=\"allocated\"} 1\n",
        "weir_model_batch_rows_bucket{model=\"m\",le=\"2\"} 0\n",
        "weir_model_batch_rows_bucket{model=\"m\",le=\"4\"} 1\n",
        "weir_model_wait_by_cause_seconds_count{model=\"m\",cause=\"pool\"} 4\n",
        "weir_pool_used{scheduler=\"scheduler\",pool=\"gpu\",device=\"0\"} 2\n",
        "weir_pool_batches_total{scheduler=\"scheduler\",pool=\"gpu\",device=\"0\"} 1\n",
    };
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        CHECK_CONTAINS(metrics(), lines[i]);
    }

    weir_batch_release(batch);
    weir_model_destroy(it->model);
    it->model = NULL;
    CHECK(strstr(metrics(), "model=") == NULL && strstr(metrics(), "gpu") == NULL);
}

TEST(wait_is_split_by_cause) {
    deployment* filling = named("filling", batching(2, WEIR_MS(20)), 0);
    fill(filling->model, 1);
    run_next(filling->instance);
    weir_model_stats stats = stats_of(filling->model);
    CHECK(stats.wait_to_fill_ns.sum >= 20e6 && stats.wait_for_pool_ns.sum == 0);

    deployment* holder = named("holder", batching(0, 0), 1);
    deployment* rival = named("rival", batching(0, 0), 1);
    fill(holder->model, 2);
    weir_batch* batch = take(holder->instance);
    waiter blocked;
    start_waiting(&blocked, rival->model, rival->instance);
    fill(rival->model, 1);
    WAIT_UNTIL(pool_stats("gpu", 0).waiters == 1);
    test_sleep_ms(20);
    weir_batch_release(batch);
    CHECK_OK(finish_waiting(&blocked));
    weir_batch_release(blocked.batch);
    run_next(holder->instance);

    stats = stats_of(rival->model);
    CHECK(stats.wait_for_pool_ns.sum >= 19e6 && stats.wait_to_fill_ns.sum == 0);
    stats = stats_of(holder->model);
    CHECK(stats.wait_for_instance_ns.sum >= 19e6 && stats.run_ns.sum >= 20e6);
    CHECK(stats.wait_ns.sum == stats.wait_for_instance_ns.sum + stats.wait_for_pool_ns.sum);
}

TEST(every_payload_and_batch_of_a_burst_is_timed) {
    enum { COUNT = 20000 };
    deployment* it = deploy(batching(8, 0), NULL);
    fill(it->model, COUNT);
    weir_batch* batch = take(it->instance);
    const size_t first = 0;
    CHECK_OK(weir_batch_hand_back(batch, &first, NULL, 1));
    weir_batch_release(batch);
    while (stats_of(it->model).waiting > 0) {
        weir_batch_release(take(it->instance));
    }
    // A payload that is handed back has two batches, and one wait.
    const weir_model_stats stats = stats_of(it->model);
    CHECK(stats.batch_rows.sum == COUNT + 1);
    CHECK_EQ(stats.run_ns.count, COUNT / 8 + 1);
    CHECK_EQ(stats.wait_ns.count, COUNT);
    CHECK(stats.wait_ns.sum ==
          stats.wait_to_fill_ns.sum + stats.wait_for_instance_ns.sum + stats.wait_for_pool_ns.sum);
}

TEST(dump_says_who_waits_for_a_pool_and_who_holds_it) {
    deployment* holder = named("minilm", batching(0, 0), 2);
    deployment* rival = named("minilm-bulk", batching(0, 0), 2);
    fill(holder->model, 2);
    weir_batch* batch = take(holder->instance);
    fill(rival->model, 3);
    waiter blocked;
    start_waiting(&blocked, rival->model, rival->instance);
    const char* text = dump();
    CHECK_CONTAINS(text, "minilm-bulk/0 has waited ");
    CHECK_CONTAINS(text, " for pool gpu (needs 2, 0 of 2 free); held by minilm/0 for ");
    CHECK_CONTAINS(text, "minilm/0 has been running a batch of 1 payload for ");
    CHECK_CONTAINS(text, " for its instance's pools (3 payloads in all)");
    CHECK_CONTAINS(text, " for a free instance (1 payload in all)");
    weir_batch_release(batch);
    CHECK_OK(finish_waiting(&blocked));
    weir_batch_release(blocked.batch);
}

TEST(dump_says_why_a_queue_does_not_move) {
    deployment* it = deploy_model(batching(2, WEIR_SECONDS(1000)));
    fill(it->model, 1);
    CHECK_CONTAINS(dump(), "for its batch to fill");
    fill(it->model, 1);
    CHECK_CONTAINS(dump(), "for an instance that is ready");
    weir_instance_options options = WEIR_INIT(weir_instance_options);
    options.name = "cuda0";
    weir_instance* instance = add_instance(it->model, &options);
    CHECK_CONTAINS(dump(), "for a worker to dequeue");
    weir_batch* batch = take(instance);
    CHECK_CONTAINS(dump(), "model/cuda0 has been running a batch of 2 payloads");
    weir_batch_release(batch);
}

TEST(streams_and_tenants_show_in_the_metrics_and_the_dump) {
    deployment* it = named("m", batching(1, 0), 0);
    for (uint64_t id = 1; id <= 3; id++) {
        weir_payload payload = chunk_of(id, "first", 0);
        payload.tenant = id;
        payload.deadline_ns = WEIR_SECONDS(1000);
        submit(it->model, payload);
    }
    run_next(it->instance);
    CHECK_OK(weir_model_cancel_stream(it->model, 1));
    const char* text = dump();
    CHECK_CONTAINS(text,
                   "; 2 tenants waiting; 1 stream in slots and 2 in the backlog; a batch that "
                   "costs 1 is thought to take ");
    CHECK_CONTAINS(text, "the end of stream 1 has waited ");
    CHECK_CONTAINS(text, " for a slot of m (2 streams in the backlog)");

    run_next(it->instance);
    const weir_payload unknown = chunk_of(1, "", 0);
    CHECK_STATUS(weir_model_enqueue(it->model, &unknown, WEIR_NO_WAIT, NULL), WEIR_NOT_FOUND);
    const char* const lines[] = {
        "weir_model_tenants{model=\"m\"} 2\n",
        "weir_model_streams{model=\"m\",state=\"slot\"} 1\n",
        "weir_model_streams{model=\"m\",state=\"backlog\"} 1\n",
        "weir_model_streams_ended_total{model=\"m\",reason=\"cancelled\"} 1\n",
        "weir_model_refused_total{model=\"m\",reason=\"unknown_stream\"} 1\n",
        "weir_model_late_total{model=\"m\"} 0\n",
        "weir_model_batch_rows_count{model=\"m\"} 1\n",
    };
    for (size_t i = 0; i < sizeof lines / sizeof *lines; i++) {
        CHECK_CONTAINS(metrics(), lines[i]);
    }
}

TEST(timeline_has_batches_pools_and_an_arrow_for_each_payload) {
    deployment* it = named("m", batching(4, 0), 1);
    weir_trace* trace = NULL;
    CHECK_OK(weir_trace_create(NULL, &trace));
    fill(it->model, 6);
    run_next(it->instance);
    run_next(it->instance);
    const char* text = timeline(trace);
    CHECK_CONTAINS(text, "\"m/0\"");
    CHECK_CONTAINS(text, "pool gpu");
    CHECK_CONTAINS(text, "\"payloads\":4");
    CHECK_CONTAINS(text, "\"payloads\":2");
    CHECK_EQ(occurrences(text, "\"ph\":\"s\""), 6);
    CHECK_EQ(occurrences(text, "\"ph\":\"f\""), 6);
    weir_trace_destroy(trace);
}

static void count_lapses(void* count, const weir_log_entry* entry) {
    if (strstr(entry->message, "absent/0 lost its turn") != NULL) {
        __atomic_fetch_add((int*)count, 1, __ATOMIC_RELAXED);
    }
}

TEST(lapsed_turn_is_logged) {
    static int lapses;
    weir_logger_options logging = WEIR_INIT(weir_logger_options);
    logging.on_log = count_lapses;
    logging.context = &lapses;
    weir_logger* logger = NULL;
    CHECK_OK(weir_logger_create(&logging, &logger));
    weir_scheduler_options options = WEIR_INIT(weir_scheduler_options);
    options.turn_timeout_ns = WEIR_MS(1);
    scheduler_with(options);
    deployment* absent = named("absent", batching(0, 0), 1);
    deployment* rival = named("rival", batching(0, 0), 1);
    fill(absent->model, 2);
    run_next(absent->instance);
    fill(rival->model, 1);
    run_next(rival->instance);
    WAIT_UNTIL(__atomic_load_n(&lapses, __ATOMIC_RELAXED) == 1);
    weir_logger_destroy(logger);
}
