// The built-in types beyond the scenarios: deferred bodies, serving, scopes, and random graphs.
#include <algorithm>
#include <random>

#include "support.hpp"

using weir::DeferredFiring;

TEST(deferred_firings_overlap_and_go_on_in_order) {
    Channel<DeferredFiring> deferred;
    Numbers results;
    Graph graph;
    graph.source(0, [](Firing& it) { it.output(Body::of(it.micro_batch())); });
    graph.compute(1, [&](Firing& firing) {
        // Every fourth finishes at once, and must wait for the three before it.
        if (firing.number() % 4 == 3) return firing.output(Body::of(-firing.micro_batch()));
        deferred.put(firing.defer());
    });
    graph.sink(2, [&](Firing& it) { results.push_back(-it.input().as<std::int64_t>()); });
    Carrier carrier(graph.chain(iota(3), 4), {2});
    CHECK_OK(carrier.start(40));
    for (int batch = 0; batch < 10; ++batch) {
        DeferredFiring firings[] = {deferred.take(), deferred.take(), deferred.take()};
        CHECK_STATUS(carrier.wait(weir::no_wait).status, WEIR_TIMEOUT);
        for (const int i : {2, 1, 0}) {
            // The buffers hold four, so no fifth begins before the first has finished.
            CHECK_EQ(deferred.size(), 0);
            firings[i].output(Body::of(-firings[i].input().as<std::int64_t>()));
            firings[i].finish();
        }
    }
    CHECK_COMPLETE(carrier.wait());
    CHECK(results == iota(40));
}

TEST(deferred_firing_may_finish_before_its_body_returns) {
    int count = 0;
    Graph graph;
    graph.source(0, [](Firing& firing) {
        DeferredFiring later = firing.defer();
        weir_firing* again = nullptr;
        CHECK_STATUS(weir_firing_defer(firing.handle(), &again), WEIR_INVALID_STATE);
        CHECK_STATUS(weir_firing_set_output(firing.handle(), nullptr), WEIR_INVALID_STATE);
        CHECK_STATUS(weir_firing_finish(firing.handle(), WEIR_OK, nullptr), WEIR_INVALID_STATE);
        later.finish();
    });
    graph.sink(1, [&](Firing&) { ++count; }).edge(0, 1, 200);
    CHECK_COMPLETE(Carrier(graph, {2}).run(1000));
    CHECK_EQ(count, 1000);
}

TEST(deferred_failure_ends_the_run_after_the_other_firings) {
    Buffers buffers;
    Channel<DeferredFiring> deferred;
    Graph graph;
    graph.source(0, [&](Firing& it) { it.output(buffers.make(7)); });
    graph.sink(1, [&](Firing& it) { deferred.put(it.defer()); }).edge(0, 1, 2);
    Carrier carrier(graph, {1});
    CHECK_OK(carrier.start(9));
    DeferredFiring first = deferred.take();
    CHECK_OK(weir_firing_finish(deferred.take().release(), WEIR_TIMEOUT, "the stream hung"));
    CHECK_STATUS(carrier.wait(std::chrono::milliseconds(10)).status, WEIR_TIMEOUT);
    CHECK_EQ(first.input().as<std::int64_t>(), 7);
    first.finish();
    const weir::RunResult result = carrier.wait();
    CHECK(result.status == Status::host_error && result.cause == Status::timeout);
    CHECK_EQ(result.message, "node 1 failed at micro-batch 1: the stream hung");
    CHECK_EQ(buffers.live(), 0);

    CHECK_OK(carrier.start(1));
    deferred.take();
    CHECK_CONTAINS(carrier.wait().message.c_str(), "never finished");
}

TEST(deferred_firing_outlives_its_carrier) {
    for (const std::uint32_t threads : {0, 2}) {
        Buffers buffers;
        Channel<DeferredFiring> deferred;
        int released = 0, ended = 0;
        weir::RunOptions options{1};
        options.release_scope = [&](std::int64_t, void*) { ++released; };
        options.on_end = [&](const weir::RunResult& it) { ended += it.status == Status::closed; };
        {
            Graph graph;
            graph.source(0, [&](Firing& it) { it.output(buffers.make(7)); });
            Carrier carrier(
                graph.sink(1, [&](Firing& it) { deferred.put(it.defer()); }).edge(0, 1, 1),
                {threads});
            CHECK_OK(carrier.start(options));
            WAIT_UNTIL(carrier.wait(weir::no_wait).status == Status::timeout &&
                       deferred.size() == 1);
        }
        DeferredFiring firing = deferred.take();
        CHECK(firing.input().as<std::int64_t>() == 7 && released == 0 && ended == 0);
        firing.finish();
        CHECK(buffers.live() == 0 && released == 1 && ended == 1);
    }
}

