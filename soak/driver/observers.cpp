// Random calls on what sees inside: exports, traces, watchdogs and loggers.

#include <algorithm>
#include <cstring>

#include "episode.hpp"
#include "objects.hpp"

namespace soak {
namespace {

/// None has a call that blocks, so none needs closing.
struct Observer : Object {
    void close() override {}
};

struct Trace : Observer {
    weir_trace* handle = nullptr;
    std::uint32_t capacity = 0;

    void destroy() override {
        weir_trace_destroy(handle);
        end();
    }
};

struct Watchdog : Observer {
    weir_watchdog* handle = nullptr;
    void destroy() override { weir_watchdog_destroy(handle); }
};

struct Logger : Observer {
    weir_logger* handle = nullptr;
    void destroy() override { weir_logger_destroy(handle); }
};

Slots<Trace, 1> traces;
Slots<Watchdog, 1> watchdogs;
Slots<Logger, 2> loggers;

/// Frees the text, and returns how many lines it had.
std::size_t consume(weir_text* text) {
    const char* data = weir_text_data(text);
    const std::size_t size = weir_text_size(text);
    CHECK(std::strlen(data) == size, "a text has its size");
    const std::size_t lines = std::count(data, data + size, '\n');
    weir_text_destroy(text);
    return lines;
}

void export_state() {
    weir_text* text = nullptr;
    CALL(weir_state_export(one_in(2) ? WEIR_STATE_JSON : WEIR_STATE_TEXT, &text));
    consume(text);
}

Trace* make_trace() {
    auto* trace = new Trace;
    auto options = WEIR_INIT(weir_trace_options);
    options.capacity = trace->capacity = one_of({1, 30, 2000});
    if (CALL(weir_trace_create(&options, &trace->handle), WEIR_ALREADY_EXISTS) == WEIR_OK) {
        return trace;
    }
    trace->end();
    return nullptr;
}

void export_trace(Trace& trace) {
    auto stats = WEIR_INIT(weir_trace_stats);
    CALL(weir_trace_get_stats(trace.handle, &stats));
    CHECK(stats.recorded <= trace.capacity, "a trace's capacity is passed");
    weir_text* text = nullptr;
    CALL(weir_trace_export(trace.handle, &text));
    consume(text);
}

Watchdog* make_watchdog() {
    auto* watchdog = new Watchdog;
    auto options = WEIR_INIT(weir_watchdog_options);
    options.threshold_ns = WEIR_MS(1);
    options.on_stall = [](void* context, const weir_stall* stall) {
        CHECK(stall->age_ns >= WEIR_MS(1), "a stall has passed its threshold");
        export_state();
        open_context<Watchdog>(context);
    };
    set_context(options, *watchdog);
    CALL(weir_watchdog_create(&options, &watchdog->handle));
    return watchdog;
}

Logger* make_logger() {
    auto* logger = new Logger;
    auto options = WEIR_INIT(weir_logger_options);
    options.on_log = [](void* context, const weir_log_entry* entry) {
        CHECK(std::strchr(entry->message, '\n') == nullptr, "a log entry is one line");
        if (one_in(8)) export_state();
        open_context<Logger>(context);
    };
    set_context(options, *logger);
    CALL(weir_logger_create(&options, &logger->handle));
    return logger;
}

void finish() {
    traces.for_each(export_trace);
    traces.retire_all();
    watchdogs.retire_all();
    loggers.retire_all();
}

}  // namespace

std::size_t count_metric_lines() {
    weir_text* text = nullptr;
    CALL(weir_metrics_export(&text));
    return consume(text);
}

const Subject observer_subject = {
    "the observers' end",
    {
        {1, [] { count_metric_lines(); }},
        {2, export_state},
        {3, [] { traces.fill_one(make_trace); }},
        {1, [] { one_in(4) ? traces.with_one(export_trace) : void(); }},
        {1, [] { one_in(4) ? traces.retire_one() : void(); }},
        {1, [] { watchdogs.fill_one(make_watchdog); }},
        {1, [] { one_in(4) ? watchdogs.retire_one() : void(); }},
        {2, [] { loggers.fill_one(make_logger); }},
        {1, [] { loggers.retire_one(); }},
    },
    true,
    finish};

}  // namespace soak
