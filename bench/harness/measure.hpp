// What a sampler needs: clocks, quantiles, and checks of its result.
#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>
#include <thread>
#include <vector>

namespace bench {

constexpr std::size_t cache_line = 64;

class Stopwatch {
public:
    [[nodiscard]] std::chrono::nanoseconds elapsed() const { return Clock::now() - start_; }
    [[nodiscard]] double ns() const { return static_cast<double>(elapsed().count()); }
    [[nodiscard]] double us() const { return ns() / 1e3; }
    [[nodiscard]] double seconds() const { return ns() / 1e9; }

private:
    using Clock = std::chrono::steady_clock;
    Clock::time_point start_ = Clock::now();
};

/// The CPU time that all of this process's threads have used.
double process_cpu_ns();

/// The value that `fraction` (0 to 1) of the samples lie below, by linear interpolation.
double quantile(std::vector<double> samples, double fraction);
double median(std::vector<double> samples);

/// Stops the compiler from removing the work that produced `value`.
template <class T>
void keep(const T& value) {
    asm volatile("" : : "r,m"(value) : "memory");
}

/// Calls `step` until `length` has passed, and returns the nanoseconds for one call.
template <class Step>
double ns_per_step(std::chrono::nanoseconds length, Step step) {
    constexpr int steps_between_clock_reads = 1024;
    double steps = 0;
    const Stopwatch watch;
    do {
        for (int i = 0; i < steps_between_clock_reads; ++i) {
            step();
        }
        steps += steps_between_clock_reads;
    } while (watch.elapsed() < length);
    return watch.ns() / steps;
}

/// A caller's place in the source. Clang 14 has no std::source_location.
struct Location {
    const char* file;
    int line;

    static Location current(const char* file = __builtin_FILE(), int line = __builtin_LINE()) {
        return {file, line};
    }
};

/// Ends the process with status 1. Any thread may call it, also from a C callback.
[[noreturn]] void fail(std::string_view why, Location where = Location::current());

/// Fails unless `holds`. `expected` says what should have been so.
inline void check(bool holds, const char* expected, Location where = Location::current()) {
    if (!holds) [[unlikely]] {
        fail(expected, where);
    }
}

/// Fails unless a count or a sum, named by `what`, is as expected.
void check_equal(std::uint64_t actual, std::uint64_t expected, const char* what,
                 Location where = Location::current());

/// Waits without sleeping. After two microseconds it yields between looks, since the thread that it
/// waits for may need this core.
template <class Ready>
void poll_until(Ready ready) {
    constexpr int looks_between_clock_reads = 256;
    for (const Stopwatch watch; watch.elapsed() < std::chrono::microseconds(2);) {
        for (int i = 0; i < looks_between_clock_reads; ++i) {
            if (ready()) return;
        }
    }
    for (const Stopwatch watch; !ready(); std::this_thread::yield()) {
        check(watch.elapsed() < std::chrono::minutes(2), "what is polled for comes");
    }
}

}  // namespace bench
