// SPDX-License-Identifier: Apache-2.0
// Metrics, the state dump, traces, the watchdog and the log. weir.h has the rules of every call.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "core.hpp"

namespace weir {

/// Every object's statistics as Prometheus text.
inline std::string export_metrics() {
    return detail::text(weir_metrics_export);
}

enum class StateFormat : weir_state_format { text = WEIR_STATE_TEXT, json = WEIR_STATE_JSON };

/// Who holds what, who waits for what, and for how long.
inline std::string export_state(StateFormat format = StateFormat::text) {
    return detail::text(weir_state_export, static_cast<weir_state_format>(format));
}

struct TraceOptions {
    std::uint32_t capacity = 0;
};

/// Records a timeline from `start` until it is closed.
class Trace : public detail::Owner<weir_trace, weir_trace_destroy> {
public:
    /// Status::already_exists while another is recording.
    static Result<Trace> start(const TraceOptions& options = {}) {
        weir_trace_options raw = WEIR_INIT(weir_trace_options);
        raw.capacity = options.capacity;
        weir_trace* trace = nullptr;
        const weir_status status = weir_trace_create(&raw, &trace);
        return detail::result(status, Trace(trace));
    }

    void close() { detail::require(weir_trace_close(handle())); }

    /// Closes the trace, and gives it as Chrome trace JSON.
    std::string export_json() { return detail::text(weir_trace_export, handle()); }

    weir_trace_stats stats() const {
        weir_trace_stats stats = WEIR_INIT(weir_trace_stats);
        detail::require(weir_trace_get_stats(handle(), &stats));
        return stats;
    }

private:
    explicit Trace(weir_trace* trace) noexcept : Owner(trace) {}
};

struct WatchdogOptions {
    StateFormat format = StateFormat::text;
    Timeout threshold{};
    Timeout batch_threshold{};
    Timeout round_threshold{};
    Timeout allocation_threshold{};
    Timeout handler_threshold{};
};

/// Calls `on_stall`, on a thread of its own, when something passes its threshold.
class Watchdog : public detail::Owner<weir_watchdog, weir_watchdog_destroy> {
public:
    using OnStall = std::function<void(const weir_stall&)>;

    Watchdog(const WatchdogOptions& options, OnStall on_stall) {
        weir_watchdog_options raw = WEIR_INIT(weir_watchdog_options);
        raw.format = static_cast<weir_state_format>(options.format);
        raw.threshold_ns = options.threshold.ns();
        raw.batch_threshold_ns = options.batch_threshold.ns();
        raw.round_threshold_ns = options.round_threshold.ns();
        raw.allocation_threshold_ns = options.allocation_threshold.ns();
        raw.handler_threshold_ns = options.handler_threshold.ns();
        if (on_stall) {
            raw.on_stall = [](void* context, const weir_stall* stall) noexcept {
                detail::shield([&] { (*static_cast<OnStall*>(context))(*stall); });
            };
        }
        raw.context = new OnStall(std::move(on_stall));
        raw.destroy_context = detail::delete_context<OnStall>;
        create(weir_watchdog_create, &raw);
    }
};

enum class LogLevel : weir_log_level {
    info = WEIR_LOG_INFO,
    warning = WEIR_LOG_WARNING,
    error = WEIR_LOG_ERROR,
};

struct LoggerOptions {
    /// Lines below this level are left out.
    LogLevel level = LogLevel::info;
};

/// One line of the log. It lasts for the call.
struct LogEntry {
    LogLevel level;
    std::string_view message;
};

/// Calls `on_log`, on a thread of its own, for each rare event.
class Logger : public detail::Owner<weir_logger, weir_logger_destroy> {
public:
    using OnLog = std::function<void(const LogEntry&)>;

    Logger(const LoggerOptions& options, OnLog on_log) {
        weir_logger_options raw = WEIR_INIT(weir_logger_options);
        raw.level = static_cast<weir_log_level>(options.level);
        if (on_log) {
            raw.on_log = [](void* context, const weir_log_entry* entry) noexcept {
                const LogEntry line{static_cast<LogLevel>(entry->level), entry->message};
                detail::shield([&] { (*static_cast<OnLog*>(context))(line); });
            };
        }
        raw.context = new OnLog(std::move(on_log));
        raw.destroy_context = detail::delete_context<OnLog>;
        create(weir_logger_create, &raw);
    }
};

}  // namespace weir
