// Processes that die or freeze, replies that are lost, and servers that stop in mid-call.
#include <unistd.h>

#include <csignal>
#include <deque>

#include "support.hpp"

namespace {

constexpr auto silence_limit = 2s;

GrpcServerOptions watchful(bool evicts) {
    GrpcServerOptions options;
    options.coordinator.members = {1, 2};
    options.monitor = {"", {1, 2}, RoundKind::receive, forever};
    options.silence_limit = silence_limit;
    options.evict_missing = evicts;
    return options;
}

/// Client 2 waits for a variable, which shows the server that it is there.
void wait_as_client_2(const std::string& port_file) {
    auto client = joined(address_in(port_file), 2);
    CHECK_SERVED(client.read("go", 0, forever));
}

void start_with_client_2(GrpcServer& server, const std::string& port_file) {
    server.start();
    server.save_port(port_file);
    WAIT_UNTIL(server.coordinator().stats().waiters == 1);
}

/// Serves until it is killed, and makes a second file once a client waits.
void serve_until_killed(const std::string& port_file) {
    GrpcServer server(watchful(false));
    start_with_client_2(server, port_file);
    server.save_port(port_file + ".waiting");
    pause();
}

void check_clients_outlive_server(int signal) {
    const TemporaryFolder folder;
    Child server([&] { serve_until_killed(folder / "port"); });
    auto patient = joined(address_in(folder / "port"), 2);
    auto hasty = joined(address_in(folder / "port"), 1);
    auto endless = in_background([&] { return patient.read("never", 0, forever); });
    WAIT_UNTIL(std::filesystem::exists(folder / "port.waiting"));

    server.signal(signal);
    const auto reply = hasty.read("never", 0, 100ms);
    CHECK(reply.status == weir::Status::timeout || reply.status == weir::Status::closed);
    CHECK_CONTAINS(reply.message.c_str(), "127.0.0.1:");
    CHECK_CONTAINS(describe(endless.get()).c_str(), "WEIR_CLOSED 127.0.0.1:");
}

/// A server, and a client whose replies can be lost. No heartbeat falls within a test.
struct Lossy {
    static GrpcServerOptions options() {
        GrpcServerOptions options;
        options.monitor = {"", {1}};
        options.silence_limit = 1h;
        return options;
    }

    /// Loses the reply to `call`, which is known to have reached the server once `has_effect`.
    weir::GrpcReply lose_reply(std::function<weir::GrpcReply()> call,
                               const std::function<bool()>& has_effect) {
        relay.lose_replies();
        auto reply = in_background(std::move(call));
        WAIT_UNTIL(has_effect());
        CHECK(reply.wait_for(20ms) == std::future_status::timeout);
        relay.cut();
        return reply.get();
    }

    std::atomic<int> count{0};
    GrpcServer server{options()};
    weir::Coordinator<GrpcCall>& rounds = server.coordinator();
    Relay relay{server.start()};
    GrpcClient client = joined(relay.address(), 1);
};

}  // namespace

TEST(a_killed_client_is_evicted_and_can_join_again) {
    const TemporaryFolder folder;
    Child victim([&] { wait_as_client_2(folder / "port"); });
    std::atomic<std::int64_t> named_at{0};
    auto options = watchful(true);
    options.on_missing = [&](MemberId id) {
        CHECK_EQ(id, 2U);
        CHECK_EQ(named_at.exchange(test_now_ns()), 0);
    };
    GrpcServer server(options);
    const auto before_its_first_word = test_now_ns();
    start_with_client_2(server, folder / "port");
    auto survivor = joined(address_in(folder / "port"), 1);

    victim.signal(SIGKILL);
    const auto round = survivor.arrive_and_wait(RoundKind::receive, forever);
    CHECK_SERVED(round);
    CHECK(round.membership_changed && round.member_count == 1);
    CHECK(std::chrono::nanoseconds(named_at - before_its_first_word) >= silence_limit);
    CHECK_EQ(server.coordinator().stats().waiters, 0U);

    auto reborn = joined(address_in(folder / "port"), 2);
    auto its_first =
        in_background([&] { return reborn.arrive_and_wait(RoundKind::receive, forever); });
    auto sent = in_background([&] { return survivor.arrive_and_wait(RoundKind::send, forever); });
    CHECK_EQ(server.monitor().wait_ready(forever).member_count, 1U);
    CHECK_OK(server.monitor().signal());
    CHECK_SERVED(sent.get());
    CHECK_EQ(survivor.arrive_and_wait(RoundKind::receive, forever).member_count, 2U);
    CHECK_EQ(its_first.get().number, 3U);
}

TEST(a_missing_client_that_is_not_evicted_can_be_replaced) {
    const TemporaryFolder folder;
    Child victim([&] { wait_as_client_2(folder / "port"); });
    GrpcServer server(watchful(false));
    start_with_client_2(server, folder / "port");
    victim.signal(SIGKILL);
    WAIT_UNTIL(server.missing() == Ids{2});
    CHECK_EQ(server.coordinator().stats().members, 2U);

    const auto successor = joined(address_in(folder / "port"), 2);
    CHECK_EQ(server.missing(), Ids{});
    CHECK_EQ(server.coordinator().take_departures(), 1U);
}

