// A carrier's statistics, metrics, dump lines, trace and log.
#include <weir/observe.hpp>

#include "support.hpp"

namespace {

#define CHECK_HAS(text, part) CHECK_CONTAINS(std::string(text).c_str(), part)

weir::CarrierOptions named(std::uint32_t threads, const Registry* registry = nullptr) {
    weir::CarrierOptions options{threads, registry};
    options.name = "pipe";
    return options;
}

std::size_t count_of(const std::string& text, const std::string& part) {
    std::size_t count = 0;
    for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) {
        ++count;
    }
    return count;
}

}  // namespace

TEST(runs_messages_and_times_are_counted) {
    bool fails = false;
    Graph graph;
    graph.source(0).compute(Node(1).name("mo\"del"), [&](Firing&) {
        test_sleep_ms(1);
        return fails ? Status::host_error : Status::ok;
    });
    {
        Carrier carrier(graph.sink(2).chain({0, 1, 2}, 2), named(0));
        CHECK_COMPLETE(carrier.run(5));
        // A start, and for each item a ready from above and a useless from below.
        const weir_interceptor_stats model = carrier.interceptor_stats(1);
        CHECK(model.handled == 11 && model.messages == 0 && model.busy_ns >= WEIR_MS(5));
        CHECK(carrier.stats().handled == 23 && carrier.stats().handler_ns.count == 15);
        const std::string metrics = weir::export_metrics();
        CHECK_HAS(metrics,
                  R"(weir_interceptor_messages_total{carrier="pipe",node="1",name="mo\"del"} 11)");
        CHECK_HAS(metrics, R"(name="mo\"del",le="0.000512"} 0)");
        CHECK_HAS(metrics,
                  R"(weir_interceptor_handler_seconds_count{carrier="pipe",node="2",name=""} 5)");

        CHECK_OK(carrier.start(5));
        CHECK(carrier.stats().running && carrier.stats().messages == 3);
        carrier.stop(weir::CloseMode::abort);
        CHECK_STATUS(carrier.wait().status, WEIR_CANCELLED);
        fails = true;
        CHECK(!carrier.run(5) && !carrier.run(5));
        const weir_carrier_stats stats = carrier.stats();
        CHECK(stats.completed_runs == 1 && stats.cancelled_runs == 1 && stats.failed_runs == 2);
        CHECK(!stats.running && stats.messages == 0);
        CHECK_HAS(weir::export_metrics(),
                  R"(weir_carrier_runs_total{carrier="pipe",outcome="failed"} 2)");

        auto unknown = WEIR_INIT(weir_interceptor_stats);
        CHECK_STATUS(weir_carrier_get_interceptor_stats(carrier.handle(), 3, &unknown),
                     WEIR_NOT_FOUND);
    }
    CHECK_EQ(count_of(weir::export_metrics(), "pipe"), 0);
}

TEST(every_call_is_timed_and_counted) {
    // One call in a burst of brief ones is slow.
    constexpr std::uint64_t calls = 20000;
    Registry registry;
    registry.add_handler("it", [](Interceptor& self, Message& message) {
        if (message.micro_batch == 12345) test_sleep_ms(40);
        if (message.micro_batch + 1 == calls) return self.stop_carrier();
        CHECK_OK(self.send({0, {}, WEIR_MESSAGE_DATA, message.micro_batch + 1}));
    });
    for (const std::uint32_t threads : {0, 2}) {
        Carrier carrier(Graph().add(Node(0).type("it")), {threads, &registry});
        const std::int64_t before = test_now_ns();
        CHECK_COMPLETE(carrier.run());
        const auto elapsed = static_cast<std::uint64_t>(test_now_ns() - before);
        const weir_carrier_stats stats = carrier.stats();
        CHECK(stats.handled == calls && stats.handler_ns.count == calls);
        CHECK_EQ(stats.handler_ns.sum, carrier.interceptor_stats(0).busy_ns);
        CHECK(stats.handler_ns.sum >= WEIR_MS(40) && stats.handler_ns.sum <= elapsed);
        // The buckets from the sixteenth on have what took more than 32 ms.
        const auto& buckets = stats.handler_ns.buckets;
        CHECK(std::any_of(buckets + 16, std::end(buckets), [](auto count) { return count > 0; }));
    }
}

