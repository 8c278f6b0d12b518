// Threads, fairness, the life of a carrier, and what it costs.
#include <random>
#include <set>

#include "support.hpp"

namespace {

bool is_data(const Message& message) {
    return message.type == WEIR_MESSAGE_DATA;
}

/// Nodes 0 to `count` - 1, of the type "it".
Graph actors(std::int64_t count, std::uint32_t mailbox_capacity = 0) {
    Graph graph;
    for (std::int64_t id = 0; id < count; ++id) {
        graph.add(Node(id).type("it").mailbox_capacity(mailbox_capacity));
    }
    return graph;
}

template <class Handler>
Registry registry_of(Handler handler) {
    Registry registry;
    registry.add_handler("it", std::move(handler));
    return registry;
}

}  // namespace

TEST(order_holds_and_a_handler_never_runs_twice_at_once) {
    constexpr int senders = 4, each = 20000;
    std::atomic<int> running{0};
    Numbers next(senders);
    const Registry registry = registry_of([&](Interceptor& self, Message& message) {
        if (!is_data(message)) return;
        if (self.id() < senders) {
            message.destination = senders;
            return CHECK_OK(self.send(message));
        }
        CHECK_EQ(++running, 1);
        CHECK_EQ(message.micro_batch, next[message.source]++);
        --running;
    });
    Graph graph = actors(senders, 16);
    Carrier carrier(graph.add(Node(senders).type("it").mailbox_capacity(senders * each)),
                    {3, &registry});
    CHECK_OK(carrier.start());
    std::vector<std::thread> posters;
    for (int id = 0; id < senders; ++id) {
        posters.emplace_back([&, id] {
            for (int i = 0; i < each; ++i) {
                CHECK_OK(carrier.post({id, {}, WEIR_MESSAGE_DATA, i}, weir::forever));
            }
        });
    }
    for (std::thread& poster : posters) {
        poster.join();
    }
    carrier.stop();
    CHECK_COMPLETE(carrier.wait());
    CHECK(next == Numbers(senders, each));
}

TEST(posts_that_race_with_a_stop_are_handled_or_released) {
    std::atomic<int> handled{0};
    const Registry registry =
        registry_of([&](Interceptor&, Message& it) { handled += is_data(it); });
    Buffers buffers;
    Carrier carrier(actors(2, 4), {2, &registry});
    for (int round = 0; round < 400; ++round) {
        const bool drains = round % 2 == 0;
        std::atomic<int> accepted{0};
        CHECK_OK(carrier.start());
        std::thread poster([&] {
            while (carrier.post({accepted % 2, buffers.make()}, weir::forever) == Status::ok) {
                ++accepted;
            }
        });
        WAIT_UNTIL(accepted >= round % 16);
        carrier.stop(drains ? weir::CloseMode::drain : weir::CloseMode::abort);
        CHECK(carrier.wait().status == (drains ? Status::ok : Status::cancelled));
        poster.join();
        CHECK(drains ? handled == accepted : handled <= accepted);
        CHECK_EQ(buffers.live(), 0);
        handled = 0;
    }
}

TEST(sleeping_poster_is_woken_though_the_mailbox_never_drains) {
    constexpr int capacity = 1000;
    std::atomic<int> handled{0};
    // The handler fills its own mailbox, and then replaces all but one of the messages.
    const Registry registry = registry_of([&](Interceptor& self, Message& message) {
        if (message.type == WEIR_MESSAGE_USER) return self.stop_carrier(weir::CloseMode::abort);
        if (is_data(message)) return void(++handled != 2 && self.send({0}) == Status::ok);
        while (self.send({0}) == Status::ok) {
        }
        ++handled;
        test_sleep_ms(20);
    });
    Carrier carrier(actors(1, capacity), {1, &registry});
    CHECK_OK(carrier.start());
    WAIT_UNTIL(handled > 0);
    CHECK_OK(carrier.post({0, {}, WEIR_MESSAGE_USER}, weir::forever));
    CHECK_STATUS(carrier.wait().status, WEIR_CANCELLED);
}

