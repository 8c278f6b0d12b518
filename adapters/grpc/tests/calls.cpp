// What each call does when nothing goes wrong with the processes or the network.
#include <sys/resource.h>

#include <deque>

#include "support.hpp"

namespace {

std::ptrdiff_t thread_count() {
    using Folder = std::filesystem::directory_iterator;
    return std::distance(Folder("/proc/self/task"), Folder());
}

GrpcServerOptions with_monitor(weir::MonitorOptions monitor) {
    GrpcServerOptions options;
    options.monitor = std::move(monitor);
    return options;
}

}  // namespace

TEST(a_gated_call_waits_for_its_phase_and_knows_its_client) {
    GrpcServer server;
    auto& rounds = server.coordinator();
    rounds.add_phase("send", {}, [](MemberId id, GrpcCall& call) {
        call.reply = std::to_string(id) + call.request;
    });
    auto client = joined(loopback(server.start()), 7);

    const std::string binary("\0\xff", 2);
    auto reply = in_background([&] { return client.dispatch("send", 1, binary, forever); });
    WAIT_UNTIL(rounds.stats().waiters == 1);
    CHECK_STATUS(client.arrive("send", 1, 1ms).status, WEIR_FULL);
    CHECK_OK(rounds.open("send"));
    CHECK_EQ(reply.get().body, "7" + binary);

    CHECK_EQ(rounds.wait(weir::Until::arrived, "send", weir::no_wait).missing, Ids{7});
    CHECK_EQ(client.arrive("send", this_round, forever).number, 1U);
    CHECK_OK(rounds.wait(weir::Until::arrived, "send", weir::no_wait).status);
    CHECK_STATUS(client.arrive("send", this_round, forever).status, WEIR_INVALID_STATE);
    CHECK_CONTAINS(client.dispatch("other", 1, "", forever).message.c_str(), "\"other\"");
    CHECK_STATUS(client.arrive_and_wait(RoundKind::send, forever).status, WEIR_INVALID_STATE);
}

TEST(a_call_that_timed_out_does_not_run_later) {
    GrpcServer server;
    std::atomic<int> count{0};
    register_counter(server, "gated", true, count);
    server.coordinator().add_phase("other");
    auto client = joined(loopback(server.start()), 0);

    const auto start = test_now_ns();
    CHECK_STATUS(client.dispatch("gated", this_round, "", 200ms).status, WEIR_TIMEOUT);
    CHECK(test_now_ns() - start >= WEIR_MS(180));
    CHECK_OK(server.coordinator().open("other"));
    CHECK_SERVED(client.arrive("other", this_round, forever));
    CHECK_OK(server.coordinator().open("gated"));
    CHECK_EQ(count.load(), 0);
}

TEST(a_handler_that_throws_fails_only_its_call) {
    GrpcServer server;
    server.coordinator().add_phase("parse", {false}, [](MemberId, GrpcCall& call) {
        call.reply = "not a number";
        call.reply = std::to_string(std::stoi(call.request));
    });
    auto client = joined(loopback(server.start()), 0);
    const auto reply = client.dispatch("parse", this_round, "x", forever);
    CHECK_STATUS(reply.status, WEIR_HOST_ERROR);
    CHECK_EQ(reply.body, "not a number");
    CHECK_EQ(client.dispatch("parse", this_round, "012", forever).body, "12");
}

TEST(busy_handlers_hold_up_no_other_call) {
    constexpr int busy = 24;  // More than gRPC has threads for callbacks.
    GrpcServerOptions options;
    options.handler_thread_count = busy;
    GrpcServer server(options);
    std::atomic<int> running{0};
    std::promise<void> release;
    server.coordinator().add_phase(
        "slow", {false}, [&, released = release.get_future().share()](MemberId, GrpcCall&) {
            ++running;
            released.wait();
        });
    const auto address = loopback(server.start());
    std::vector<std::future<weir::GrpcReply>> replies;
    for (int id = 0; id < busy; ++id) {
        replies.push_back(in_background(
            [&, id] { return joined(address, id).dispatch("slow", this_round, "", forever); }));
    }
    WAIT_UNTIL(running == busy);
    CHECK_SERVED(joined(address, busy).leave(forever));
    release.set_value();
    for (auto& reply : replies) {
        CHECK_SERVED(reply.get());
    }
}

