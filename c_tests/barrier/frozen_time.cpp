// Stands in for the system's monotonic clock, so that a test can stop it.
#include "support.hpp"

#ifdef _WIN32

namespace {

using Counter = int(std::int64_t* ticks);

std::atomic<std::int64_t> frozen_at{0};
Counter* real_counter;

int counter(std::int64_t* ticks) {
    *ticks = frozen_at;
    return *ticks != 0 ? 1 : real_counter(ticks);
}

std::int64_t now() {
    std::int64_t ticks = 0;
    real_counter(&ticks);
    return ticks;
}

__attribute__((constructor)) void stand_in() {
    real_counter = reinterpret_cast<Counter*>(
        test_stand_in("QueryPerformanceCounter", reinterpret_cast<test_function*>(counter)));
}

}  // namespace

#else

#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <ctime>

namespace {

std::atomic<std::int64_t> frozen_at{0};
// It is null while the program starts.
const auto real_clock =
    reinterpret_cast<int (*)(clockid_t, timespec*)>(dlsym(RTLD_NEXT, "clock_gettime"));

std::int64_t now() {
    return test_now_ns();
}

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

#endif

FrozenTime::FrozenTime() {
    frozen_at = now();
}

FrozenTime::~FrozenTime() {
    frozen_at = 0;
}
