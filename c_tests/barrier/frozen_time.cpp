// Stands in for the C library's clock_gettime, so that a test can stop the monotonic clock.
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

#include "support.hpp"

namespace {

std::atomic<std::int64_t> frozen_at{0};
// It is null while the program starts.
const auto real_clock =
    reinterpret_cast<int (*)(clockid_t, timespec*)>(dlsym(RTLD_NEXT, "clock_gettime"));

}  // namespace

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
extern "C" int clock_gettime(clockid_t clock, timespec* time) noexcept {
    // Any stronger ordering would hide races from ThreadSanitizer.
    const std::int64_t frozen = frozen_at.load(std::memory_order_relaxed);
    if (frozen != 0 && clock == CLOCK_MONOTONIC) {
        *time = {frozen / WEIR_SECONDS(1), frozen % WEIR_SECONDS(1)};
        return 0;
    }
    if (real_clock != nullptr) return real_clock(clock, time);
    return static_cast<int>(syscall(SYS_clock_gettime, clock, time));
}

FrozenTime::FrozenTime() {
    frozen_at = test_now_ns();
}

FrozenTime::~FrozenTime() {
    frozen_at = 0;
}