TEST(a_frozen_client_is_missing_until_it_thaws) {
    const TemporaryFolder folder;
    Child frozen([&] { wait_as_client_2(folder / "port"); });
    GrpcServer server(watchful(false));
    start_with_client_2(server, folder / "port");
    const auto idle = joined(address_in(folder / "port"), 1);

    frozen.signal(SIGSTOP);
    WAIT_UNTIL(server.missing() == Ids{2});
    frozen.signal(SIGCONT);
    WAIT_UNTIL(server.missing().empty());
    CHECK(server.publish("go", ""));
    CHECK(frozen.succeeds());
}

TEST(a_frozen_client_learns_of_its_eviction_and_joins_again) {
    const TemporaryFolder folder;
    Child frozen([&] {
        auto client = joined(address_in(folder / "port"), 2);
        CHECK_STATUS(client.read("never", 0, forever).status, WEIR_REMOVED);
        CHECK_SERVED(client.join(forever));
        CHECK_SERVED(client.read("go", 0, forever));
    });
    GrpcServer server(watchful(true));
    start_with_client_2(server, folder / "port");
    frozen.signal(SIGSTOP);
    WAIT_UNTIL(server.coordinator().stats().members == 1);
    CHECK(server.publish("go", ""));
    frozen.signal(SIGCONT);
    CHECK(frozen.succeeds());
}

TEST(a_killed_server_ends_every_call) {
    check_clients_outlive_server(SIGKILL);
}

TEST(a_frozen_server_ends_every_call) {
    check_clients_outlive_server(SIGSTOP);
}

TEST(leaving_ends_a_wait_on_a_server_that_is_gone) {
    const TemporaryFolder folder;
    Child server([&] { serve_until_killed(folder / "port"); });
    auto client = joined(address_in(folder / "port"), 2);
    auto endless = in_background([&] { return client.read("never", 0, forever); });
    WAIT_UNTIL(std::filesystem::exists(folder / "port.waiting"));
    server.signal(SIGKILL);
    CHECK_STATUS(client.leave(weir::no_wait).status, WEIR_TIMEOUT);
    CHECK(!endless.get());
}

TEST(a_server_that_was_frozen_evicts_nobody_for_it) {
    const TemporaryFolder folder;
    Child server([&] {
        GrpcServer own(watchful(true));
        own.start();
        CHECK(own.publish("value", ""));
        own.save_port(folder / "port");
        pause();
    });
    auto client = joined(address_in(folder / "port"), 2);
    server.signal(SIGSTOP);
    CHECK_STATUS(client.read("value", 0, forever).status, WEIR_CLOSED);
    server.signal(SIGCONT);
    auto reply = client.retry(forever);
    // Calls are given up until a heartbeat has got through.
    while (reply.status == weir::Status::closed) {
        reply = client.retry(forever);
    }
    CHECK_SERVED(reply);
}

TEST(a_call_whose_reply_is_lost_runs_once) {
    Lossy it;
    register_counter(it.server, "add", false, it.count);
    const auto add = [&] { return it.client.dispatch("add", this_round, "", forever); };
    CHECK_EQ(it.lose_reply(add, [&] { return it.count == 1; }).body, "1");
    CHECK_EQ(it.client.retry(forever).body, "1");
    CHECK_EQ(add().body, "2");
}

TEST(a_retry_waits_for_the_handler_that_is_still_running) {
    Lossy it;
    std::promise<void> release;
    it.rounds.add_phase("slow", {false},
                        [&, released = release.get_future().share()](MemberId, GrpcCall& call) {
                            call.reply = std::to_string(++it.count);
                            released.wait();
                        });
    CHECK_STATUS(it.client.dispatch("slow", this_round, "", 50ms).status, WEIR_TIMEOUT);
    for (int tries = 0; tries < 3 || it.count == 0; ++tries) {
        CHECK_STATUS(it.client.retry(50ms).status, WEIR_TIMEOUT);
    }
    auto reply = in_background([&] { return it.client.retry(forever); });
    release.set_value();
    CHECK_EQ(reply.get().body, "1");
    CHECK_EQ(it.count.load(), 1);
}

TEST(an_arrival_whose_reply_is_lost_does_not_count_in_the_next_round) {
    Lossy it;
    it.rounds.add_phase("step");
    CHECK_OK(it.rounds.open("step"));
    const auto reply = it.lose_reply(
        [&] { return it.client.arrive("step", this_round, forever); },
        [&] {
            return it.rounds.wait(weir::Until::arrived, "step", forever) && it.rounds.next_round();
        });
    CHECK_EQ(reply.number, 1U);
    CHECK_EQ(it.rounds.stats().arrived, 0U);

    const auto verdict =
        it.lose_reply([&] { return it.client.arrive_and_wait(RoundKind::receive, forever); },
                      [&] { return it.server.monitor().stats().round == 2; });
    CHECK_EQ(verdict.number, 1U);
    CHECK_EQ(it.server.monitor().stats().arrived, 0U);
}

