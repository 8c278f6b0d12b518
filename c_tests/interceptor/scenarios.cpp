// The scenarios. Those that can are run on 1, 2 and 4 ranks.
#include <algorithm>

#include "support.hpp"

WEIR_USE_INTERCEPTOR(counter);
WEIR_USE_INTERCEPTOR(doubler);

namespace {

/// A body that notes the micro-batch of each firing.
auto note_in(Numbers& seen) {
    return [&seen](Firing& firing) { seen.push_back(firing.micro_batch()); };
}

class Player {
public:
    explicit Player(const weir_node& node) : count_(static_cast<int*>(node.context)) {}

    void handle(Interceptor& self, Message& message) {
        if (message.type == WEIR_MESSAGE_STOP) {
            self.stop_carrier();
        } else if (message.type == WEIR_MESSAGE_START) {
            if (self.id() == 0) CHECK_OK(self.send({1}));
        } else if (++*count_ < 20) {
            CHECK_OK(self.send({message.source}));
        } else {
            CHECK_OK(self.send({0, {}, WEIR_MESSAGE_STOP}));
            CHECK_OK(self.send({1, {}, WEIR_MESSAGE_STOP}));
        }
    }

private:
    int* count_;
};

}  // namespace

TEST(ping_pong) {
    Registry registry;
    registry.add<Player>("player");
    for (const Spread node : every_spread) {
        int counts[2] = {};
        Graph graph;
        graph.add(node(0).type("player").context(&counts[0]));
        graph.add(node(1).type("player").context(&counts[1]));
        CHECK_COMPLETE(Cluster(graph, node.ranks, &registry).run());
        CHECK_EQ(counts[1], 20);
        CHECK_EQ(counts[0], 19);
    }
}

TEST(registered_type_from_static_archive) {
    int count = 0;
    Graph graph;
    graph.add(Node(0).type("doubler")).add(Node(1).type("counter").context(&count));
    Carrier carrier(graph);
    CHECK_OK(carrier.start());
    CHECK_OK(carrier.post({0}, weir::no_wait));
    carrier.stop();
    CHECK_COMPLETE(carrier.wait());
    CHECK_EQ(count, 2);

    weir_carrier* refused = nullptr;
    graph.add(Node(2).type("unused"));
    CHECK_STATUS(weir_carrier_create(graph.handle(), nullptr, &refused), WEIR_NOT_FOUND);
}

TEST(compute_respects_credit) {
    for (const Spread node : every_spread) {
        Channel<char> order;
        Graph graph;
        graph.source(node(0));
        graph.compute(node(1), [&](Firing&) { order.put('b'); });
        graph.compute(node(2), [&](Firing&) { order.put('c'); });
        graph.edge(0, 1, 3).edge(1, 2, 1);
        CHECK_COMPLETE(Cluster(graph, node.ranks).run(3));
        CHECK_EQ(order.size(), 6);
        for (const char expected : std::string("bcbcbc")) {
            CHECK_EQ(order.take(), expected);
        }
    }
}

TEST(amplifier_runs_at_offset) {
    for (const Spread node : every_spread) {
        Numbers a, b, c, d;
        Graph graph;
        // With `firings`, a node that fired less than 6 times would make the run a stalled one.
        graph.amplifier(node(0).firings(6).run_per_steps(6).run_at_offset(0), note_in(a));
        graph.compute(node(1), note_in(b)).compute(node(2), note_in(c));
        graph.amplifier(node(3).firings(6).run_per_steps(6).run_at_offset(5), note_in(d));
        graph.edge(0, 1, 2).edge(1, 2, 1).edge(2, 3, 2);
        CHECK_COMPLETE(Cluster(graph, node.ranks).run(6));
        CHECK(a == Numbers{0} && b == iota(6) && c == iota(6) && d == Numbers{5});
    }
}

TEST(amplifier_fans_out_and_in) {
    for (const Spread node : every_spread) {
        Buffers buffers;
        Numbers firings(6);
        const auto count = [&](Firing& firing) {
            ++firings[firing.id()];
            if (firing.id() == 0) return firing.output(buffers.make(42));
            CHECK_EQ(firing.input().as<std::int64_t>(), 42);
        };
        Graph graph;
        graph.source(node(0), count).amplifier(node(1).reply_up_per_steps(3), count);
        graph.compute(node(2), count).compute(node(3), count);
        graph.amplifier(node(4).send_down_per_steps(3), count).sink(node(5), count);
        graph.chain(iota(6), 1);
        CHECK_COMPLETE(Cluster(graph, node.ranks).run(1));
        CHECK(firings == Numbers{1, 3, 3, 3, 3, 1});
        CHECK_EQ(buffers.live(), 0);
    }
}

