#include <mutex>
#include <optional>
#include <string>

#include <weir/monitor.hpp>
#include <weir/observe.hpp>

#include "support.hpp"

namespace {

using Coordinator = weir::Coordinator<long>;
constexpr auto send = weir::RoundKind::send;

#define CHECK_METRIC(line) CHECK_CONTAINS(weir::export_metrics().c_str(), line "\n")
#define CHECK_DUMP(text) CHECK_CONTAINS(weir::export_state().c_str(), text)

int count_of(const std::string& text, const std::string& part) {
    int count = 0;
    for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
        ++count;
    }
    return count;
}

// Arrives by the blocking form, without waiting.
void drop_in(weir::Barrier& barrier, const Ids& members) {
    for (const MemberId member : members) {
        const Status status = barrier.arrive_and_wait(member, no_wait).status;
        CHECK(status == Status::timeout || status == Status::ok);
    }
}

class Lines {
public:
    void add(std::string_view line) {
        const std::lock_guard lock(mutex_);
        text_.append(line) += '\n';
    }

    bool has(const char* part) {
        const std::lock_guard lock(mutex_);
        return count_of(text_, part) > 0;
    }

private:
    std::mutex mutex_;
    std::string text_;
};

}  // namespace

TEST(barrier_counts_rounds_waits_and_who_came_last) {
    weir::Barrier barrier({"shards", {0, 1}});
    CHECK_EQ(barrier.stats().last_member, no_member);
    on_threads(2, [&](MemberId member) {
        for (int round = 0; round < 1000; ++round) {
            CHECK(barrier.arrive_and_wait(member, forever));
        }
    });
    const auto stats = barrier.stats();
    CHECK(stats.completed_rounds == 1000 && stats.wait_ns.count == 2000 && stats.open_ns == 0);
    CHECK(stats.wait_ns.sum > 0 && stats.last_member < 2);
    CHECK_METRIC("weir_barrier_rounds_total{barrier=\"shards\",outcome=\"completed\"} 1000");
    CHECK_METRIC("weir_barrier_wait_seconds_count{barrier=\"shards\",until=\"round\"} 2000");
}

TEST(member_that_came_last_is_named) {
    weir::Barrier barrier({"shards", {A, B}});
    drop_in(barrier, {A, B, A, B});
    CHECK_EQ(barrier.stats().last_member, B);
    on_threads(2, [&](unsigned index) {
        for (int round = 0; round < 500; ++round) {
            CHECK(barrier.arrive_and_wait(index == 0 ? A : B, forever));
        }
    });
    const std::string text = weir::export_metrics();
    long total = 0;
    for (const char* label : {"member=\"10\"} ", "member=\"20\"} "}) {
        const auto at = text.find(label);
        if (at != std::string::npos) total += std::stol(text.substr(at + 13));
    }
    CHECK_EQ(total, 502);
}

TEST(only_the_worst_laggards_have_series_and_leavers_have_none) {
    std::optional<weir::Barrier> barrier(weir::BarrierOptions{"big", weir::Members::first(100)});
    for (MemberId round = 0; round < 22; ++round) {
        const MemberId last = round < 20 ? round : 19;
        for (MemberId step = 1; step <= 100; ++step) {
            CHECK(barrier->arrive((last + step) % 100));
        }
    }
    CHECK_EQ(count_of(weir::export_metrics(), "member=\""), 8);
    CHECK_METRIC("weir_barrier_last_arrivals_total{barrier=\"big\",member=\"19\"} 3");
    CHECK(barrier->leave(19) == Status::ok && barrier->join(19));
    CHECK_EQ(count_of(weir::export_metrics(), "member=\"19\""), 0);
    barrier.reset();
    CHECK_EQ(count_of(weir::export_metrics() + weir::export_state(), "big"), 0);
}

TEST(failed_rounds_are_counted_and_logged) {
    Lines log;
    const weir::Logger logger({weir::LogLevel::warning},
                              [&](const auto& it) { log.add(it.message); });
    weir::Monitor monitor({"steps", {A, B}, send, 1ms, true});
    CHECK_EQ(monitor.arrive_and_wait(send, A, forever).status, Status::members_missing);
    CHECK_OK(monitor.reset({A, B}));
    WAIT_UNTIL(log.has("monitor steps: round 1 passed its time limit; missing: 20, now evicted"));
    const auto stats = monitor.stats();
    CHECK(stats.overdue_rounds == 1 && stats.abandoned_rounds == 1 && stats.completed_rounds == 0);
    CHECK(stats.wait_ns.count == 1 && stats.wait_ns.sum > 0);
    CHECK_METRIC("weir_monitor_rounds_total{monitor=\"steps\",outcome=\"overdue\"} 1");
}