TEST(fan_out_shares_one_buffer_and_a_join_pairs_its_inputs) {
    Buffers buffers;
    std::vector<const void*> addresses(50);
    int joined = 0;
    Graph graph;
    graph.source(0, [&](Firing& firing) {
        Body body = buffers.make(firing.micro_batch());
        addresses[firing.micro_batch()] = body.data();
        firing.output(std::move(body));
    });
    graph.compute(1).compute(2, [](Firing& it) { it.output(Body::text("other")); });
    graph.compute(3, [&](Firing& firing) {
        CHECK(firing.input_count() == 2 && firing.input_source(0) == 2);
        CHECK_EQ(firing.input(0).text(), "other");
        firing.pass_on(1);
    });
    graph.sink(4, [&](Firing& it) { joined += it.input().data() == addresses[it.micro_batch()]; });
    graph.edge(2, 3, 1).chain({0, 1, 3, 4}, 3).edge(0, 2, 2);
    CHECK_COMPLETE(Carrier(graph, {2}).run(50));
    CHECK(joined == 50 && buffers.made() == 50 && buffers.live() == 0);
}

TEST(sink_takes_each_input_by_itself) {
    Numbers counts(2);
    Graph graph;
    graph.source(Node(0).firings(3)).source(Node(1).firings(5));
    graph.sink(2, [&](Firing& it) { ++counts[it.input_source()]; }).edge(0, 2, 1).edge(1, 2, 1);
    Carrier carrier(graph);
    CHECK_COMPLETE(carrier.run());
    CHECK(std::exchange(counts, {0, 0}) == Numbers{3, 5});
    CHECK_COMPLETE(carrier.run(3));
    CHECK(counts == Numbers{3, 3});
    CHECK_CONTAINS(carrier.run(4).message.c_str(), "node 2 waits for an item on edge 0 -> 2");
}

TEST(cond_keeps_the_order_of_entry_and_bounds_what_is_inside) {
    std::atomic<int> inside{0};
    Numbers rounds(30), exits;
    Graph graph;
    graph.source(0).cond(1, [&](Firing& firing) {
        const std::int64_t item = firing.micro_batch();
        if (rounds[item] == 0) CHECK(++inside <= 4);
        const bool repeats = rounds[item]++ < (30 - item) % 7;
        inside -= repeats ? 0 : 1;
        return repeats;
    });
    graph.compute(2).compute(3).sink(4, [&](Firing& it) { exits.push_back(it.micro_batch()); });
    graph.edge(0, 1, 4)
        .edge(1, 2, 1, weir::EdgeRole::loop)
        .edge(2, 3, 1)
        .edge(3, 1, 1, weir::EdgeRole::back);
    CHECK_COMPLETE(Carrier(graph.edge(1, 4, 1), {2}).run(30));
    CHECK(exits == iota(30));
}

TEST(serving_source_takes_exactly_its_credit) {
    for (const Spread node : every_spread) {
        Buffers buffers;
        std::atomic<bool> go{false};
        Numbers served;
        Graph graph;
        graph.source(node(0).serves()).edge(0, 1, 3).sink(node(1), [&](Firing& firing) {
            WAIT_UNTIL(go);
            served.push_back(firing.input().as<std::int64_t>());
        });
        Cluster cluster(graph, node.ranks);
        Carrier& carrier = cluster.carriers[0];
        CHECK_STATUS(carrier.submit(0, Body(), weir::forever).status(), WEIR_CLOSED);
        cluster.start();
        for (int i = 0; i < 3; ++i) {
            CHECK_EQ(*carrier.submit(0, buffers.make(i), weir::no_wait), i);
        }
        Body refused = buffers.make(3);
        CHECK_STATUS(carrier.submit(0, std::move(refused), weir::no_wait).status(), WEIR_FULL);
        go = true;
        // NOLINTNEXTLINE(bugprone-use-after-move): a refused body stays the caller's.
        CHECK_EQ(*carrier.submit(0, std::move(refused), weir::forever), 3);
        for (int i = 4; i < 500; ++i) {
            CHECK_EQ(*carrier.submit(0, buffers.make(i), weir::forever), i);
        }
        CHECK_STATUS(carrier.wait(std::chrono::milliseconds(10)).status, WEIR_TIMEOUT);
        cluster.carriers.back().stop();
        CHECK_COMPLETE(cluster.wait());
        CHECK(served == iota(500) && buffers.live() == 0);

        cluster.start(2);
        CHECK(carrier.submit(0, buffers.make(), weir::forever).status() == Status::ok);
        CHECK_EQ(*carrier.submit(0, buffers.make(), weir::forever), 1);
        CHECK_STATUS(carrier.submit(0, Body(), weir::forever).status(), WEIR_CLOSED);
        CHECK_COMPLETE(cluster.wait());
    }
}

