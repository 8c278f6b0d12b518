// The pipeline scenarios, whose results must not depend on the number of ranks.
#include <algorithm>
#include <mutex>

#include "support.hpp"

namespace {

using Numbers = std::vector<std::int64_t>;

/// What the bodies of all ranks have noted, in the order of this machine's clock.
class Diary {
public:
    void note(std::int64_t value) {
        const std::lock_guard lock(mutex_);
        entries_.push_back({test_now_ns(), value});
    }

    /// A body that notes the node's id times 100, plus the micro-batch.
    auto firings() {
        return [this](Firing& firing) { note(100 * firing.id() + firing.micro_batch()); };
    }

    /// For all ranks together, once the run has ended.
    Numbers take(const World& world) {
        std::vector<Entry> all;
        for (int rank = 0; rank < world.size; ++rank) {
            std::vector<Entry> theirs = entries_;
            int count = static_cast<int>(theirs.size());
            MPI_Bcast(&count, 1, MPI_INT, rank, MPI_COMM_WORLD);
            theirs.resize(count);
            MPI_Bcast(theirs.data(), 2 * count, MPI_INT64_T, rank, MPI_COMM_WORLD);
            all.insert(all.end(), theirs.begin(), theirs.end());
        }
        entries_.clear();
        std::stable_sort(all.begin(), all.end(), [](Entry a, Entry b) { return a.time < b.time; });
        Numbers values;
        for (const Entry& entry : all) {
            values.push_back(entry.value);
        }
        return values;
    }

private:
    struct Entry {
        std::int64_t time;
        std::int64_t value;
    };

