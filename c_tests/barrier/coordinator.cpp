#include <memory>
#include <optional>
#include <stdexcept>
#include <string>

#include <weir/coordinator.hpp>

#include "support.hpp"

namespace {

using Coordinator = weir::Coordinator<long>;

// Clients A, B and C. "send" adds a request to a sum, and "get" reads the sum.
struct Server : Coordinator {
    Server() : Coordinator({A, B, C}) {
        add_phase("send", {true, 1}, [this](MemberId, long& add) { sum += add; });
        add_phase("get", {}, [this](MemberId, long& value) { value = sum; });
    }

    void until_waiting(unsigned count) const { WAIT_UNTIL(stats().waiters == count); }

    void arrive_all(const std::string& phase, const Ids& clients) {
        for (const MemberId client : clients) {
            CHECK(arrive(phase, client, no_wait));
        }
    }

    Ids missing(const std::string& phase) {
        const Round round = wait(Until::arrived, phase, no_wait);
        CHECK_EQ(round.status, Status::timeout);
        return round.missing;
    }

    long sum = 0;
};

template <class Call>
Status thrown_by(Call call) {
    try {
        call();
        return Status::ok;
    } catch (const weir::Error& error) {
        return error.status();
    }
}

}  // namespace

TEST(brief_phase_is_not_missed) {
    Server server;
    long request = 5;
    Told told;
    Blocked waits([&] { return server.wait(Until::open, "send", forever); });
    Blocked arrives([&] { return server.arrive("send", B, forever); });
    Blocked sends([&] { return server.dispatch("send", B, request, forever); });
    CHECK(server.wait_async(Until::open, "send", forever, told.callback()));
    server.until_waiting(4);
    CHECK_OK(server.open("send"));
    CHECK_OK(server.open("get"));
    CHECK(waits.result() && arrives.result() && sends.result() && told.result());
    CHECK(server.sum == 5 && server.missing("send") == (Ids{A, C}));
    CHECK_EQ(server.wait(Until::open, "send", 1ms).status, Status::timeout);
}

TEST(handler_limit_holds) {
    Coordinator server({A});
    std::atomic<int> running{0}, handled{0};
    server.add_phase("work", {false, 2}, [&](MemberId client, long&) {
        CHECK(++running <= 2 && client == no_member);
        // The first two stay until both slots are taken and all the other callers wait.
        if (handled++ < 2) WAIT_UNTIL(handled > 2 || server.stats().waiters == 14);
        --running;
    });
    on_threads(16, [&](unsigned) {
        for (long request = 0; request < 200; ++request) {
            CHECK(server.dispatch("work", no_member, request, forever));
        }
    });
    CHECK_EQ(handled.load(), 16 * 200);
}

TEST(opener_can_wait_for_the_last_phases_handlers) {
    Coordinator server({A, B});
    std::atomic<bool> may_end{false};
    Ids order;
    server.add_phase("send", {true, 1}, [&](MemberId client, long&) {
        WAIT_UNTIL(may_end);
        order.push_back(client);
    });
    CHECK_OK(server.open("send"));
    long request = 0;
    Blocked a([&] { return server.dispatch("send", A, request, forever); });
    WAIT_UNTIL(!server.wait(Until::idle, "send", no_wait));
    Told b, again, idle;
    CHECK(server.dispatch_async("send", B, request, forever, b.callback()));
    CHECK(server.dispatch_async("send", A, request, forever, again.callback()));
    CHECK_EQ(server.dispatch("send", B, request, 1ms).status, Status::timeout);
    CHECK_OK(server.close_phase());
    CHECK(server.wait_async(Until::idle, "send", forever, idle.callback()) && idle.is_pending());
    may_end = true;
    CHECK(server.wait(Until::idle, "send", forever));
    CHECK_EQ(order, (Ids{A, B, A}));
    CHECK(a.result() && b.result() && again.result() && idle.result());
}

// Each handler returns only once the next request waits for its slot, so the stream never pauses.
TEST(steady_stream_of_requests_holds_no_call_up) {
    for (const bool by_opening : {true, false}) {
        Coordinator server({A});
        std::atomic<bool> has_returned{false};
        std::atomic<int> sent{0}, started{0}, done{0};
        long request = 0;
        server.add_phase("send", {by_opening, 1}, [&](MemberId, long&) {
            const int number = ++started;
            WAIT_UNTIL(sent > number || has_returned);
        });
        const auto send = [&] {
            CHECK(server.dispatch_async("send", A, request, forever,
                                        [&](const Round& round) { done += round ? 1 : 0; }));
            ++sent;
        };
        std::thread stream([&] {
            for (;;) {
                WAIT_UNTIL((started > 0 && started == sent) || has_returned);
                if (has_returned) return;
                send();
            }
        });
        if (by_opening) {
            send();
            CHECK_OK(server.open("send"));
        } else {
            ++sent;
            CHECK(server.dispatch("send", A, request, forever) && ++done > 0);
        }
        has_returned = true;
        stream.join();
        WAIT_UNTIL(done == sent);
        CHECK_EQ(started.load(), sent.load());
    }
}

