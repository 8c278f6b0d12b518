#include "server.hpp"

#include <memory>
#include <utility>

Server::Server(std::size_t worker_count, std::chrono::milliseconds patience, Observer observer)
    : patience_(patience),
      observer_(std::move(observer)),
      coordinator_(weir::Members::first(worker_count)) {
    const weir::PhaseOptions one_at_a_time{true, 1};
    coordinator_.add_phase(send_phase, one_at_a_time,
                           [this](weir::MemberId worker, learning::Vector& gradient) {
                               gradients_[worker] = gradient;
                           });
    coordinator_.add_phase(
        get_phase, {}, [this](weir::MemberId, learning::Vector& weights) { weights = weights_; });
}

learning::Vector Server::train(const Plan& plan) {
    weights_ = plan.first_weights;
    // The plan is never withdrawn, since an evicted worker might still be reading it.
    bool is_running = coordinator_.publish(plan_variable, std::make_shared<Plan>(plan)) &&
                      wait_or_evict([&](weir::Timeout timeout) {
                          return coordinator_.wait(weir::Until::read, plan_variable, timeout);
                      });
    for (std::uint64_t round = 1; is_running && round <= plan.rounds; ++round) {
        is_running = run_round();
    }
    coordinator_.close();
    return weights_;
}

bool Server::run_round() {
    const weir::Round sent = run_phase(send_phase);
    if (!sent) return false;
    // A gradient that came whole counts, even if its worker then went silent.
    weights_ = learning::descend(weights_, std::exchange(gradients_, {}));
    if (observer_.on_update) observer_.on_update(sent, weights_);
    return run_phase(get_phase) && coordinator_.next_round();
}

weir::Round Server::run_phase(const char* phase) {
    coordinator_.open(phase);
    weir::Round round = wait_or_evict([&](weir::Timeout timeout) {
        return coordinator_.wait(weir::Until::arrived, phase, timeout);
    });
    // A worker that was evicted just now may still be inside a handler.
    coordinator_.close_phase();
    weir::Round idle = coordinator_.wait(weir::Until::idle, phase, weir::forever);
    return idle ? round : idle;
}

weir::Round Server::wait_or_evict(const std::function<weir::Round(weir::Timeout)>& wait) {
    // Several short waits, so that a pause of the whole machine costs the workers only one of them.
    constexpr int waits = 5;
    for (int count = 1;; ++count) {
        weir::Round round = wait(patience_ / waits);
        if (round.status != weir::Status::timeout) return round;
        if (count < waits) continue;
        for (const weir::MemberId worker : round.missing) {
            coordinator_.leave(worker);
            if (observer_.on_eviction) observer_.on_eviction(round, worker);
        }
    }
}