TEST(busy_interceptors_starve_nobody) {
    // 0 and 1 answer each other, 2 sends to itself, and the source has no end. 3 stops them all.
    const Registry registry = registry_of([](Interceptor& self, Message& message) {
        if (self.id() == 3 && message.micro_batch == 50) return self.stop_carrier();
        if (self.is_stopping()) return;
        const std::int64_t to = self.id() < 2 ? 1 - self.id() : self.id();
        CHECK_OK(self.send({to, {}, WEIR_MESSAGE_DATA, message.micro_batch + 1}));
    });
    for (const std::uint32_t threads : {0, 1}) {
        CHECK_COMPLETE(Carrier(actors(4).compute(4), {threads, &registry}).run(INT64_MAX));
    }
}

TEST(slow_pair_keeps_neither_its_thread_nor_a_caller) {
    int calls = 0, calls_before_third = -1;
    const Registry registry = registry_of([&](Interceptor& self, Message& message) {
        if (!is_data(message)) return;
        if (self.id() == 2) return void(calls_before_third = calls);
        test_sleep_ms(2);
        ++calls;
        CHECK_OK(self.send({1 - self.id()}));
    });
    Carrier carrier(actors(3), {0, &registry});
    CHECK_OK(carrier.start());
    while (carrier.poll(weir::no_wait) == Status::ok) {
    }
    CHECK_OK(carrier.post({0}, weir::no_wait));
    CHECK_OK(carrier.post({2}, weir::no_wait));
    CHECK_OK(carrier.poll(weir::no_wait));
    CHECK_EQ(calls, 1);
    CHECK_OK(carrier.poll(weir::no_wait));
    CHECK_EQ(calls_before_third, 1);
    CHECK_STATUS(carrier.wait(std::chrono::milliseconds(10)).status, WEIR_TIMEOUT);
    CHECK(calls <= 2 + 6);
}

TEST(pinned_interceptor_stays_on_its_thread) {
    std::vector<std::set<std::thread::id>> threads(4);
    const auto note = [&](Firing& it) { threads[it.id()].insert(std::this_thread::get_id()); };
    Graph graph;
    graph.source(Node(0).thread(1), note).compute(Node(1).thread(3), note).compute(2, note);
    graph.sink(Node(3).thread(1), note).chain(iota(4), 2);
    CHECK_COMPLETE(Carrier(graph, {3}).run(2000));
    CHECK(threads[0].size() == 1 && threads[1].size() == 1);
    CHECK(threads[0] == threads[3] && threads[0] != threads[1]);
}

TEST(host_runs_the_loop_itself) {
    std::atomic<int> handled{0};
    const Registry registry = registry_of([&](Interceptor& self, Message& message) {
        const int before = ++handled;
        if (message.micro_batch > 0) {
            CHECK_OK(self.send({1 - self.id(), {}, 16, message.micro_batch - 1}));
        }
        CHECK_EQ(handled.load(), before);
    });
    Carrier carrier(actors(2), {0, &registry});
    CHECK_OK(carrier.start());
    CHECK_OK(carrier.post({0, {}, 16, 100000}, weir::no_wait));
    CHECK_EQ(handled.load(), 0);
    CHECK_OK(carrier.poll(weir::no_wait));
    CHECK(handled > 0 && handled < 100000);
    while (carrier.poll(weir::no_wait) == Status::ok) {
    }
    CHECK_EQ(handled.exchange(0), 2 + 100001);
    CHECK_STATUS(carrier.poll(std::chrono::milliseconds(1)), WEIR_TIMEOUT);

    // Callers that share the loop all wake for work, and for the end.
    std::thread poller([&] {
        while (carrier.poll(weir::forever) == Status::ok) {
        }
    });
    std::thread waiter([&] { CHECK_COMPLETE(carrier.wait()); });
    for (int i = 1; i <= 100; ++i) {
        CHECK_OK(carrier.post({0}, weir::forever));
        WAIT_UNTIL(handled == i);
    }
    carrier.stop();
    waiter.join();
    carrier.close();
    poller.join();
}

TEST(event_loop_is_told_once_when_there_is_work) {
    int told = 0, handled = 0;
    const Registry registry =
        registry_of([&](Interceptor&, Message& it) { handled += is_data(it); });
    weir::CarrierOptions options{0, &registry};
    options.on_ready = [&] { ++told; };
    Carrier carrier(actors(2), options);
    CHECK_OK(carrier.start());
    CHECK_EQ(told, 1);
    for (int round = 1; round <= 3; ++round) {
        poll_dry(carrier);
        CHECK_EQ(told, round);
        CHECK_OK(carrier.post({0}, weir::no_wait));
        CHECK_OK(carrier.poll(weir::no_wait));
        CHECK_OK(carrier.post({1}, weir::no_wait));
        CHECK_EQ(told, round + 1);
    }
    poll_dry(carrier);
    carrier.stop();
    CHECK(told == 5 && handled == 6);
}