TEST(a_read_whose_reply_is_lost_outlasts_the_variable) {
    Lossy it;
    CHECK(it.server.publish("weights", "value"));
    const auto reply =
        it.lose_reply([&] { return it.client.read("weights", 0, forever); },
                      [&] {
                          return it.rounds.wait(weir::Until::read, "weights", forever) &&
                                 it.rounds.withdraw("weights") == weir::Status::ok;
                      });
    CHECK_EQ(reply.body, "value");
}

TEST(leaving_and_joining_survive_lost_replies) {
    Lossy it;
    CHECK_SERVED(it.lose_reply([&] { return it.client.leave(forever); },
                               [&] { return it.rounds.stats().members == 0; }));
    CHECK_SERVED(it.lose_reply([&] { return it.client.join(forever); },
                               [&] { return it.rounds.stats().members == 1; }));
    CHECK_EQ(it.rounds.take_departures(), 1U);
}

TEST(a_connection_that_breaks_between_calls_costs_no_call) {
    Lossy it;
    register_counter(it.server, "add", false, it.count);
    for (int sum = 1; sum <= 3; ++sum) {
        CHECK_EQ(it.client.dispatch("add", this_round, "", forever).body, std::to_string(sum));
        it.relay.cut();
    }
}

TEST(calls_count_once_while_connections_keep_breaking) {
    Lossy it;
    register_counter(it.server, "add", false, it.count);
    std::atomic<bool> is_done{false};
    std::thread caller([&] {
        for (int sum = 1; !is_done; ++sum) {
            CHECK_EQ(it.client.dispatch("add", this_round, "", forever).body, std::to_string(sum));
        }
    });
    for (int cuts = 0; cuts < 30; ++cuts) {
        const int before = it.count;
        WAIT_UNTIL(it.count > before + 1);
        it.relay.cut();
    }
    is_done = true;
    caller.join();
}

TEST(closing_ends_every_sort_of_wait) {
    std::atomic<int> count{0};
    std::optional<GrpcServer> server(watchful(false));
    register_counter(*server, "gated", true, count);
    const auto address = loopback(server->start());
    std::deque<GrpcClient> clients;
    for (MemberId id = 1; id <= 4; ++id) {
        clients.push_back(joined(address, id));
    }
    std::future<weir::GrpcReply> replies[] = {
        in_background([&] { return clients[0].dispatch("gated", this_round, "", forever); }),
        in_background([&] { return clients[1].arrive("gated", this_round, forever); }),
        in_background([&] { return clients[2].read("never", 0, forever); }),
        in_background([&] { return clients[3].arrive_and_wait(RoundKind::receive, forever); })};
    WAIT_UNTIL(server->coordinator().stats().waiters == 3);
    WAIT_UNTIL(server->monitor().stats().waiters == 1);
    server->close();
    for (auto& reply : replies) {
        CHECK_STATUS(reply.get().status, WEIR_CLOSED);
    }
    CHECK_STATUS(clients[0].dispatch("gated", this_round, "", forever).status, WEIR_CLOSED);
    CHECK_STATUS(GrpcClient(address, 5).join(forever).status, WEIR_CLOSED);
    CHECK_EQ(count.load(), 0);
}

TEST(a_server_can_be_destroyed_amid_calls_timeouts_and_evictions) {
    const auto alive = std::make_shared<std::atomic<int>>(0);
    std::optional<GrpcServer> server(watchful(true));
    server->coordinator().add_phase("work", {true, 1}, [alive](MemberId, GrpcCall&) { ++*alive; });
    const auto address = loopback(server->start());
    std::atomic<bool> is_done{false};
    std::vector<std::thread> clients;
    for (MemberId id = 0; id < 6; ++id) {
        clients.emplace_back([&, id] {
            GrpcClient client(address, id);
            for (int turn = 0; !is_done; ++turn) {
                // Some end in mid-call, and some succeed however slow the machine is.
                const auto timeout = 1ms * (1 << turn % 10);
                const auto status = turn % 10 == 1 ? client.read("never", 0, timeout).status
                                                   : client.dispatch("work", 0, "", timeout).status;
                if (status == weir::Status::removed || status == weir::Status::invalid_state) {
                    (void)client.join(200ms);
                }
            }
        });
    }
    for (int turn = 0, evictions = 0; evictions < 30; ++turn) {
        CHECK_OK(turn % 2 == 0 ? server->coordinator().open("work")
                               : server->coordinator().close_phase());
        if (*alive > 8 * evictions) server->evict(++evictions % 6);
        CHECK(server->coordinator().next_round());  // Lets in those who have joined again.
        test_sleep_ms(1);
    }
    server.reset();
    WAIT_UNTIL(alive.use_count() == 1);
    is_done = true;
    for (auto& client : clients) {
        client.join();
    }
}