TEST(submitted_items_are_never_lost_silently) {
    Graph graph;
    graph.source(Node(0).serves()).compute(Node(1).firings(1)).edge(0, 1, 2);
    Carrier carrier(graph, {1});
    CHECK_OK(carrier.start());
    CHECK(carrier.submit(0, Body(), weir::forever) && carrier.submit(0, Body(), weir::forever));
    carrier.stop();
    CHECK_STATUS(carrier.wait().status, WEIR_STALLED);

    CHECK_OK(carrier.start());
    while (carrier.submit(0, Body(), weir::forever)) {
    }
    CHECK_CONTAINS(carrier.wait().message.c_str(), "node 0 waits for a slot on edge 0 -> 1");
}

TEST(drain_stops_the_source_and_finishes_what_has_begun) {
    for (const Spread node : every_spread) {
        std::atomic<int> emitted{0}, sunk{0};
        Graph graph;
        graph.source(node(0), [&](Firing&) { ++emitted; }).compute(node(1));
        graph.sink(node(2), [&](Firing&) { ++sunk; }).chain(iota(3), 8);
        Cluster cluster(graph, node.ranks);
        cluster.start(INT64_MAX);
        WAIT_UNTIL(sunk > 100);
        cluster.carriers.back().stop();
        CHECK_COMPLETE(cluster.wait());
        CHECK_EQ(sunk, emitted.load());
    }
}

TEST(own_type_takes_part_in_a_pipeline) {
    Registry registry;
    // It holds each item until a post lets it answer.
    registry.add_handler("gate", [](Interceptor& self, Message& message) {
        CHECK(self.edge_count() == 1 && self.edge(0).buffer == 1 && self.micro_batches() == 1);
        if (message.type != WEIR_MESSAGE_DATA) return Status::ok;
        return self.send({self.edge(0).from, {}, WEIR_MESSAGE_USELESS});
    });
    Graph deaf, open;
    deaf.source(0).add(Node(1).type("gate")).edge(0, 1, 1);
    CHECK_STATUS(Carrier(deaf, {1, &registry}).run(1).status, WEIR_STALLED);

    open.source(0).add(Node(1).type("gate").awaits_posts()).edge(0, 1, 1);
    Carrier carrier(open, {0, &registry});
    CHECK_OK(carrier.start(1));
    poll_dry(carrier);
    CHECK_OK(carrier.post({1}, weir::no_wait));
    poll_dry(carrier);
    CHECK_STATUS(carrier.wait(weir::no_wait).status, WEIR_TIMEOUT);
    CHECK_OK(carrier.post({1}, weir::no_wait));
    CHECK_CONTAINS(carrier.wait().message.c_str(), "1 sent useless, but edge 0 -> 1 is empty");
}

// Micro-batches leave ranks and come back, are tripled, and are used last on a side branch.
TEST(scope_is_released_once_and_only_after_its_last_use) {
    constexpr int count = 60, uses_of_each = 1 + 1 + 3 + 3 + 3 + 1;
    for (const Spread node : every_spread) {
        std::vector<std::atomic<int>> uses(count), releases(count);
        int mini_batch = 0;
        const auto use = [&](Firing& firing) {
            const weir_scopes scopes = firing.scopes();
            CHECK(scopes.mini_batch == &mini_batch && scopes.device == firing.id());
            CHECK(scopes.micro_batch == &uses[firing.micro_batch()]);
            ++uses[firing.micro_batch()];
            // Scopes must not simply all be kept until the end.
            if (firing.id() == 0 && firing.micro_batch() == 40) WAIT_UNTIL(releases[0] > 0);
        };
        Graph graph;
        graph.source(node(0), use).compute(node(1).device(1), use);
        graph.amplifier(node(2).device(2).reply_up_per_steps(3), use)
            .compute(node(3).device(3), use);
        graph.sink(node(4).device(4).firings(3 * count), use).compute(node(5).device(5), use);
        graph.chain(iota(5), 2).edge(0, 5, 8);
        weir::RunOptions options{count, &mini_batch};
        for (auto& scope : uses) {
            options.micro_batch_scopes.push_back(&scope);
        }
        options.release_scope = [&](std::int64_t micro_batch, void* scope) {
            CHECK(scope == &uses[micro_batch] && uses[micro_batch] == uses_of_each);
            ++releases[micro_batch];
        };
        Cluster cluster(graph, node.ranks);
        for (Carrier& carrier : cluster.carriers) {
            CHECK_OK(carrier.start(options));
        }
        CHECK_COMPLETE(cluster.wait());
        for (const auto& released : releases) {
            CHECK_EQ(released.load(), node.ranks);
        }
    }
}