TEST(stage_counts_only_real_messages_and_the_time_in_its_fire) {
    // Neither finishing a deferred firing, nor going on after a time slice, is a message.
    Graph graph;
    graph.compute(0, [](Firing& it) { it.defer().finish(); });
    Carrier alone(graph);
    CHECK_COMPLETE(alone.run(5000));
    CHECK(alone.stats().handled == 1 && alone.stats().handler_ns.count == 5000);

    // The sink's inputs take long to release, which is not the time of its `fire`.
    Graph slow_release;
    slow_release.source(0, [](Firing& firing) {
        weir_body body{"x", 1, [](void*) { test_sleep_ms(20); }, nullptr};
        firing.output(Body(body));
    });
    Carrier carrier(slow_release.sink(1, [](Firing&) {}).edge(0, 1, 4));
    const std::int64_t before = test_now_ns();
    CHECK_COMPLETE(carrier.run(4));
    const auto busy_ns = static_cast<std::int64_t>(carrier.interceptor_stats(1).busy_ns);
    CHECK(test_now_ns() - before >= busy_ns + WEIR_MS(80));
}

TEST(gauges_match_a_known_backlog) {
    std::atomic<bool> is_stuck{false}, go{false};
    weir::DeferredFiring deferred;
    Graph graph;
    graph.source(Node(0).serves()).sink(1, [&](Firing& firing) {
        if (firing.number() == 0) deferred = firing.defer();
        if (firing.number() != 2) return;
        is_stuck = true;
        WAIT_UNTIL(go);
    });
    Carrier carrier(graph.edge(0, 1, 10), named(2));
    CHECK_OK(carrier.start());
    for (int i = 0; i < 13; ++i) {
        CHECK(carrier.submit_async(0, Body(), weir::forever, [](const weir::PostResult&) {}));
    }
    WAIT_UNTIL(is_stuck && carrier.interceptor_stats(0).handled == 11);
    WAIT_UNTIL(carrier.stats().busy_threads == 1);
    const std::string metrics = weir::export_metrics();
    for (const char* line : {
             R"(weir_carrier_running{carrier="pipe"} 1)",
             R"(weir_carrier_threads{carrier="pipe"} 2)",
             R"(weir_carrier_busy_threads{carrier="pipe"} 1)",
             R"(weir_carrier_waiters{carrier="pipe"} 3)",
             R"(weir_carrier_deferred_firings{carrier="pipe"} 1)",
             R"(weir_interceptor_mailbox_messages{carrier="pipe",node="0",name=""} 0)",
             R"(weir_interceptor_mailbox_messages{carrier="pipe",node="1",name=""} 8)",
             R"(weir_interceptor_messages_total{carrier="pipe",node="1",name=""} 3)",
             R"(weir_interceptor_handler_seconds_count{carrier="pipe",node="1",name=""} 2)",
         }) {
        CHECK_HAS(metrics, (std::string(line) + '\n').c_str());
    }
    go = true;
    deferred.finish();
}

TEST(many_interceptors_share_a_series) {
    Graph graph;
    for (std::int64_t id = 0; id < 300; ++id) {
        graph.compute(id);
    }
    Carrier carrier(graph, named(0));
    CHECK_COMPLETE(carrier.run(1));
    const std::string metrics = weir::export_metrics();
    CHECK_EQ(count_of(metrics, "weir_interceptor_messages_total{"), 257);
    CHECK_HAS(metrics,
              R"(weir_interceptor_messages_total{carrier="pipe",node="others",name=""} 44)");
    CHECK_HAS(metrics, R"(handler_seconds_count{carrier="pipe",node="others",name=""} 44)");
    CHECK_EQ(carrier.stats().handler_ns.count, 300);
}

TEST(dump_and_watchdog_show_a_stuck_handler_and_who_waits) {
    std::atomic<bool> is_stuck{false}, go{false};
    Graph graph;
    graph.source(Node(0).serves()).compute(Node(1).name("model"), [&](Firing&) {
        is_stuck = true;
        WAIT_UNTIL(go);
    });
    Carrier carrier(graph.sink(2).chain({0, 1, 2}, 1), named(2));
    CHECK_OK(carrier.start());
    CHECK(carrier.submit(0, Body(), weir::forever));
    std::thread waiter([&] { CHECK(carrier.submit(0, Body(), weir::forever)); });
    WAIT_UNTIL(is_stuck && carrier.stats().waiters == 1 && carrier.stats().busy_threads == 1);
    WAIT_UNTIL(carrier.stats().messages == 1);

    Channel<std::pair<std::string, std::string>> stalls;
    weir::WatchdogOptions options;
    options.threshold = weir::forever;
    options.handler_threshold = std::chrono::milliseconds(20);
    {
        const weir::Watchdog watchdog(options, [&](const weir_stall& stall) {
            stalls.put({stall.message, stall.dump});
        });
        const auto [message, dump] = stalls.take();
        CHECK_HAS(message, "carrier pipe: node 1 (model) has been running its handler for ");
        CHECK_HAS(dump, "carrier pipe: running run 1, rank 0 of 1, ");
        CHECK_HAS(dump, " for room at node 0 (1 waiting, capacity 1)");
        CHECK_HAS(dump, " for a slot on edge 0 -> 1 (buffer 1)");
        CHECK_HAS(dump, "node 2 has waited ");
        CHECK_HAS(dump, " for an item on edge 1 -> 2");
        test_sleep_ms(30);
    }
    CHECK_EQ(stalls.size(), 0);
    go = true;
    waiter.join();
    carrier.stop();
    CHECK_COMPLETE(carrier.wait());
    CHECK_HAS(weir::export_state(), "carrier pipe: idle after run 1");
}