TEST(close_ends_the_run_of_a_carrier_without_threads) {
    for (const bool defers : {false, true}) {
        weir::DeferredFiring deferred;
        Buffers buffers;
        std::atomic<int> ended{0};
        Graph graph;
        graph.source(Node(0).serves()).sink(1, [&](Firing& it) { deferred = it.defer(); });
        Carrier carrier(graph.edge(0, 1, 1));
        weir::RunOptions options;
        options.on_end = [&](const weir::RunResult& it) { ended += it.status == Status::closed; };
        CHECK_OK(carrier.start(options));
        CHECK(carrier.submit(0, buffers.make(), weir::no_wait));
        while (defers && carrier.poll(weir::no_wait) == Status::ok) {
        }
        carrier.close();
        if (defers) {
            CHECK_EQ(ended.load(), 0);
            deferred.finish();
        }
        CHECK(ended == 1 && buffers.live() == 0);
    }
}

namespace {

class Door {
public:
    explicit Door(const weir_node& node) : log_(*static_cast<std::string*>(node.context)) {}

    void handle(Interceptor& self, Message&) {
        log_ += "shut ";
        self.become<&Door::open>();
    }

    void open(Interceptor& self, Message& message) {
        log_ += "open ";
        if (message.type == WEIR_MESSAGE_RESET) self.become<&Door::handle>();
    }

private:
    std::string& log_;
};

}  // namespace

TEST(handler_replaces_itself) {
    std::string log;
    Registry::global().add<Door>("door");
    Carrier carrier(Graph().add(Node(0).type("door").context(&log)));
    CHECK_OK(carrier.start());
    for (const std::uint32_t type : {WEIR_MESSAGE_DATA, WEIR_MESSAGE_RESET, WEIR_MESSAGE_DATA}) {
        CHECK_OK(carrier.post({0, {}, type}, weir::no_wait));
    }
    carrier.stop();
    CHECK_COMPLETE(carrier.wait());
    CHECK_EQ(log, "shut open open shut ");
}

TEST(close_wakes_posters_and_waiters) {
    std::atomic<bool> entered{false}, go{false};
    const Registry registry = registry_of([&](Interceptor&, Message&) {
        entered = true;
        WAIT_UNTIL(go);
    });
    Buffers buffers;
    {
        Carrier carrier(actors(1, 1), {1, &registry});
        CHECK_OK(carrier.start());
        WAIT_UNTIL(entered);
        CHECK_OK(carrier.post({0, buffers.make()}, weir::no_wait));
        std::thread poster([&] { CHECK_STATUS(carrier.post({0}, weir::forever), WEIR_CLOSED); });
        std::thread waiter([&] { CHECK_STATUS(carrier.wait().status, WEIR_CLOSED); });
        test_sleep_ms(10);
        carrier.close();
        poster.join();
        waiter.join();
        CHECK_STATUS(carrier.start(), WEIR_CLOSED);
        go = true;
    }
    CHECK_EQ(buffers.live(), 0);
}

TEST(carrier_is_destroyed_from_inside_and_under_a_waiter) {
    for (const std::uint32_t threads : {0, 1, 3}) {
        std::optional<Carrier> carrier;
        auto state = std::make_shared<int>();
        const std::weak_ptr<int> is_alive = state;
        Buffers buffers;
        std::atomic<bool> posted{false};
        {
            const Registry registry =
                registry_of([&, state = std::move(state)](Interceptor& self, Message& message) {
                    if (!is_data(message)) return;
                    WAIT_UNTIL(posted);
                    CHECK_STATUS(carrier->wait().status, WEIR_INVALID_STATE);
                    CHECK_OK(self.send({0, buffers.make()}));
                    carrier.reset();
                    CHECK_STATUS(self.send({1}), WEIR_CLOSED);
                });
            carrier.emplace(actors(2), weir::CarrierOptions{threads, &registry});
        }
        CHECK_OK(carrier->start());
        CHECK_OK(carrier->post({0}, weir::no_wait));
        posted = true;
        if (threads == 0) {
            CHECK_STATUS(weir_carrier_wait(carrier->handle(), WEIR_FOREVER, nullptr), WEIR_CLOSED);
        }
        WAIT_UNTIL(is_alive.expired());
        CHECK_EQ(buffers.live(), 0);
    }
}

