// Each test runs on every rank at once. A check that fails on one makes mpirun end them all.
#pragma once

#include <atomic>
#include <numeric>
#include <string>
#include <vector>

#include <weir/mpi.hpp>

#include "harness.h"

using weir::Body;
using weir::Firing;
using weir::Graph;
using weir::Interceptor;
using weir::Message;
using weir::MpiProgress;
using weir::Node;
using weir::Registry;
using weir::RunResult;
using weir::Status;

struct Mode {
    MpiProgress progress;
    std::uint32_t carrier_threads;
};

inline constexpr Mode threaded{MpiProgress::own_thread, 2};
inline constexpr Mode polled{MpiProgress::polled, 0};
inline constexpr Mode every_mode[] = {threaded, polled, {MpiProgress::polled, 2}};

/// MPI, from its start to its end.
struct World {
    World() {
        int level = 0;
        MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level);
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Comm_size(MPI_COMM_WORLD, &size);
    }
    World(const World&) = delete;
    ~World() { MPI_Finalize(); }

    /// Nodes take turns over the ranks.
    Node node(std::int64_t id) const { return Node(id).rank(id % size); }
    bool has(std::int64_t id) const { return id % size == rank; }

    int rank = 0;
    int size = 0;
};

/// This process's part of a graph.
struct Rank {
    Rank(const Graph& graph, Mode mode, const Registry* registry = nullptr,
         MPI_Comm communicator = MPI_COMM_WORLD)
        : transport(communicator, {mode.progress}),
          carrier(graph, {mode.carrier_threads, registry, &transport}) {}

    RunResult wait(weir::Timeout timeout = weir::forever) {
        return transport.wait(carrier, timeout);
    }

    RunResult run(std::uint64_t micro_batches = 0) {
        const Status started = carrier.start(micro_batches);
        return started == Status::ok ? wait() : RunResult{started, weir::last_error()};
    }

    void expect_complete(std::uint64_t micro_batches = 0) {
        const RunResult result = run(micro_batches);
        CHECK_EQ(result.message, "");
        CHECK_OK(result.status);
    }

    weir::MpiTransport transport;
    weir::Carrier carrier;
};

/// Bodies from `counted` that have not been released.
inline std::atomic<int> live_bodies{0};

inline Body counted(std::size_t size) {
    const auto release = [](void* buffer) {
        std::free(buffer);
        CHECK(--live_bodies >= 0);
    };
    ++live_bodies;
    void* buffer = std::calloc(size, 1);
    weir_body body{buffer, size, release, buffer};
    return Body(body);
}

/// Too large for MPI to send before the receiver asks for it.
inline constexpr std::size_t large = 100'000;

/// Goes on until it is stopped: a source, and a node on every further rank.
inline Graph endless_chain(const World& world) {
    Graph graph;
    graph.source(Node(0).firings(INT64_MAX), [](Firing& firing) { firing.output(counted(large)); });
    for (int id = 1; id < world.size; ++id) {
        graph.compute(world.node(id)).edge(id - 1, id, 4);
    }
    return graph;
}