TEST(dump_says_who_has_arrived_who_is_missing_and_since_when) {
    weir::Barrier barrier({"shards", {A, B, C}});
    CHECK_DUMP("barrier shards: round 1, 0 of 3 members arrived\n");
    const auto start = test_now_ns();
    drop_in(barrier, {C});
    test_sleep_ms(20);
    drop_in(barrier, {A});
    const auto open_ns = static_cast<int64_t>(barrier.stats().open_ns);
    CHECK(open_ns >= WEIR_MS(20) && open_ns <= test_now_ns() - start);
    CHECK_DUMP("  round 1 has waited ");
    CHECK_DUMP(" for member 20 (arrived: 10, 30)\n");

    weir::Barrier large(10'000);
    for (MemberId member = 0; member < 100; ++member) {
        CHECK(large.arrive(member) && large.wait_async(member, 1, forever, [](const Round&) {}));
    }
    CHECK_DUMP("106, 107 and 9892 more (arrived: 0, 1, 2, 3, 4, 5, 6, 7 and 92 more)\n");
    CHECK(weir::export_state().size() < 1000);
}

TEST(coordinator_shows_its_handlers_and_waits) {
    Coordinator server(weir::CoordinatorOptions{"ps", {A, B}});
    server.add_phase("get");
    server.add_phase("send", {true, 1}, [](MemberId, long& request) {
        CHECK_DUMP("member 10 has been running the handler of phase send for ");
        return request == 0 ? Status::ok : weir::failure("not 0");
    });
    long good = 0, bad = 1;
    Told first, second, arrival;
    CHECK(server.dispatch_async("send", A, good, forever, first.callback()));
    CHECK(server.dispatch_async("send", A, bad, forever, second.callback()));
    CHECK(server.arrive_async("get", B, forever, arrival.callback()));
    CHECK_DUMP(" for phase get to take an arrival\n");
    CHECK(server.open("send") == Status::ok && server.arrive("send", B, no_wait));
    CHECK_DUMP("coordinator ps: round 1, 1 of 2 members arrived, phase send open\n");
    CHECK_DUMP(" for member 10 (arrived: 20)\n");
    CHECK(server.arrive("send", A, no_wait));
    CHECK_DUMP(" for the server to go on\n");
    CHECK(server.next_round() && server.arrive("send", A, no_wait) && server.next_round());

    const auto stats = server.stats();
    CHECK(stats.completed_rounds == 1 && stats.abandoned_rounds == 1 && stats.last_member == A);
    CHECK(stats.handler_ns.count == 2 && stats.failed_handlers == 1 && stats.waiters == 1);
    CHECK_METRIC("weir_coordinator_handler_failures_total{coordinator=\"ps\",phase=\"send\"} 1");
    CHECK_METRIC("weir_coordinator_wait_seconds_count{coordinator=\"ps\",until=\"dispatched\"} 2");
    server.close();
}

TEST(watchdog_sees_each_round_and_handler_that_lasts) {
    Lines stalls;
    weir::WatchdogOptions options;
    options.threshold = 5ms;
    const weir::Watchdog watchdog(options, [&](const weir_stall& it) { stalls.add(it.message); });

    weir::Barrier barrier({"shards", {A, B}});
    CHECK_EQ(barrier.stats().round, 1);
    Blocked a([&] { return barrier.arrive_and_wait(A, forever); });
    WAIT_UNTIL(stalls.has("barrier shards: round 1 has waited"));
    CHECK(barrier.arrive(B) && a.result());

    weir::Monitor monitor({"steps", {A}, send, forever});
    CHECK_EQ(monitor.arrive_and_wait(send, A, no_wait).status, Status::timeout);
    WAIT_UNTIL(stalls.has("for the server's update"));

    Coordinator server(weir::CoordinatorOptions{"ps", {A}});
    server.add_phase("slow", {false}, [&](MemberId, long&) { WAIT_UNTIL(stalls.has("handler")); });
    long request = 0;
    CHECK(server.dispatch("slow", A, request, forever));
    CHECK(server.wait_async(Until::arrived, "slow", forever, [](const Round&) {}));
    WAIT_UNTIL(stalls.has("for all to arrive in phase slow (missing: 10)"));
}

TEST(trace_has_a_track_for_each_member) {
    weir::Barrier barrier({"shards", {A, B}});
    weir::Monitor monitor({"steps", {C}, send, forever});
    Coordinator server(weir::CoordinatorOptions{"ps", {D}});
    server.add_phase("send", {}, [](MemberId, long&) {});
    auto trace = weir::Trace::start();
    on_threads(2, [&](unsigned index) {
        for (int round = 0; round < 10; ++round) {
            CHECK(barrier.arrive_and_wait(index == 0 ? A : B, forever));
        }
    });
    CHECK(!monitor.arrive_and_wait(send, C, no_wait) && monitor.signal() == Status::ok);
    long request = 0;
    CHECK(server.open("send") == Status::ok && server.dispatch("send", D, request, no_wait));
    CHECK(server.arrive("send", D, no_wait) && server.close_phase() == Status::ok);

    const std::string json = trace->export_json();
    for (const char* track : {"member 10", "member 20", "member 30", "member 40", "phase send"}) {
        CHECK_EQ(count_of(json, track), 1);
    }
    CHECK_EQ(count_of(json, "\"wait\""), 21);
    CHECK_EQ(count_of(json, "\"came last\""), 12);
    CHECK(count_of(json, "\"handler\"") == 1 && count_of(json, "unfinished") == 0);
}