TEST(end_callback_runs_once_and_may_start_the_next_run) {
    std::atomic<int> complete{0}, closed{0};
    Graph graph;
    weir::RunOptions options{3};
    {
        Carrier carrier(graph.source(0).sink(1).edge(0, 1, 1), {2});
        options.on_end = [&](const weir::RunResult& result) {
            closed += result.status == Status::closed;
            if (result && complete < 49) CHECK_OK(carrier.start(options));
            complete += result.status == Status::ok;
        };
        CHECK_OK(carrier.start(options));
        WAIT_UNTIL(complete == 50);
        options.micro_batches = INT64_MAX;
        CHECK_OK(carrier.start(options));
    }
    CHECK(complete == 50 && closed == 1);
}

TEST(waiter_gets_its_own_run_though_the_next_has_ended_too) {
    Carrier carrier(Graph().compute(0));
    weir::RunOptions options{1};
    options.on_end = [&](const weir::RunResult&) {
        CHECK_OK(carrier.start(1));
        carrier.stop(weir::CloseMode::abort);
    };
    // How much the waiter does between two looks is Weir's affair, so try every alignment.
    for (std::uint64_t micro_batches = 1; micro_batches < 100000;
         micro_batches += micro_batches / 2 + 1) {
        options.micro_batches = micro_batches;
        CHECK_OK(carrier.start(options));
        CHECK_COMPLETE(carrier.wait());
        CHECK_STATUS(carrier.wait().status, WEIR_CANCELLED);
    }
}

TEST(post_from_a_handler_never_waits) {
    for (const std::uint32_t threads : {0, 1}) {
        std::optional<Carrier> carrier;
        const Registry registry = registry_of([&](Interceptor& self, Message& message) {
            if (is_data(message)) return;
            CHECK_OK(carrier->post({0}, weir::forever));
            CHECK_STATUS(carrier->post({0}, weir::no_wait), WEIR_FULL);
            CHECK_STATUS(carrier->post({0}, weir::forever), WEIR_INVALID_STATE);
            CHECK_ERROR_HAS("cannot wait for room");
            self.stop_carrier();
        });
        carrier.emplace(actors(1, 1), weir::CarrierOptions{threads, &registry});
        CHECK_COMPLETE(carrier->run());
    }
}

TEST(context_of_a_run_is_destroyed_once_whether_it_starts_or_not) {
    const auto token = std::make_shared<int>();
    weir::RunOptions options;
    options.on_end = [token](const weir::RunResult&) {};
    Carrier carrier(Graph().compute(0));
    CHECK_OK(carrier.start(options));
    CHECK_EQ(token.use_count(), 3);
    CHECK_COMPLETE(carrier.wait());
    CHECK_EQ(token.use_count(), 2);
    carrier.close();
    CHECK_STATUS(carrier.start(options), WEIR_CLOSED);
    CHECK_EQ(token.use_count(), 2);
}

TEST(idle_carrier_never_wakes) {
    std::atomic<int> left{1000};
    const Registry registry = registry_of([&](Interceptor& self, Message&) {
        if (--left > 0) CHECK_OK(self.send({1 - self.id()}));
    });
    Carrier carrier(actors(2), {4, &registry});
    CHECK_OK(carrier.start());
    WAIT_UNTIL(left < 0);
    // A monitor that went on looking would wake a hundred times in each of these.
    const auto is_still = [&] {
        const std::int64_t before = test_wake_ups_of_other_threads();
        test_sleep_ms(100);
        return test_wake_ups_of_other_threads() - before <= 3;
    };
    WAIT_UNTIL(is_still());
}

COUNTING_TEST(warm_sends_and_posts_allocate_nothing) {
    static std::int64_t buffer[8];
    int handled = 0;
    const Registry registry = registry_of([&](Interceptor& self, Message& message) {
        if (!is_data(message)) return;
        ++handled;
        message.destination = self.id() + 1;
        if (self.id() < 3) CHECK_OK(self.send(message));
    });
    Carrier carrier(actors(4, 8), {0, &registry});
    CHECK_OK(carrier.start());
    const auto round = [&] {
        weir_body body{buffer, sizeof buffer, [](void*) {}, nullptr};
        CHECK_OK(carrier.post({0, Body(body)}, weir::no_wait));
        while (carrier.post({0, Body::of(1.5)}, weir::no_wait) == Status::ok) {
        }
        while (carrier.poll(weir::no_wait) == Status::ok) {
        }
    };
    // A turn may end after any message, so one round may not make each queue as long as it can be.
    for (int i = 0; i < 100; ++i) {
        round();
    }
    const std::int64_t before = test_heap_calls();
    for (int i = 0; i < 100; ++i) {
        round();
    }
    CHECK_EQ(test_heap_calls() - before, 0);
    CHECK_EQ(handled, 200 * 8 * 4);
}