TEST(failed_handler_gives_its_slot_back) {
    Coordinator server({A});
    server.add_phase("work", {false, 1}, [](MemberId, long& request) {
        if (request < 0) throw std::runtime_error("negative");
    });
    long bad = -1, good = 1;
    CHECK_EQ(server.dispatch("work", A, bad, forever).status, Status::host_error);
    CHECK_ERROR_HAS("\"work\" failed: negative");
    CHECK(server.dispatch("work", A, good, no_wait));
}

TEST(unknown_names_and_clients_harm_no_round) {
    Server server;
    long request = 1;
    CHECK_OK(server.open("send"));
    server.arrive_all("send", {A});
    CHECK_EQ(thrown_by([&] { server.add_phase("send"); }), Status::already_exists);
    CHECK_EQ(thrown_by([&] { server.open("sned"); }), Status::not_found);
    CHECK_ERROR_HAS("\"sned\"");
    CHECK_EQ(server.dispatch("sned", A, request, forever).status, Status::not_found);
    CHECK_EQ(server.wait(Until::arrived, "sned", forever).status, Status::not_found);
    CHECK_EQ(server.dispatch("send", 99, request, forever).status, Status::not_found);
    CHECK_EQ(server.arrive("send", 99, forever).status, Status::not_found);
    CHECK_ERROR_HAS("99");
    CHECK_EQ(server.arrive("send", A, forever).status, Status::invalid_state);
    server.add_phase("bare");
    CHECK_EQ(server.dispatch("bare", A, request, forever).status, Status::invalid_state);
    CHECK(server.sum == 0 && server.missing("send") == (Ids{B, C}));
    CHECK(server.wait(Until::open, "send", no_wait));
}

TEST(leave_flag_survives_reset) {
    Server server;
    CHECK_OK(server.open("get"));
    server.arrive_all("get", {A, C});
    CHECK_OK(server.leave(C));
    CHECK_STATUS(server.leave(C), Status::not_found);
    CHECK_EQ(server.missing("get"), Ids{B});
    CHECK_EQ(*server.next_round(), 2);
    CHECK_EQ(server.take_departures(), 1);
    CHECK_EQ(server.take_departures(), 0);
    server.arrive_all("get", {A, B});
    CHECK(server.wait(Until::arrived, "get", no_wait).membership_changed);
    CHECK(server.next_round());
    server.arrive_all("get", {A, B});
    CHECK(!server.wait(Until::arrived, "get", no_wait).membership_changed);
}

TEST(servers_wait_ends_when_clients_leave) {
    Server server;
    CHECK_OK(server.open("send"));
    server.arrive_all("send", {A, B});
    Told complete, deserted, evicted;
    CHECK(server.wait_async(Until::arrived, "send", forever, complete.callback()));
    CHECK(server.wait_async(Until::arrived, "get", forever, deserted.callback()));
    CHECK(server.arrive_async("get", A, forever, evicted.callback()));
    CHECK_OK(server.leave(C));
    CHECK(complete.result() && deserted.is_pending());
    CHECK(server.leave(A) == Status::ok && server.leave(B) == Status::ok);
    CHECK_EQ(evicted.result().status, Status::removed);
    CHECK_EQ(deserted.result().status, Status::no_members);
}

TEST(retried_arrival_in_a_phase_counts_once) {
    Server server;
    CHECK_OK(server.open("send"));
    CHECK(server.arrive("send", {A, 1}, no_wait) && server.arrive("send", {A, 1}, no_wait));
    CHECK_OK(server.open("get"));
    CHECK(server.arrive("send", {A, 1}, no_wait) && server.arrive("get", {A, 1}, no_wait));
    Told too_late, next_round;
    CHECK(server.arrive_async("send", {B, 1}, forever, too_late.callback()));
    CHECK(server.arrive_async("get", {C, 2}, forever, next_round.callback()));
    CHECK_EQ(server.arrive("get", {B, 3}, forever).status, Status::invalid_state);
    CHECK(next_round.is_pending() && server.next_round());
    CHECK(too_late.result().status == Status::expired && next_round.result().number == 2);
    CHECK_EQ(server.arrive("get", {A, 1}, no_wait).number, 1);
    CHECK_EQ(server.missing("get"), (Ids{A, B}));
    long request = 0;
    CHECK_EQ(server.dispatch("get", {A, 1}, request, forever).status, Status::expired);
}

