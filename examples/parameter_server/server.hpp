// The server: it owns the weights, and updates them once every worker has sent its gradient.
#pragma once

#include <chrono>
#include <functional>

#include <weir/coordinator.hpp>

#include "protocol.hpp"

class Server {
public:
    /// A "send" request brings a gradient, and a "get" request takes the weights away.
    using Coordinator = weir::Coordinator<learning::Vector>;

    struct Observer {
        std::function<void(const weir::Round&, const learning::Vector& weights)> on_update;
        std::function<void(const weir::Round&, weir::MemberId worker)> on_eviction;
    };

    /// Workers have the ids 0 to `worker_count - 1`. One that keeps the others waiting for
    /// `patience` is evicted.
    Server(std::size_t worker_count, std::chrono::milliseconds patience, Observer observer);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;

    /// The workers' way in.
    Coordinator& coordinator() { return coordinator_; }

    /// Trains until the plan is done or nobody is left, and closes the coordinator.
    learning::Vector train(const Plan& plan);

private:
    bool run_round();
    weir::Round wait_or_evict(const std::function<weir::Round(weir::Timeout)>& wait);
    weir::Round run_phase(const char* phase);

    std::chrono::milliseconds patience_;
    Observer observer_;
    // No lock: "send" handlers run one at a time, "get" handlers only read, and the server touches
    // these only while no phase is open and no handler runs.
    learning::Vector weights_{};
    learning::Gradients gradients_;
    Coordinator coordinator_;
};
