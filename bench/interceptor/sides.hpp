// The work that every side does. Each function sets up its threads and actors, and times only the
// stretch from the first message to the handling of the last.
#pragma once

#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

constexpr int stages = 8;
constexpr int senders = 4;
/// For the pipeline and the fan-in.
constexpr int worker_threads = 2;

/// What the last actor saw, and how long it all took.
struct Tally {
    std::uint64_t count = 0;
    std::uint64_t sum = 0;
    double ns = 0;

    /// True for the last of `expected` values.
    bool add(std::uint64_t value, std::uint64_t expected) {
        sum += value;
        return ++count == expected;
    }

    template <class Work>
    void time(Work work) {
        const auto start = std::chrono::steady_clock::now();
        work();
        const std::chrono::duration<double, std::nano> length =
            std::chrono::steady_clock::now() - start;
        ns = length.count();
    }
};

/// Calls `send` with 0 to `count` - 1, a share on each of the senders' threads.
template <class Send>
void send_from_threads(std::uint64_t count, Send send) {
    std::vector<std::thread> threads;
    for (int sender = 0; sender < senders; ++sender) {
        threads.emplace_back([=] {
            for (std::uint64_t value = sender; value < count; value += senders) {
                send(value);
            }
        });
    }
    for (std::thread& thread : threads) {
        thread.join();
    }
}

// ping_pong: two actors pass a number to and fro, from 0 up to `count` - 1, and both tally it.
// pipeline:  the caller sends 0 to `count` - 1. Seven stages add 1, and the eighth tallies.
// fan_in:    four threads send 0 to `count` - 1 to one actor, which tallies.

Tally weir_ping_pong(std::uint64_t count, int threads);
Tally weir_pipeline(std::uint64_t count);
Tally weir_fan_in(std::uint64_t count);

Tally caf_ping_pong(std::uint64_t count, int threads);
Tally caf_pipeline(std::uint64_t count);
Tally caf_fan_in(std::uint64_t count);

Tally tbb_ping_pong(std::uint64_t count, int threads);
Tally tbb_lightweight_ping_pong(std::uint64_t count, int threads);
Tally tbb_pipeline(std::uint64_t count);
Tally tbb_fan_in(std::uint64_t count);