TEST(evicted_client_rejoins_in_the_next_round) {
    Server server;
    CHECK_OK(server.open("send"));
    server.arrive_all("send", {A, B});
    CHECK_EQ(server.wait(Until::arrived, "send", 1ms).missing, Ids{C});
    CHECK_OK(server.leave(C));
    CHECK_EQ(*server.join(C), 2);
    long request = 7;
    Told sent;
    CHECK(server.dispatch_async("send", C, request, forever, sent.callback()));
    CHECK(server.wait(Until::arrived, "send", no_wait) && server.sum == 0);
    CHECK(server.next_round());
    CHECK(sent.result().number == 2 && server.sum == 7);
    CHECK_EQ(server.missing("send"), (Ids{A, B, C}));
}

TEST(client_does_not_join_a_round_whose_phase_has_closed) {
    Server server;
    Told enough;
    CHECK(server.wait_members_async(5, forever, enough.callback()));
    CHECK_OK(server.open("send"));
    CHECK_EQ(*server.join(D), 1);
    CHECK(enough.is_pending() && server.wait_members(4, no_wait));
    CHECK_OK(server.open("get"));
    CHECK_EQ(*server.join(50), 2);
    CHECK(enough.result() && server.stats().members == 4 && server.stats().joiners == 1);
}

TEST(cancelled_request_never_reaches_its_handler) {
    Server server;
    long request = 1;
    Told cancelled, timed_out;
    CHECK_OK(server.cancel(*server.dispatch_async("send", A, request, 1h, cancelled.callback())));
    CHECK(server.arrive_async("send", A, 1ms, timed_out.callback()));
    CHECK_EQ(cancelled.result().status, Status::cancelled);
    CHECK_EQ(timed_out.result().status, Status::timeout);
    CHECK_OK(server.open("send"));
    CHECK(server.sum == 0 && server.stats().arrived == 0);
}

TEST(variable_read_before_published) {
    Server server;
    std::uint64_t last_version = 0;
    for (const int value : {41, 42}) {
        std::vector<std::thread> readers;
        for (const MemberId client : {A, B, C}) {
            readers.emplace_back([&, client, last_version] {
                const auto found = server.wait_variable("weights", last_version, forever);
                CHECK(found->as<int>() == value && found->size == sizeof(int));
                CHECK_STR_EQ(found->phase, "get");
                CHECK_OK(server.mark_read("weights", client, found->version));
            });
        }
        server.until_waiting(3);
        auto weights = std::make_shared<int>(value);
        last_version = *server.publish("weights", weights, "get");
        CHECK(server.wait(Until::read, "weights", forever));
        CHECK_EQ(server.publish("weights", weights).status(), Status::already_exists);
        CHECK_OK(server.withdraw("weights"));
        for (auto& reader : readers) {
            reader.join();
        }
        CHECK_EQ(weights.use_count(), 1);
    }
}

TEST(absent_variable_is_an_error_and_creates_nothing) {
    Server server;
    CHECK_STATUS(server.mark_read("bias", A), Status::not_found);
    CHECK_ERROR_HAS("\"bias\"");
    CHECK_EQ(server.wait(Until::read, "bias", forever).status, Status::not_found);
    CHECK_STATUS(server.withdraw("bias"), Status::not_found);
    CHECK_EQ(server.publish("bias", std::make_shared<int>(), "sned").status(), Status::not_found);
    CHECK_EQ(server.wait_variable("bias", 0, 1ms).status(), Status::timeout);
    CHECK_EQ(server.variable("bias").status(), Status::not_found);
    CHECK(server.publish("bias", std::make_shared<int>()) &&
          server.variable("bias")->phase == nullptr);
    CHECK_EQ(server.wait(Until::read, "bias", no_wait).missing, (Ids{A, B, C}));
}