TEST(cond_loops_each_microbatch) {
    for (const Spread node : every_spread) {
        for (const std::uint64_t inside : {1, 3}) {
            int bodies = 0, tests = 0;
            Numbers results;
            const auto x = [](Firing& firing) { return firing.input().as<std::int64_t>(); };
            Graph graph;
            graph.source(node(0), [](Firing& it) { it.output(Body::of(it.micro_batch())); });
            graph.cond(node(1), [&](Firing& it) { return ++tests, x(it) < it.micro_batch() + 10; });
            graph.compute(node(2), [&](Firing& it) { ++bodies, it.output(Body::of(x(it) + 1)); });
            graph.sink(node(3), [&](Firing& it) { results.push_back(x(it)); });
            graph.edge(2, 1, 1, weir::EdgeRole::back).edge(0, 1, inside);
            graph.edge(1, 3, 1).edge(1, 2, 1, weir::EdgeRole::loop);
            CHECK_COMPLETE(Cluster(graph, node.ranks).run(3));
            CHECK(results == Numbers{10, 11, 12});
            CHECK_EQ(bodies, 30);
            CHECK_EQ(tests, 33);
        }
    }
}

TEST(one_forward_one_backward) {
    for (const Spread spread : every_spread) {
        for (int stages = 1; stages <= 8; ++stages) {
            std::vector<std::atomic<int>> live(stages), done(stages);
            int micro_batches = 0;
            const auto backward = [](int stage) { return 100 + stage; };
            Graph graph;
            graph.add(WEIR_SOURCE_ID).add(WEIR_SINK_ID);
            graph.edge(WEIR_SOURCE_ID, 0, 2).edge(backward(0), WEIR_SINK_ID, 2);
            for (int s = 0; s < stages; ++s) {
                graph.compute(spread(s), [&, s](Firing&) {
                    CHECK(++live[s] <= std::min(micro_batches, stages - s));
                });
                graph.compute(spread(backward(s)), [&, s](Firing&) { --live[s], ++done[s]; });
                graph.edge(s, backward(s), stages - s);
                if (s > 0) graph.edge(s - 1, s, 2).edge(backward(s), backward(s - 1), 2);
            }
            Cluster cluster(graph, spread.ranks);
            for (micro_batches = 1; micro_batches <= 16; ++micro_batches) {
                CHECK_COMPLETE(cluster.run(micro_batches));
                for (int s = 0; s < stages; ++s) {
                    CHECK_EQ(done[s].exchange(0), micro_batches);
                }
            }
        }
    }
}

TEST(stall_is_reported) {
    for (const Spread node : every_spread) {
        Graph graph;
        graph.source(node(0).name("a").firings(3));
        graph.amplifier(node(1).name("b").send_down_per_steps(3)).compute(node(2).name("c"));
        graph.edge(0, 1, 1).edge(1, 2, 1).edge(0, 2, 2);
        const weir::RunResult result = Cluster(graph, node.ranks).run();
        CHECK_STATUS(result.status, WEIR_STALLED);
        const char* report = result.message.c_str();
        CHECK_CONTAINS(report, "node 0 (a) waits for a slot on edge 0 -> 2 (buffer 2)");
        CHECK_CONTAINS(report, "node 1 (b) waits for an item on edge 0 -> 1");
        CHECK_CONTAINS(report, "node 2 (c) waits for an item on edge 1 -> 2");
    }
}

TEST(full_mailboxes_do_not_deadlock) {
    for (const Spread node : every_spread) {
        std::atomic<int> got_full{0}, got_stop{0};
        Registry registry;
        registry.add_handler("flood", [&](Interceptor& self, Message& message) {
            const std::int64_t other = 1 - self.id();
            got_stop += message.type == WEIR_MESSAGE_STOP;
            if (message.type != WEIR_MESSAGE_START) return;
            // Neither returns before both are full, so the stop meets a mailbox that is still full.
            ++got_full;
            WAIT_UNTIL(got_full >= 2);
            Status status = Status::ok;
            while (status == Status::ok) {
                status = self.send({other});
            }
            CHECK_STATUS(status, WEIR_FULL);
            CHECK_OK(self.send({other, {}, WEIR_MESSAGE_STOP}));
            ++got_full;
            WAIT_UNTIL(got_full == 4);
            self.stop_carrier();
        });
        Graph graph;
        graph.add(node(0).type("flood").mailbox_capacity(8));
        graph.add(node(1).type("flood").mailbox_capacity(8));
        CHECK_COMPLETE(Cluster(graph, node.ranks, &registry).run());
        CHECK_EQ(got_stop, 2);
    }
}

TEST(slow_consumer_bounds_memory) {
    for (const Spread node : every_spread) {
        std::atomic<bool> stalled{false}, go{false};
        Numbers handled;
        Registry registry;
        registry.add_handler("slow", [&](Interceptor&, Message& message) {
            stalled = true;
            WAIT_UNTIL(go);
            if (message.type == WEIR_MESSAGE_DATA) handled.push_back(message.body.as<int64_t>());
        });
        Graph graph;
        graph.add(node(1).type("slow").mailbox_capacity(4));
        Buffers buffers;
        Cluster cluster(graph, node.ranks, &registry);
        Carrier& carrier = cluster.carriers[0];
        cluster.start();
        WAIT_UNTIL(stalled);
        std::thread poster([&] {
            for (int i = 0; i < 1000; ++i) {
                CHECK_OK(carrier.post({1, buffers.make(i)}, weir::forever));
                // Waiting, in its thread's hand, and being made.
                CHECK(buffers.live() <= 4 + 4 + 1);
            }
        });
        WAIT_UNTIL(buffers.made() == 5);
        const std::int64_t before = test_now_ns();
        CHECK_STATUS(carrier.post({1}, std::chrono::milliseconds(20)), WEIR_FULL);
        CHECK(test_now_ns() - before >= WEIR_MS(20));
        CHECK_STATUS(carrier.post({1}, weir::no_wait), WEIR_FULL);
        CHECK_EQ(buffers.made(), 5);
        go = true;
        poster.join();
        carrier.stop();
        CHECK_COMPLETE(cluster.wait());
        CHECK(handled == iota(1000));
    }
}

