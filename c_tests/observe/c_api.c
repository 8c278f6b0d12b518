// Text, traces and the log, through the C functions.
#include <stdio.h>
#include <string.h>

#include "harness.h"

static weir_scheduler* scheduler;
static weir_model* model;
static weir_instance* instance;

static void set_up(void) {
    CHECK_OK(weir_scheduler_create(NULL, &scheduler));
    CHECK_OK(weir_model_create(scheduler, NULL, &model));
    CHECK_OK(weir_instance_create(model, NULL, &instance));
}

static void tear_down(void) {
    weir_instance_destroy(instance);
    weir_model_destroy(model);
    weir_scheduler_destroy(scheduler);
}

static weir_batch* take_batch(void) {
    const weir_payload payload = WEIR_INIT(weir_payload);
    weir_batch* batch = NULL;
    CHECK_OK(weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL));
    CHECK_OK(weir_instance_dequeue(instance, WEIR_NO_WAIT, &batch));
    return batch;
}

static void run_batches(int count) {
    while (count-- > 0) {
        weir_batch_release(take_batch());
    }
}

static weir_trace_stats stats_of(const weir_trace* trace) {
    weir_trace_stats stats = WEIR_INIT(weir_trace_stats);
    CHECK_OK(weir_trace_get_stats(trace, &stats));
    return stats;
}

TEST(text_outlives_what_it_tells_of) {
    weir_text* metrics = NULL;
    weir_text* state = NULL;
    set_up();
    run_batches(3);
    CHECK_OK(weir_metrics_export(&metrics));
    CHECK_OK(weir_state_export(WEIR_STATE_JSON, &state));
    tear_down();
    CHECK_EQ(weir_text_size(metrics), strlen(weir_text_data(metrics)));
    CHECK_CONTAINS(weir_text_data(metrics), "weir_model_completed_total{model=\"model\"} 3\n");
    CHECK_CONTAINS(weir_text_data(state), "{\"kind\":\"model\",\"name\":\"model\",");
    weir_text_destroy(metrics);
    weir_text_destroy(state);
}

TEST(trace_counts_what_its_bound_loses) {
    weir_trace_options options = WEIR_INIT(weir_trace_options);
    weir_trace* trace = NULL;
    weir_text* text = NULL;
    set_up();
    options.capacity = 10;
    CHECK_OK(weir_trace_create(&options, &trace));
    run_batches(25);  // of four events each
    CHECK_EQ(stats_of(trace).recorded, 10);
    CHECK_OK(weir_trace_close(trace));
    run_batches(1);
    CHECK_EQ(stats_of(trace).lost, 90);
    CHECK_OK(weir_trace_export(trace, &text));
    CHECK_CONTAINS(weir_text_data(text), "\"recorded_events\":10,\"lost_events\":90");
    weir_text_destroy(text);
    weir_trace_destroy(trace);
    tear_down();
}

TEST(one_trace_records_at_a_time_and_shows_batches_that_cross_its_ends) {
    weir_trace* first = NULL;
    weir_trace* second = NULL;
    weir_text* before = NULL;
    weir_text* after = NULL;
    set_up();
    CHECK_OK(weir_trace_create(NULL, &first));
    CHECK_STATUS(weir_trace_create(NULL, &second), WEIR_ALREADY_EXISTS);
    CHECK_STATUS(weir_trace_export(first, NULL), WEIR_INVALID_ARGUMENT);
    weir_batch* batch = take_batch();
    CHECK_OK(weir_trace_export(first, &before));
    CHECK_OK(weir_trace_create(NULL, &second));
    weir_trace_destroy(first);  // must not stop the second
    weir_batch_release(batch);
    tear_down();
    CHECK_OK(weir_trace_export(second, &after));
    CHECK_CONTAINS(weir_text_data(before), "\"args\":{\"payloads\":1,\"unfinished\":true}");
    CHECK_CONTAINS(weir_text_data(after), "\"name\":\"batch\",\"args\":{\"began_earlier\":true}");
    CHECK_CONTAINS(weir_text_data(after), "\"name\":\"model/0\"");
    weir_text_destroy(before);
    weir_text_destroy(after);
    weir_trace_destroy(second);
}

typedef struct {
    int lines;
    int lost;
    int is_held;
    int destructions;
} log_reader;

static void read_line(void* context, const weir_log_entry* entry) {
    log_reader* reader = context;
    int lost = 0;
    WAIT_UNTIL(!__atomic_load_n(&reader->is_held, __ATOMIC_ACQUIRE));
    if (sscanf(entry->message, "%d lines were lost", &lost) == 1) {
        CHECK_EQ(entry->level, WEIR_LOG_WARNING);
        reader->lost += lost;
    } else {
        CHECK_EQ(entry->level, WEIR_LOG_INFO);
        reader->lines++;
    }
}

static void count_destruction(void* context) {
    ((log_reader*)context)->destructions++;
}

static weir_logger* start_logger(weir_log_level level, log_reader* reader) {
    weir_logger_options options = WEIR_INIT(weir_logger_options);
    weir_logger* logger = NULL;
    options.level = level;
    options.on_log = read_line;
    options.context = reader;
    options.destroy_context = count_destruction;
    CHECK_OK(weir_logger_create(&options, &logger));
    return logger;
}

TEST(stuck_logger_loses_lines_says_so_and_holds_up_nobody) {
    log_reader stuck = {0, 0, 1, 0};
    log_reader picky = {0, 0, 0, 0};
    weir_logger* loggers[] = {start_logger(0, &stuck), start_logger(WEIR_LOG_WARNING, &picky)};
    CHECK_OK(weir_scheduler_create(NULL, &scheduler));
    for (int closes = 0; closes < 3000; closes++) {
        CHECK_OK(weir_model_create(scheduler, NULL, &model));
        CHECK_OK(weir_model_close(model, WEIR_DRAIN, WEIR_FOREVER));
        weir_model_destroy(model);
    }
    __atomic_store_n(&stuck.is_held, 0, __ATOMIC_RELEASE);
    weir_logger_destroy(loggers[0]);
    weir_logger_destroy(loggers[1]);
    weir_scheduler_destroy(scheduler);
    CHECK(stuck.lines >= 1024 && stuck.lost > 0);
    CHECK_EQ(stuck.lines + stuck.lost, 3000);
    CHECK_EQ(picky.lines + picky.lost, 0);
    CHECK_EQ(stuck.destructions + picky.destructions, 2);
}