TEST(a_variable_is_waited_for_read_and_marked) {
    GrpcServer server;
    auto& rounds = server.coordinator();
    auto client = joined(loopback(server.start()), 3);
    auto reading = in_background([&] { return client.read("weights", 0, forever); });
    WAIT_UNTIL(rounds.stats().waiters == 1);
    const auto version = *server.publish("weights", "first");
    const auto reply = reading.get();
    CHECK_EQ(reply.body, "first");
    CHECK_EQ(reply.version, version);
    CHECK_OK(rounds.wait(weir::Until::read, "weights", weir::no_wait).status);

    CHECK_STATUS(client.read("weights", version, 50ms).status, WEIR_TIMEOUT);
    CHECK_OK(rounds.withdraw("weights"));
    CHECK(server.publish("weights", "second"));
    CHECK_EQ(client.retry(forever).body, "second");

    CHECK(rounds.publish("object", std::make_shared<int>(1)));
    CHECK_STATUS(client.read("object", 0, forever).status, WEIR_INVALID_STATE);
}

TEST(monitor_rounds_alternate_and_wait_for_the_update) {
    GrpcServer server(with_monitor({"", {1, 2}}));
    const auto address = loopback(server.start());
    std::atomic<int> updates{0};
    const auto work = [&](MemberId id) {
        auto client = joined(address, id);
        for (int step = 1; step <= 50; ++step) {
            CHECK_EQ(client.arrive_and_wait(RoundKind::receive, forever).number, 2 * step - 1);
            CHECK_SERVED(client.arrive_and_wait(RoundKind::send, forever));
            CHECK_EQ(updates.load(), step);
        }
    };
    std::thread first(work, 1);
    std::thread second(work, 2);
    while (updates < 50) {
        CHECK_EQ(server.monitor().wait_ready(forever).member_count, 2U);
        ++updates;
        CHECK_OK(server.monitor().signal());
    }
    first.join();
    second.join();
    CHECK_EQ(server.monitor().stats().members, 0U);
}

TEST(a_late_worker_hears_the_same_verdict) {
    GrpcServer server(with_monitor({"", {1, 2}, RoundKind::receive, 50ms}));
    const auto address = loopback(server.start());
    auto early = joined(address, 1);
    auto late = joined(address, 2);
    for (auto* client : {&early, &late}) {
        const auto verdict = client->arrive_and_wait(RoundKind::receive, forever);
        CHECK_STATUS(verdict.status, WEIR_MEMBERS_MISSING);
        CHECK_EQ(verdict.missing, Ids{2});
    }
    CHECK_EQ(late.arrive_and_wait(RoundKind::receive, forever).number, 2U);
}

TEST(a_monitor_arrival_stands_after_its_wait_times_out) {
    GrpcServer server(with_monitor({"", {1, 2}, RoundKind::receive, forever}));
    const auto address = loopback(server.start());
    auto first = joined(address, 1);
    while (server.monitor().stats().arrived == 0) {
        CHECK_STATUS(first.arrive_and_wait(RoundKind::receive, 100ms).status, WEIR_TIMEOUT);
    }
    auto second = joined(address, 2);
    CHECK_SERVED(second.arrive_and_wait(RoundKind::receive, forever));
    const auto again = first.arrive_and_wait(RoundKind::receive, forever);
    CHECK_SERVED(again);
    CHECK_EQ(again.number, 1U);
}

