// How a loop that must poll waits: it spins, then yields, then sleeps ever longer.
#pragma once

#include <algorithm>
#include <chrono>
#include <thread>

#include "outbox.hpp"

namespace weir::mpi {

class Pace {
public:
    using Clock = std::chrono::steady_clock;
    using Nanoseconds = std::chrono::nanoseconds;

    explicit Pace(std::int64_t timeout_ns)
        : timeout_(std::max<std::int64_t>(timeout_ns, 0)), start_(Clock::now()) {}

    Nanoseconds time_left() const {
        if (timeout_.count() == WEIR_FOREVER) return timeout_;
        return std::max(timeout_ - (Clock::now() - start_), Nanoseconds(0));
    }

    bool is_over() const { return time_left().count() == 0; }

    void note_work() { is_idle_ = false; }

    /// After a round that found nothing to do. A sleep adds at most an eighth to the time that a
    /// packet has been waited for.
    void rest(Outbox& outbox, Nanoseconds max_sleep) {
        const Clock::time_point now = Clock::now();
        if (!std::exchange(is_idle_, true)) idle_since_ = now;
        const Nanoseconds idle = now - idle_since_;
        if (idle > yielding_ends) {
            outbox.sleep(std::min({idle / 8, max_sleep, time_left()}));
        } else if (idle > spinning_ends) {
            std::this_thread::yield();
        }
    }

private:
    static constexpr std::chrono::microseconds spinning_ends{10};
    static constexpr std::chrono::microseconds yielding_ends{100};

    Nanoseconds timeout_;
    Clock::time_point start_;
    Clock::time_point idle_since_;
    bool is_idle_ = false;
};

}  // namespace weir::mpi