TEST(readers_are_a_set_for_each_version) {
    Server server;
    const auto old = *server.publish("bias", std::make_shared<int>());
    CHECK(server.publish("scale", std::make_shared<int>()));
    CHECK_OK(server.mark_read("bias", A));
    CHECK_STATUS(server.mark_read("bias", A), Status::invalid_state);
    CHECK_OK(server.mark_read("bias", A, old));
    CHECK_EQ(server.wait_variable("bias", old, no_wait).status(), Status::timeout);
    Told withdrawn, read;
    CHECK(server.wait_async(Until::read, "bias", forever, withdrawn.callback()));
    CHECK_OK(server.withdraw_all());
    CHECK(withdrawn.result().status == Status::removed && !server.variable("scale"));
    CHECK(server.publish("bias", std::make_shared<int>()));
    CHECK(server.wait_async(Until::read, "bias", forever, read.callback()));
    CHECK(server.mark_read("bias", A, old) == Status::ok &&
          server.mark_read("bias", B) == Status::ok);
    CHECK_OK(server.leave(C));
    CHECK(read.is_pending() && server.leave(A) == Status::ok && read.result());
}

TEST(value_outlives_the_callback_that_reads_it) {
    Server server;
    auto value = std::make_shared<int>(3);
    const std::weak_ptr<int> watched = value;
    CHECK(server.publish("bias", std::move(value)));
    CHECK(server.wait_variable_async("bias", 0, forever, [&](weir::Result<weir::Variable> found) {
        CHECK_OK(server.withdraw("bias"));
        CHECK(!watched.expired() && found->as<int>() == 3);
    }));
    CHECK(watched.expired());
}

TEST(shutdown_ends_every_coordinator_wait) {
    std::optional<Server> server(std::in_place);
    long request = 0;
    CHECK(server->publish("bias", std::make_shared<int>()));
    Blocked waits[] = {
        Blocked([&] { return server->wait(Until::open, "get", forever); }),
        Blocked([&] { return server->arrive("get", A, forever); }),
        Blocked([&] { return server->wait(Until::arrived, "get", forever); }),
        Blocked([&] { return server->dispatch("get", A, request, forever); }),
        Blocked([&] { return server->wait(Until::read, "bias", forever); }),
        Blocked([&] { return server->wait_members(4, forever); }),
        Blocked([&] { return Round{server->wait_variable("w", 0, forever).status()}; }),
    };
    Told told;
    CHECK(server->dispatch_async("send", A, request, 1h, told.callback()));
    server->until_waiting(8);
    server->close();
    CHECK_STATUS(server->open("get"), Status::closed);
    CHECK_EQ(server->wait(Until::idle, "get", forever).status, Status::closed);
    server.reset();
    for (auto& wait : waits) {
        CHECK_EQ(wait.result().status, Status::closed);
    }
    CHECK_EQ(told.result().status, Status::closed);
}

TEST(handler_may_destroy_the_coordinator) {
    std::optional<Coordinator> server(std::in_place, weir::Members{A});
    const auto context = std::make_shared<int>(8);
    server->add_phase("quit", {false}, [&, context](MemberId, long& request) {
        server.reset();
        request = *context;
    });
    long request = 0;
    CHECK(server->dispatch("quit", A, request, forever));
    CHECK(request == 8 && context.use_count() == 1);
}

TEST(sync_loop_matches_serial_sum) {
    constexpr long rounds = 1000, leaves_at = 500;
    // Each share depends on the last sum, so one stale read would change the result.
    const auto share = [](long sum, MemberId client) { return sum % 1009 + long(client); };
    std::vector<long> serial{0};
    for (long round = 1; round <= rounds; ++round) {
        const long sum = serial.back();
        serial.push_back(sum + share(sum, A) + share(sum, B) + share(sum, C) +
                         (round < leaves_at ? share(sum, D) : 0));
    }
    Server server;
    CHECK(server.join(D));
    std::thread clients([&] {
        on_threads(4, [&](unsigned index) {
            const MemberId client = Ids{A, B, C, D}[index];
            long sum = 0;
            for (long round = 1; round <= (client == D ? leaves_at - 1 : rounds); ++round) {
                long data = share(sum, client);
                CHECK(server.dispatch("send", client, data, forever));
                CHECK(server.arrive("send", client, forever));
                CHECK(server.dispatch("get", client, sum, forever));
                CHECK_EQ(server.arrive("get", client, forever).number, round);
                CHECK_EQ(sum, serial[round]);
            }
            if (client == D) CHECK_OK(server.leave(D));
        });
    });
    for (long round = 1; round <= rounds; ++round) {
        for (const char* phase : {"send", "get"}) {
            CHECK(server.open(phase) == Status::ok && server.wait(Until::arrived, phase, forever));
        }
        CHECK(server.next_round());
    }
    clients.join();
    CHECK(server.sum == serial.back() && server.take_departures() == 1);
}