TEST(handler_error_ends_run) {
    for (const Spread node : every_spread) {
        Buffers buffers;
        Graph graph;
        graph.source(node(0), [&](Firing& firing) { firing.output(buffers.make()); });
        graph.compute(node(1).name("model"), [&](Firing& firing) {
            firing.output(buffers.make());
            if (firing.micro_batch() == 3) throw std::runtime_error("the device is gone");
        });
        graph.sink(node(2), [](Firing& firing) { CHECK(firing.micro_batch() < 3); });
        graph.sink(node(3)).chain({0, 1, 2}, 4).edge(0, 3, 4);
        Cluster cluster(graph, node.ranks);
        const weir::RunResult result = cluster.run(100);
        CHECK_STATUS(result.status, WEIR_HOST_ERROR);
        CHECK(result.id == 1 && result.micro_batch == 3 && result.rank == 1 % node.ranks);
        CHECK_EQ(result.message, "node 1 (model) failed at micro-batch 3: the device is gone");
        CHECK(buffers.made() >= 8);
        // Between ranks, the network may still have some.
        if (node.ranks == 1) CHECK_EQ(buffers.live(), 0);
        WAIT_UNTIL(buffers.live() == 0);
    }
}

TEST(stop_during_handler) {
    for (const weir::CloseMode how : {weir::CloseMode::drain, weir::CloseMode::abort}) {
        std::atomic<bool> entered{false}, go{false};
        int handled = 0;
        Registry registry;
        registry.add_handler("slow", [&](Interceptor& self, Message& message) {
            entered = true;
            WAIT_UNTIL(go);
            CHECK(self.is_stopping());
            handled += message.type == WEIR_MESSAGE_DATA;
        });
        Buffers buffers;
        Carrier carrier(Graph().add(Node(0).type("slow")), {1, &registry});
        CHECK_OK(carrier.start());
        WAIT_UNTIL(entered);
        CHECK_OK(carrier.post({0, buffers.make()}, weir::no_wait));
        carrier.stop(how);
        CHECK_STATUS(carrier.post({0}, weir::forever), WEIR_CLOSED);
        CHECK_STATUS(carrier.wait(std::chrono::milliseconds(10)).status, WEIR_TIMEOUT);
        go = true;
        CHECK(carrier.wait().status ==
              (how == weir::CloseMode::drain ? Status::ok : Status::cancelled));
        CHECK_EQ(handled, how == weir::CloseMode::drain ? 1 : 0);
        CHECK_EQ(buffers.live(), 0);
    }
}

TEST(blocked_handler_strands_nothing) {
    std::atomic<int> received{0};
    int sent = 0;
    Registry registry;
    registry.add_handler("block", [&](Interceptor& self, Message& message) {
        if (message.type != WEIR_MESSAGE_DATA) return;
        if (self.id() != 0) return void(++received);
        // The first receiver is meant to run next on this very thread; the others are queued.
        for (std::int64_t to = 1; to <= message.micro_batch; ++to) {
            CHECK_OK(self.send({to}));
            ++sent;
        }
        WAIT_UNTIL(received == sent);
        self.stop_carrier();
    });
    Graph graph;
    graph.add(Node(0).type("block")).add(Node(1).type("block")).add(Node(2).type("block"));
    Carrier carrier(graph, {2, &registry});
    for (int round = 0; round < 200; ++round) {
        CHECK_OK(carrier.start());
        // Now and then the other thread is fast asleep by the time of the send.
        if (round % 25 == 0) test_sleep_ms(5);
        CHECK_OK(carrier.post({0, {}, WEIR_MESSAGE_DATA, 1 + round % 2}, weir::no_wait));
        CHECK_COMPLETE(carrier.wait());
    }
    CHECK_EQ(received, 300);
}

TEST(carrier_runs_again) {
    for (const Spread node : every_spread) {
        Numbers seen;
        Graph graph;
        graph.source(node(0)).compute(node(1)).sink(node(2), note_in(seen)).chain(iota(3), 2);
        Cluster cluster(graph, node.ranks);
        for (int run = 0; run < (node.ranks == 1 ? 1000 : 100); ++run) {
            CHECK_COMPLETE(cluster.run(4));
            CHECK(std::exchange(seen, {}) == iota(4));
        }
    }
}