TEST(watchdog_sees_a_stuck_call_after_brief_ones_and_a_deferred_firing) {
    for (const bool defers : {false, true}) {
        Channel<std::string> stalls;
        std::atomic<bool> is_stuck{false}, go{false};
        weir::DeferredFiring deferred;
        Graph graph;
        graph.compute(0, [&](Firing& firing) {
            if (firing.number() < 10000) return;
            if (defers) deferred = firing.defer();
            is_stuck = true;
            WAIT_UNTIL(go || defers);
        });
        Carrier carrier(graph, {1});
        CHECK_OK(carrier.start(10001));
        WAIT_UNTIL(is_stuck && carrier.stats().busy_threads == (defers ? 0 : 1));
        weir::WatchdogOptions options;
        options.threshold = std::chrono::milliseconds(20);
        const weir::Watchdog watchdog(options,
                                      [&](const weir_stall& it) { stalls.put(it.message); });
        CHECK_HAS(stalls.take(), defers ? "running a deferred firing" : "running its handler");
        CHECK_EQ(carrier.stats().deferred_firings, defers);
        go = true;
        if (defers) deferred.finish();
        CHECK_COMPLETE(carrier.wait());
    }
}

TEST(trace_has_an_arrow_from_each_send_to_its_handler) {
    Registry registry;
    registry.add_handler("player", [](Interceptor& self, Message& message) {
        if (message.micro_batch == 0) return;
        CHECK_OK(self.send({1 - self.id(), {}, WEIR_MESSAGE_RESET}));
        CHECK_OK(self.send({1 - self.id(), {}, WEIR_MESSAGE_DATA, message.micro_batch - 1}));
    });
    Graph graph;
    graph.add(Node(0).type("player").name("ping")).add(Node(1).type("player"));
    Carrier carrier(graph.source(2).sink(3).edge(2, 3, 1), named(0, &registry));
    const auto play = [&](std::int64_t sends) {
        CHECK_OK(carrier.start(3));
        CHECK_OK(carrier.post({0, {}, WEIR_MESSAGE_DATA, sends}, weir::no_wait));
        CHECK_COMPLETE(carrier.wait());
    };
    play(5000);
    auto trace = weir::Trace::start();
    play(600);
    const std::string json = trace->export_json();
    for (const char* track : {"node 0 (ping)", "node 1", "node 2", "node 3", "posts"}) {
        CHECK_EQ(count_of(json, std::string("\"name\":\"") + track + '"'), 1);
    }
    CHECK_EQ(count_of(json, R"("name":"handle")"), 1201);
    CHECK_EQ(count_of(json, R"("name":"fire")"), 6);
    CHECK_EQ(count_of(json, R"("ph":"f")"), 1201 + 3 + 3);
}

TEST(failed_and_stalled_runs_are_logged) {
    Channel<std::pair<weir::LogLevel, std::string>> lines;
    const weir::Logger logger({weir::LogLevel::warning}, [&](const weir::LogEntry& entry) {
        lines.put({entry.level, std::string(entry.message)});
    });
    Graph graph;
    graph.source(Node(0).firings(2), [](Firing&) {}).sink(1, [runs = 0](Firing& it) mutable {
        return it.number() == 0 && ++runs == 3 ? weir::failure("no disk") : Status::ok;
    });
    Carrier carrier(graph.edge(0, 1, 1), named(0));
    CHECK_COMPLETE(carrier.run(2));
    CHECK(!carrier.run(3) && !carrier.run(2));
    const auto stalled = lines.take(), failed = lines.take();
    CHECK(stalled.first == weir::LogLevel::warning && failed.first == weir::LogLevel::error);
    CHECK_HAS(stalled.second, "carrier pipe: run 2 has ended: the run can no longer move");
    CHECK_HAS(failed.second, "run 3 has ended: node 1 failed at micro-batch 0: no disk");
    CHECK_EQ(carrier.stats().stalled_runs, 1);
}
