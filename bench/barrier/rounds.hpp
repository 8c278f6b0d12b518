// The work that every barrier is given: rounds, for a fixed time, with a check that nobody laps.
#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <optional>
#include <thread>
#include <vector>

#include "harness/suite.hpp"

class Rounds {
public:
    struct Load {
        unsigned members;
        /// How long member 0 sleeps before each arrival.
        std::chrono::microseconds lateness{0};
    };

    Rounds(Load load, std::chrono::milliseconds length)
        : load_(load), length_(length), reached_(load.members) {}

    [[nodiscard]] unsigned members() const { return load_.members; }

    /// The life of one member, who calls `meet` once for each round.
    template <class Meet>
    void take_part(unsigned member, Meet meet) {
        const auto& neighbour = reached_[(member + 1) % load_.members].round;
        for (std::uint64_t round = 1; round <= last_.load(std::memory_order_relaxed); ++round) {
            // Seldom, so that neither the clock nor the check is what gets measured.
            const bool is_checked = round % 16 == 0;
            if (member == 0 && is_checked) keep_time(round);
            if (member == 0 && load_.lateness.count() > 0)
                std::this_thread::sleep_for(load_.lateness);
            if (is_checked) reached_[member].round.store(round, std::memory_order_relaxed);
            meet();
            if (is_checked) {
                bench::check(neighbour.load(std::memory_order_relaxed) == round,
                             "nobody leaves a round before its neighbour has arrived");
            }
        }
    }

    [[nodiscard]] double wall_ns_per_round() const { return wall_ns_; }
    [[nodiscard]] double cpu_ns_per_round() const { return cpu_ns_; }

private:
    struct alignas(128) Reached {
        std::atomic<std::uint64_t> round{0};
    };

    struct Start {
        std::uint64_t round;
        double cpu_ns = bench::process_cpu_ns();
        bench::Stopwatch watch{};
    };

    /// The first quarter is not counted: threads are still starting, and finding their cores.
    void keep_time(std::uint64_t round) {
        if (!start_) {
            if (since_creation_.elapsed() > length_ / 4) start_.emplace(Start{round});
        } else if (start_->watch.elapsed() > length_) {
            const auto rounds = static_cast<double>(round - start_->round);
            wall_ns_ = start_->watch.ns() / rounds;
            cpu_ns_ = (bench::process_cpu_ns() - start_->cpu_ns) / rounds;
            last_.store(round, std::memory_order_relaxed);
        }
    }

    Load load_;
    std::chrono::milliseconds length_;
    std::vector<Reached> reached_;
    std::atomic<std::uint64_t> last_{UINT64_MAX};
    bench::Stopwatch since_creation_;
    std::optional<Start> start_;
    double wall_ns_ = 0, cpu_ns_ = 0;
};

void run_on_gnu_openmp(Rounds& rounds);
void run_on_llvm_openmp(Rounds& rounds);
