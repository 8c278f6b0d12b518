// Random calls on monitors.

#include "rounds.hpp"

namespace soak {
namespace {

struct Monitor : Rounds {
    weir_monitor* handle = nullptr;
    std::atomic<std::uint64_t> last_signalled{0};

    void close() override { CALL(weir_monitor_close(handle)); }
    void destroy() override {
        weir_monitor_destroy(handle);
        end();
    }
};

Slots<Monitor, 2> monitors;

Monitor* make_monitor() {
    auto* monitor = new Monitor;
    auto options = WEIR_INIT(weir_monitor_options);
    options.member_count = between(1, member_ids);
    options.round_limit_ns = one_of({WEIR_FOREVER, WEIR_FOREVER, WEIR_US(60), WEIR_MS(1)});
    options.evict_missing = options.round_limit_ns != WEIR_FOREVER && one_in(3);
    options.first_kind = pick(2);
    CALL(weir_monitor_create(&options, &monitor->handle));
    return monitor;
}

weir_monitor_stats checked_stats(Monitor& monitor) {
    auto stats = WEIR_INIT(weir_monitor_stats);
    CALL(weir_monitor_get_stats(monitor.handle, &stats));
    CHECK(!stats.ready || stats.kind == WEIR_ROUND_SEND, "an update is due only after a send");
    CHECK(stats.members + stats.joiners <= member_ids, "a worker counts once");
    return stats;
}

void arrive(Monitor& monitor) {
    weir_monitor* handle = monitor.handle;
    const weir_member_id worker = pick(member_ids);
    const weir_round_kind kind = one_in(4) ? pick(2) : checked_stats(monitor).kind;
    const std::uint64_t round = monitor.pick_round();
    const auto judge = [&monitor, kind, round](weir_status status, const weir_round& result) {
        monitor.check_agreement(status, result.number);
        if (status == WEIR_OK && kind == WEIR_ROUND_SEND && round == WEIR_THIS_ROUND) {
            CHECK(monitor.last_signalled.load(relaxed) >= result.number,
                  "a send round waits for the server's signal");
        }
    };
    START_WAIT(monitor, judge, weir_monitor_arrive_and_wait, handle, kind, worker, round);
}

void wait_ready(Monitor& monitor) {
    weir_monitor* handle = monitor.handle;
    START_WAIT(monitor, {}, weir_monitor_wait_ready, handle);
}

void signal_if_due(Monitor& monitor) {
    const weir_monitor_stats stats = checked_stats(monitor);
    if (!stats.ready) return;
    std::uint64_t last = monitor.last_signalled.load(relaxed);
    while (last < stats.round &&
           !monitor.last_signalled.compare_exchange_weak(last, stats.round, relaxed)) {
    }
    CALL_ON_ROUNDS(weir_monitor_signal(monitor.handle, stats.round));
}

void change_workers(Monitor& monitor) {
    const weir_member_id worker = pick(member_ids);
    CALL_ON_ROUNDS(one_in(2) ? weir_monitor_leave(monitor.handle, worker)
                             : weir_monitor_join(monitor.handle, worker, nullptr));
}

void reset(Monitor& monitor) {
    CALL_ON_ROUNDS(weir_monitor_reset(monitor.handle, nullptr, between(1, member_ids), pick(2)));
}

void cancel(Monitor& monitor) {
    CALL(weir_monitor_cancel(monitor.handle, monitor.pick_wait()), WEIR_NOT_FOUND);
}

void finish() {
    monitors.for_each([](Monitor& monitor) {
        if (one_in(2)) return;
        for (weir_member_id worker = 0; worker < member_ids; ++worker) {
            CALL_ON_ROUNDS(weir_monitor_leave(monitor.handle, worker));
        }
        eventually("a monitor's waits to end once all have left", [&] {
            signal_if_due(monitor);
            return monitor.waiting_threads == 0 && checked_stats(monitor).waiters == 0;
        });
    });
    monitors.retire_all();
}

}  // namespace

const Subject monitor_subject = {"the monitor's end",
                                 {
                                     {10, [] { monitors.fill_one(make_monitor); }},
                                     {70, [] { monitors.with_one(arrive); }},
                                     {15, [] { monitors.with_one(signal_if_due); }},
                                     {9, [] { monitors.with_one(wait_ready); }},
                                     {8, [] { monitors.with_one(change_workers); }},
                                     {5, [] { monitors.with_one(cancel); }},
                                     {2, [] { monitors.with_one(reset); }},
                                     {2, [] { monitors.retire_one(); }},
                                 },
                                 true,
                                 finish};

}  // namespace soak
