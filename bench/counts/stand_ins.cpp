// Takes the place of two of the C library's functions, which would make the counts vary.

#include <sched.h>

#include <atomic>
#include <cstdint>
#include <ctime>

#include "counts/meter.hpp"

namespace {

constexpr std::int64_t second_ns = 1'000'000'000;
constexpr std::int64_t coarse_tick_ns = 4'000'000;

/// Ahead of the kernel's clock, so that a sleep until a deadline does not end at once.
std::atomic<std::int64_t> now_ns{second_ns * second_ns};

}  // namespace

void bench::advance_clock() {
    now_ns += 1000;
}

/// Weir times a larger share of its events when they come slowly, as on a loaded machine.
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
    const std::int64_t exact = now_ns;
    const std::int64_t ns =
        clock == CLOCK_MONOTONIC_COARSE ? exact - exact % coarse_tick_ns : exact;
    *time = {.tv_sec = ns / second_ns, .tv_nsec = ns % second_ns};
    return 0;
}

/// Under Valgrind alone, the real one is a system call.
extern "C" int sched_getcpu() noexcept {
    return 0;
}