// A thread allocates as it starts, and when it first sleeps on a lock. Timing decides when the
// carrier's and the timer's threads do those things, so the carrier is warm only some rounds in.
COUNTING_TEST(warm_sends_between_threads_allocate_nothing) {
    constexpr std::int64_t round = 2000, most_rounds = 12;
    std::int64_t calls = -1;
    const Registry registry = registry_of([&](Interceptor& self, Message& message) {
        if (!is_data(message)) return;
        if (message.micro_batch % round == 0) {
            const std::int64_t before = std::exchange(calls, test_heap_calls());
            if (calls == before) return self.stop_carrier();
            CHECK(message.micro_batch < most_rounds * round);
        }
        CHECK_OK(self.send({(self.id() + 1) % 3, {}, WEIR_MESSAGE_DATA, message.micro_batch + 1}));
    });
    Graph graph = actors(1);
    graph.add(Node(1).type("it").thread(1)).add(Node(2).type("it").thread(2));
    Carrier carrier(graph, {2, &registry});
    CHECK_OK(carrier.start());
    CHECK_OK(carrier.post({0}, weir::no_wait));
    CHECK_COMPLETE(carrier.wait());
}

// The order of turns follows the clock. Naps after the warm-up bring about orders, and so lengths
// of queues, that it has not seen.
COUNTING_TEST(warm_pipeline_allocates_nothing) {
    static std::int64_t buffer[8];
    std::int64_t warm = 0, last = 0;
    std::minstd_rand random;
    const auto nap = [&](Firing&) {
        if (warm > 0 && random() % 40 == 0) test_sleep_ms(1);
    };
    Graph graph;
    graph.source(0, [&](Firing& firing) {
        if (firing.number() == 100) warm = test_heap_calls();
        if (firing.number() == 2000) last = test_heap_calls();
        weir_body body{buffer, sizeof buffer, [](void*) {}, nullptr};
        firing.output(Body(body));
    });
    graph.compute(1, [&](Firing& it) { nap(it), it.defer().finish(); });
    graph.compute(2, nap).compute(3, nap).sink(4, nap);
    graph.chain({0, 1, 3, 4}, 8).chain({0, 2, 3}, 2);
    Carrier carrier(graph);
    weir::RunOptions options{2001};
    options.release_scope = [](std::int64_t, void*) {};
    CHECK_OK(carrier.start(options));
    CHECK_COMPLETE(carrier.wait());
    CHECK(warm > 0);
    CHECK_EQ(last, warm);
}

COUNTING_TEST(hundred_thousand_interceptors_cost_under_a_kibibyte_each) {
    constexpr std::int64_t count = 100000;
    std::int64_t reached = 0;
    const Registry registry = registry_of([&](Interceptor& self, Message& message) {
        if (!is_data(message)) return;
        if (++reached < count) return CHECK_OK(self.send({self.id() + 1}));
        self.stop_carrier();
    });
    std::int64_t before = test_heap_live_bytes();
    Carrier own(actors(count), {2, &registry});
    CHECK_OK(own.start());
    CHECK_OK(own.post({0}, weir::no_wait));
    CHECK_COMPLETE(own.wait());
    CHECK_EQ(reached, count);
    CHECK(test_heap_live_bytes() - before < count * 1024);

    before = test_heap_live_bytes();
    Carrier built_in = [&] {
        Graph graph;
        for (std::int64_t id = 0; id + 1 < count; ++id) {
            graph.compute(id);
        }
        return Carrier(graph.sink(count - 1, [&](Firing&) { ++reached; }).chain(iota(count), 1),
                       {2});
    }();
    CHECK_COMPLETE(built_in.run(2));
    CHECK_EQ(reached, count + 2);
    CHECK(test_heap_live_bytes() - before < count * 1024);
}