TEST(leaving_or_eviction_ends_a_wait_and_frees_the_id) {
    GrpcServerOptions options;
    options.coordinator.members = {9};
    GrpcServer server(options);
    const auto address = loopback(server.start());
    GrpcClient client(address, 1);
    CHECK_STATUS(client.read("never", 0, forever).status, WEIR_INVALID_STATE);
    for (const bool is_evicted : {true, false, true}) {
        CHECK_SERVED(client.join(forever));
        CHECK_STATUS(GrpcClient(address, 1).join(forever).status, WEIR_ALREADY_EXISTS);
        auto reading = in_background([&] { return client.read("never", 0, forever); });
        WAIT_UNTIL(server.coordinator().stats().waiters == 1);
        CHECK_OK(is_evicted ? server.evict(1) : client.leave(forever).status);
        CHECK_STATUS(reading.get().status, WEIR_REMOVED);
        CHECK_EQ(server.coordinator().take_departures(), 1U);
    }
    CHECK_STATUS(server.evict(1), WEIR_NOT_FOUND);
    CHECK_OK(server.evict(9));
    CHECK_EQ(server.coordinator().stats().members, 0U);
}

TEST(limits_are_refused_by_name) {
    GrpcServerOptions options;
    options.max_clients = 1;
    options.max_message_bytes = 2048;
    GrpcServer server(options);
    server.coordinator().add_phase("double", {false}, [](MemberId, GrpcCall& call) {
        call.reply = call.request + call.request;
    });
    const auto address = loopback(server.start());
    auto client = joined(address, 0);
    const auto send = [&](std::size_t size) {
        return client.dispatch("double", this_round, std::string(size, 'x'), forever);
    };
    for (const std::size_t size : {1025, 2049, 1 << 20}) {
        const auto reply = send(size);
        CHECK_STATUS(reply.status, WEIR_TOO_LARGE);
        CHECK_CONTAINS(reply.message.c_str(), "2048");
    }
    CHECK_EQ(send(1024).body.size(), 2048U);
    CHECK_STATUS(server.publish("large", std::string(2049, 'x')).status(), WEIR_TOO_LARGE);

    GrpcClient second(address, 1);
    CHECK_EQ(describe(second.join(forever)), "WEIR_FULL the server is full: max_clients is 1");
    CHECK_SERVED(client.leave(forever));
    CHECK_SERVED(second.join(forever));
}

TEST(a_thousand_waiting_clients_hold_no_threads) {
    constexpr int count = 1000;
    rlimit files{};
    CHECK_EQ(getrlimit(RLIMIT_NOFILE, &files), 0);
    files.rlim_cur = files.rlim_max;
    CHECK_EQ(setrlimit(RLIMIT_NOFILE, &files), 0);

    const TemporaryFolder folder;
    Child clients([&] {
        const auto address = address_in(folder / "port");
        std::deque<GrpcClient> all;
        std::vector<std::future<weir::GrpcReply>> replies;
        for (int id = 0; id < count; ++id) {
            replies.push_back(in_background([&client = all.emplace_back(address, id)] {
                CHECK_SERVED(client.join(forever));
                CHECK_SERVED(client.dispatch("step", 1, "", forever));
                return client.arrive("step", 1, forever);
            }));
        }
        for (auto& reply : replies) {
            CHECK_SERVED(reply.get());
        }
        _Exit(0);  // Without leaving, which would withdraw the arrivals.
    });

    GrpcServerOptions options;
    options.silence_limit = 1h;
    options.coordinator.members = weir::Members::first(count);
    GrpcServer server(options);
    std::atomic<int> handled{0};
    register_counter(server, "step", true, handled);
    server.start();
    const auto threads_at_rest = thread_count();
    server.save_port(folder / "port");

    WAIT_UNTIL(server.coordinator().stats().waiters == count);
    // gRPC adds helpers as it likes, up to twice the cores in each of two pools.
    CHECK(thread_count() <= threads_at_rest + 8 + 4 * std::thread::hardware_concurrency());
    CHECK_OK(server.coordinator().open("step"));
    CHECK_EQ(server.coordinator().wait(weir::Until::arrived, "step", forever).member_count, count);
    CHECK_EQ(handled.load(), count);
    CHECK(clients.succeeds());
}