TEST(scopes_of_a_failed_run_are_released) {
    Numbers begun, released;
    Graph graph;
    graph.source(0, [&](Firing& firing) {
        begun.push_back(firing.micro_batch());
        return firing.micro_batch() == 2 ? Status::out_of_memory : Status::ok;
    });
    Carrier carrier(graph.sink(1).edge(0, 1, 8));
    weir::RunOptions options{9};
    options.release_scope = [&](std::int64_t micro_batch, void*) {
        released.push_back(micro_batch);
    };
    CHECK_OK(carrier.start(options));
    CHECK_CONTAINS(carrier.wait().message.c_str(), "it returned WEIR_OUT_OF_MEMORY");
    CHECK(begun == iota(3) && released == iota(3));
}

namespace {

/// A random acyclic graph of amplifiers, and what becomes of it when nodes fire one at a time.
class RandomPipeline {
public:
    explicit RandomPipeline(unsigned seed) : random_(seed), nodes_(2 + pick(7)) {
        for (std::size_t to = 0; to < nodes_.size(); ++to) {
            if (pick(4) == 0) nodes_[to] = {1 + pick(3), 1 + pick(3), pick(2) == 0};
            for (std::size_t from = 0; from < to; ++from) {
                if (pick(3) == 0) edges_.push_back({from, to, 1 + pick(3)});
            }
        }
    }

    unsigned pick(unsigned count) { return random_() % count; }

    void check(std::uint32_t ranks, std::uint32_t threads, unsigned micro_batches) {
        std::vector<std::atomic<unsigned>> fired(nodes_.size());
        Buffers buffers;
        Graph graph;
        for (std::size_t id = 0; id < nodes_.size(); ++id) {
            Node node(static_cast<std::int64_t>(id));
            node.rank(pick(ranks)).send_down_per_steps(nodes_[id].down);
            graph.amplifier(node.reply_up_per_steps(nodes_[id].up), [&, id](Firing& firing) {
                const unsigned count = ++fired[id];
                for (const Edge& edge : edges_) {
                    if (edge.from == id) CHECK(held(edge, count, fired[edge.to]) <= edge.buffer);
                }
                if (count % 2 == 0) firing.output(buffers.make());
                if (nodes_[id].defers) firing.defer().finish();
            });
        }
        for (const Edge& edge : edges_) {
            graph.edge(static_cast<int>(edge.from), static_cast<int>(edge.to), edge.buffer);
        }
        const Status status = Cluster(graph, ranks, nullptr, threads).run(micro_batches).status;
        const auto expected = simulate(micro_batches);
        CHECK(std::equal(expected.begin(), expected.end(), fired.begin()));
        const auto is_left = [&](const Edge& it) {
            return held(it, expected[it.from], expected[it.to]) > 0;
        };
        has_stalled = std::any_of(edges_.begin(), edges_.end(), is_left);
        CHECK(status == (has_stalled ? Status::stalled : Status::ok));
        CHECK_EQ(buffers.live(), 0);
    }

    bool has_stalled = false;

private:
    struct Shape {
        unsigned down = 1, up = 1;
        bool defers = false;
    };
    struct Edge {
        std::size_t from, to;
        unsigned buffer;
    };

    unsigned held(const Edge& edge, unsigned produced, unsigned consumed) const {
        return produced / nodes_[edge.from].down - consumed / nodes_[edge.to].up;
    }

    std::vector<unsigned> simulate(unsigned micro_batches) const {
        std::vector<unsigned> fired(nodes_.size());
        for (bool moved = true; std::exchange(moved, false);) {
            for (std::size_t id = 0; id < nodes_.size(); ++id) {
                bool can_fire = true, has_input = false;
                for (const Edge& edge : edges_) {
                    const unsigned items = held(edge, fired[edge.from], fired[edge.to]);
                    has_input |= edge.to == id;
                    can_fire &= !(edge.to == id && items == 0);
                    can_fire &= !(edge.from == id && items == edge.buffer);
                }
                if (can_fire && (has_input || fired[id] < micro_batches)) ++fired[id], moved = true;
            }
        }
        return fired;
    }

    std::mt19937 random_;
    std::vector<Shape> nodes_;
    std::vector<Edge> edges_;
};

}  // namespace

TEST(random_graphs_end_or_stall_within_their_buffers) {
    constexpr unsigned graphs = 600;
    unsigned stalled = 0;
    for (unsigned seed = 0; seed < graphs; ++seed) {
        RandomPipeline pipeline(seed);
        const std::uint32_t ranks = 1 + seed % 3;
        pipeline.check(ranks, ranks == 1 ? seed / 3 % 4 : 1, 1 + pipeline.pick(12));
        stalled += pipeline.has_stalled;
    }
    CHECK(stalled > graphs / 20 && stalled < graphs - graphs / 20);
}
