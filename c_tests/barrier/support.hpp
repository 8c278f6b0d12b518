#pragma once

#include <atomic>
#include <chrono>
#include <thread>
#include <utility>
#include <vector>

#include <weir/barrier.hpp>
#include <weir/coordinator.hpp>

#include "harness.h"

using namespace std::chrono_literals;
using weir::forever;
using weir::MemberId;
using weir::no_member;
using weir::no_wait;
using weir::Round;
using weir::Status;
using weir::this_round;
using weir::Until;
using Ids = std::vector<MemberId>;

constexpr MemberId A = 10, B = 20, C = 30, D = 40;

// A blocking call on a thread of its own.
class Blocked {
public:
    template <class Call>
    explicit Blocked(Call call) : thread_([this, call] { round_ = call(); }) {}

    Round result() {
        thread_.join();
        return round_;
    }

private:
    Round round_;
    std::thread thread_;
};

// What a callback wait was told.
class Told {
public:
    auto callback() {
        return [this](const Round& round) {
            round_ = round;
            CHECK_EQ(calls_++, 0);
        };
    }

    bool is_pending() const { return calls_ == 0; }

    Round result() const {
        WAIT_UNTIL(!is_pending());
        return round_;
    }

private:
    Round round_;
    std::atomic<int> calls_{0};
};

// Stops the clock, so that no time limit can pass however slowly the test runs.
class FrozenTime {
public:
    FrozenTime();
    ~FrozenTime();
};

// Runs `body(0)` to `body(count - 1)` at the same time.
template <class Body>
void on_threads(unsigned count, Body body) {
    std::vector<std::thread> threads;
    for (unsigned index = 0; index < count; ++index) {
        threads.emplace_back(body, index);
    }
    for (auto& thread : threads) {
        thread.join();
    }
}
