// Takes the place of the C library's clock, which would make the counts vary.

#include <atomic>
#include <cstdint>
#include <ctime>

#include "counts/meter.hpp"

namespace {

constexpr std::int64_t second_ns = 1'000'000'000;

/// Ahead of the kernel's clock, so that a sleep until a deadline does not end at once.
std::atomic<std::int64_t> now_ns{second_ns * second_ns};

}  // namespace

void bench::advance_clock() {
    now_ns += 1000;
}

extern "C" int clock_gettime(clockid_t /*clock*/, timespec* time) noexcept {
    const std::int64_t ns = now_ns;
    *time = {.tv_sec = ns / second_ns, .tv_nsec = ns % second_ns};
    return 0;
}