    std::mutex mutex_;
    std::vector<Entry> entries_;
};

Numbers micro_batches_of(std::int64_t id, const Numbers& firings) {
    Numbers found;
    for (const std::int64_t firing : firings) {
        if (firing / 100 == id) found.push_back(firing % 100);
    }
    return found;
}

void ping_pong(const World& world, Mode mode) {
    int counts[2] = {};
    Registry registry;
    registry.add_handler("player", [&](Interceptor& self, Message& message) {
        const bool serves = message.type == WEIR_MESSAGE_START;
        if (serves ? self.id() == 0 : ++counts[self.id()] < 20) {
            CHECK_OK(self.send({1 - self.id()}));
        } else if (!serves) {
            self.stop_carrier();
        }
    });
    Graph graph;
    graph.add(world.node(0).type("player")).add(world.node(1).type("player"));
    Rank(graph, mode, &registry).expect_complete();
    CHECK_EQ(counts[0], world.has(0) ? 19 : 0);
    CHECK_EQ(counts[1], world.has(1) ? 20 : 0);
}

void compute_respects_credit(const World& world, Mode mode) {
    Diary diary;
    Graph graph;
    graph.source(world.node(0)).compute(world.node(1), diary.firings());
    graph.compute(world.node(2), diary.firings()).edge(0, 1, 3).edge(1, 2, 1);
    Rank(graph, mode).expect_complete(3);
    CHECK(diary.take(world) == Numbers{100, 200, 101, 201, 102, 202});
}

void amplifier_runs_at_offset(const World& world, Mode mode) {
    Diary diary;
    Graph graph;
    graph.amplifier(world.node(0).firings(6).run_per_steps(6).run_at_offset(0), diary.firings());
    graph.compute(world.node(1), diary.firings()).compute(world.node(2), diary.firings());
    graph.amplifier(world.node(3).firings(6).run_per_steps(6).run_at_offset(5), diary.firings());
    graph.edge(0, 1, 2).edge(1, 2, 1).edge(2, 3, 2);
    Rank(graph, mode).expect_complete(6);
    const Numbers firings = diary.take(world);
    CHECK(micro_batches_of(0, firings) == Numbers{0} && micro_batches_of(3, firings) == Numbers{5});
    for (const int id : {1, 2}) {
        CHECK(micro_batches_of(id, firings) == Numbers{0, 1, 2, 3, 4, 5});
    }
}

void amplifier_fans_out_and_in(const World& world, Mode mode) {
    Diary diary;
    const auto note = [&](Firing& firing) { diary.note(firing.id()); };
    Graph graph;
    graph.source(world.node(0), note).amplifier(world.node(1).reply_up_per_steps(3), note);
    graph.compute(world.node(2), note).compute(world.node(3), note);
    graph.amplifier(world.node(4).send_down_per_steps(3), note).sink(world.node(5), note);
    Rank(graph.chain({0, 1, 2, 3, 4, 5}, 1), mode).expect_complete(1);
    Numbers ids = diary.take(world);
    std::sort(ids.begin(), ids.end());
    CHECK(ids == Numbers{0, 1, 1, 1, 2, 2, 2, 3, 3, 3, 4, 4, 4, 5});
}

void cond_loops_each_microbatch(const World& world, Mode mode) {
    int bodies = 0;
    int tests = 0;
    Diary results;
    const auto x = [](Firing& firing) { return firing.input().as<std::int64_t>(); };
    Graph graph;
    graph.source(world.node(0), [](Firing& it) { it.output(Body::of(it.micro_batch())); });
    graph.cond(world.node(1), [&](Firing& it) { return ++tests, x(it) < it.micro_batch() + 10; });
    graph.compute(world.node(2), [&](Firing& it) { ++bodies, it.output(Body::of(x(it) + 1)); });
    graph.sink(world.node(3), [&](Firing& it) { results.note(x(it)); });
    graph.edge(0, 1, 3)
        .edge(1, 2, 1, weir::EdgeRole::loop)
        .edge(2, 1, 1, weir::EdgeRole::back)
        .edge(1, 3, 1);
    Rank(graph, mode).expect_complete(3);
    CHECK(results.take(world) == Numbers{10, 11, 12});
    CHECK_EQ(tests, world.has(1) ? 33 : 0);
    CHECK_EQ(bodies, world.has(2) ? 30 : 0);
}

void one_forward_one_backward(const World& world, Mode mode) {
    // A multiple of every number of ranks, so that both nodes of a stage are in one process.
    constexpr int backward = 100;
    for (const int stages : {1, 3, 8}) {
        std::vector<std::atomic<int>> live(stages), done(stages);
        Graph graph;
        graph.add(WEIR_SOURCE_ID).add(WEIR_SINK_ID);
        graph.edge(WEIR_SOURCE_ID, 0, 2).edge(backward, WEIR_SINK_ID, 2);
        for (int s = 0; s < stages; ++s) {
            graph.compute(world.node(s), [&, s](Firing&) { CHECK(++live[s] <= stages - s); });
            graph.compute(world.node(backward + s), [&, s](Firing&) { --live[s], ++done[s]; });
            graph.edge(s, backward + s, stages - s);
            if (s > 0) graph.edge(s - 1, s, 2).edge(backward + s, backward + s - 1, 2);
        }
        Rank rank(graph, mode);
        for (const int micro_batches : {1, 16}) {
            rank.expect_complete(micro_batches);
            for (int s = 0; s < stages; ++s) {
                CHECK_EQ(done[s].exchange(0), world.has(s) ? micro_batches : 0);
            }
        }
    }
}

void stall_is_reported(const World& world, Mode mode) {
    Graph graph;
    graph.source(world.node(0).name("a").firings(3))
        .amplifier(world.node(1).send_down_per_steps(3));
    graph.compute(world.node(2)).chain({0, 1, 2}, 1).edge(0, 2, 2);
    const RunResult result = Rank(graph, mode).run();
    CHECK_STATUS(result.status, WEIR_STALLED);
    CHECK_CONTAINS(result.message.c_str(), "node 0 (a) waits for a slot on edge 0 -> 2");
}

void full_mailboxes_do_not_deadlock(const World& world, Mode mode) {
    Diary stops;
    Registry registry;
    registry.add_handler("flood", [&](Interceptor& self, Message& message) {
        if (message.type == WEIR_MESSAGE_STOP) {
            stops.note(1);
            self.stop_carrier();
        } else if (message.type == WEIR_MESSAGE_START) {
            Status status = Status::ok;
            while (status == Status::ok) {
                status = self.send({1 - self.id()});
            }
            CHECK_STATUS(status, WEIR_FULL);
            CHECK_OK(self.send({1 - self.id(), {}, WEIR_MESSAGE_STOP}));
        }
    });
    Graph graph;
    for (const int id : {0, 1}) {
        graph.add(world.node(id).type("flood").mailbox_capacity(8));
    }
    Rank(graph, mode, &registry).expect_complete();
    CHECK(stops.take(world) == Numbers{1, 1});
}

void handler_error_ends_run(const World& world, Mode mode) {
    Graph graph;
    graph.source(world.node(0), [](Firing& firing) { firing.output(counted(large)); });
    graph.compute(world.node(1).name("model"), [](Firing& firing) {
        firing.output(counted(large));
        return firing.micro_batch() == 3 ? weir::failure("the device is gone") : Status::ok;
    });
    graph.sink(world.node(2)).chain({0, 1, 2}, 4);
    const RunResult result = Rank(graph, mode).run(100);
    CHECK_EQ(result.message, "node 1 (model) failed at micro-batch 3: the device is gone");
    CHECK_STATUS(result.status, WEIR_HOST_ERROR);
    CHECK(result.id == 1 && result.micro_batch == 3 && result.rank == 1U % world.size);
    CHECK_EQ(live_bodies.load(), 0);
}

void carrier_runs_again(const World& world, Mode mode) {
    Numbers seen;
    Graph graph;
    graph.source(world.node(0)).compute(world.node(1));
    graph.sink(world.node(2), [&](Firing& firing) { seen.push_back(firing.micro_batch()); });
    Rank rank(graph.chain({0, 1, 2}, 2), mode);
    for (int run = 0; run < 20; ++run) {
        rank.expect_complete(4);
        CHECK(std::exchange(seen, {}) == (world.has(2) ? Numbers{0, 1, 2, 3} : Numbers{}));
    }
}

}  // namespace

// One test, because MPI is slow to start.
TEST(scenarios) {
    const World world;
    for (const Mode mode : every_mode) {
        ping_pong(world, mode);
        compute_respects_credit(world, mode);
        amplifier_runs_at_offset(world, mode);
        amplifier_fans_out_and_in(world, mode);
        cond_loops_each_microbatch(world, mode);
        one_forward_one_backward(world, mode);
        stall_is_reported(world, mode);
        full_mailboxes_do_not_deadlock(world, mode);
        handler_error_ends_run(world, mode);
        carrier_runs_again(world, mode);
    }
}
