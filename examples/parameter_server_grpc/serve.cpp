#include <cinttypes>
#include <cstdio>
#include <map>
#include <utility>
#include <vector>

#include "roles.hpp"

namespace {

using Workers = std::vector<weir::MemberId>;

/// The reference: the same rounds, with the same workers in each, on one thread.
learning::Vector replay(const std::vector<Workers>& history) {
    std::map<weir::MemberId, learning::Shard> shards;
    learning::Vector weights{};
    for (const Workers& workers : history) {
        learning::Gradients gradients;
        for (const weir::MemberId id : workers) {
            if (shards.count(id) == 0) shards[id] = learning::make_shard(id);
            gradients[id] = learning::gradient(weights, shards[id]);
        }
        weights = learning::descend(weights, gradients);
    }
    return weights;
}

class Trainer {
public:
    explicit Trainer(weir::GrpcServerOptions options) : server_(std::move(options)) {
        const weir::PhaseOptions one_at_a_time{true, 1};
        const weir::PhaseOptions at_any_time{false};
        rounds_.add_phase(send_phase, one_at_a_time, [this](auto id, weir::GrpcCall& call) {
            gradients_[id] = from_bytes<learning::Vector>(call.request);
        });
        rounds_.add_phase(get_phase, {},
                          [this](auto, weir::GrpcCall& call) { call.reply = to_bytes(weights_); });
        rounds_.add_phase(shard_request, at_any_time, [](auto id, weir::GrpcCall& call) {
            for (const learning::Example& example : learning::make_shard(id)) {
                call.reply += to_bytes(example.features) + to_bytes(example.label ? 1.0 : 0.0);
            }
        });
    }

    void listen(const std::string& port_file) {
        const int port = server_.start();
        if (!port_file.empty()) server_.save_port(port_file);
        std::printf("listening on port %d\n", port);
    }

    /// False if no worker is left.
    bool run_round(std::uint64_t rounds_left) {
        rounds_.withdraw_all();
        if (!server_.publish(plan_variable, to_bytes(Plan{rounds_left, weights_}))) return false;
        run_phase(send_phase);
        // A gradient that came whole counts, even if its worker then died.
        history_.emplace_back();
        for (const auto& [id, gradient] : gradients_) {
            history_.back().push_back(id);
        }
        weights_ = learning::descend(weights_, std::exchange(gradients_, {}));
        run_phase(get_phase);
        return rounds_.next_round() && rounds_.stats().members > 0;
    }

    bool report() const {
        std::map<weir::MemberId, std::uint64_t> rounds_of;
        for (const Workers& workers : history_) {
            for (const weir::MemberId id : workers) {
                ++rounds_of[id];
            }
        }
        for (const auto& [id, rounds] : rounds_of) {
            std::printf("worker %" PRIu64 " took part in %" PRIu64 " rounds\n", id, rounds);
        }
        const bool is_equal = weights_ == replay(history_);
        std::printf("held-out loss %.4f after %zu rounds\nthis %s the serial result\n",
                    learning::loss(weights_, learning::make_shard(1000)), history_.size(),
                    is_equal ? "equals" : "DIFFERS FROM");
        return is_equal;
    }

private:
    void run_phase(const char* phase) {
        rounds_.open(phase);
        for (;;) {
            const weir::Round round =
                rounds_.wait(weir::Until::arrived, phase, std::chrono::seconds(30));
            if (round.status != weir::Status::timeout) break;
            for (const weir::MemberId id : round.missing) {
                std::printf("round %" PRIu64 " waits for worker %" PRIu64 "\n", round.number, id);
            }
        }
        // A worker that was evicted just now may still have a handler running.
        rounds_.close_phase();
        (void)rounds_.wait(weir::Until::idle, phase, weir::forever);
    }

    // No lock: "send" handlers run one at a time, "get" handlers only read, and the server writes
    // these only while no phase is open and no handler runs.
    learning::Vector weights_{};
    learning::Gradients gradients_;
    std::vector<Workers> history_;
    // After what its handlers use, so that it is destroyed first.
    weir::GrpcServer server_;
    weir::Coordinator<weir::GrpcCall>& rounds_ = server_.coordinator();
};

}  // namespace

bool serve(weir::GrpcServerOptions options, std::uint64_t rounds, const std::string& port_file) {
    options.evict_missing = true;
    options.on_missing = [](weir::MemberId id) {
        std::printf("worker %" PRIu64 " is silent, and is evicted\n", id);
    };
    Trainer trainer(std::move(options));
    trainer.listen(port_file);
    for (std::uint64_t left = rounds; left > 0; --left) {
        if (!trainer.run_round(left) && left > 1) throw std::runtime_error("no worker is left");
    }
    return trainer.report();
}
