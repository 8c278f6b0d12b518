#include <deque>

#include <tbb/flow_graph.h>
#include <tbb/task_arena.h>

#include "sides.hpp"

namespace {

namespace flow = tbb::flow;

/// Runs its body on the sender's thread whenever it is free. TBB does that only for `noexcept`
/// ones.
template <class Output>
using LightNode = flow::function_node<std::uint64_t, Output, flow::queueing_lightweight>;

LightNode<flow::continue_msg> tally_node(flow::graph& graph, Tally& tally) {
    return {graph, flow::serial, [&tally](std::uint64_t value) noexcept {
                tally.add(value, 0);
                return flow::continue_msg();
            }};
}

/// A graph runs in the arena in which it is made. The caller is one of the arena's threads.
template <class Work>
Tally in_arena(int threads, Work work) {
    Tally tally;
    tbb::task_arena(threads).execute([&] {
        flow::graph graph;
        work(graph, tally);
    });
    return tally;
}

// A multifunction node sends from inside its body, so the answer finds it busy and is queued. In a
// cycle of lightweight function nodes, each message would be a deeper call than the last.
template <class Policy>
Tally ping_pong(std::uint64_t count, int threads) {
    using Player = flow::multifunction_node<std::uint64_t, std::tuple<std::uint64_t>, Policy>;
    return in_arena(threads, [&](flow::graph& graph, Tally& tally) {
        const auto play = [&](std::uint64_t value, auto& ports) noexcept {
            if (!tally.add(value, count)) std::get<0>(ports).try_put(value + 1);
        };
        Player ping(graph, flow::serial, play), pong(graph, flow::serial, play);
        flow::make_edge(flow::output_port<0>(ping), pong);
        flow::make_edge(flow::output_port<0>(pong), ping);
        tally.time([&] {
            ping.try_put(0);
            graph.wait_for_all();
        });
    });
}

}  // namespace

Tally tbb_ping_pong(std::uint64_t count, int threads) {
    return ping_pong<flow::queueing>(count, threads);
}

Tally tbb_lightweight_ping_pong(std::uint64_t count, int threads) {
    return ping_pong<flow::queueing_lightweight>(count, threads);
}

Tally tbb_pipeline(std::uint64_t count) {
    return in_arena(worker_threads, [&](flow::graph& graph, Tally& tally) {
        std::deque<LightNode<std::uint64_t>> nodes;
        for (int id = 0; id + 1 < stages; ++id) {
            nodes.emplace_back(graph, flow::serial,
                               [](std::uint64_t it) noexcept { return it + 1; });
            if (id > 0) flow::make_edge(nodes[id - 1], nodes[id]);
        }
        auto last = tally_node(graph, tally);
        flow::make_edge(nodes.back(), last);
        tally.time([&] {
            for (std::uint64_t value = 0; value < count; ++value) {
                nodes.front().try_put(value);
            }
            graph.wait_for_all();
        });
    });
}

Tally tbb_fan_in(std::uint64_t count) {
    return in_arena(worker_threads, [&](flow::graph& graph, Tally& tally) {
        auto receiver = tally_node(graph, tally);
        tally.time([&] {
            send_from_threads(count, [&](std::uint64_t value) { receiver.try_put(value); });
            graph.wait_for_all();
        });
    });
}
