#include "check.hpp"

#include <unistd.h>

#include <atomic>
#include <cstdarg>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>

namespace soak {
namespace {

constexpr auto relaxed = std::memory_order_relaxed;

std::atomic<std::uint64_t> current_seed{0};
std::atomic<std::uint64_t> progress{0};
std::atomic<const char*> next_awaited{"the start"};

void print_state() {
    weir_text* text = nullptr;
    if (weir_state_export(WEIR_STATE_TEXT, &text) != WEIR_OK) return;
    std::fprintf(stderr, "Weir's state:\n%s", weir_text_data(text));
    weir_text_destroy(text);
}

}  // namespace

void set_seed(std::uint64_t seed) {
    current_seed.store(seed, relaxed);
}

void fail(const char* format, ...) {
    // One failure often causes more, and the first is the one to read.
    static std::atomic<bool> failing{false};
    while (failing.exchange(true)) {
        pause();
    }
    va_list arguments;
    va_start(arguments, format);
    std::fflush(stdout);
    std::fprintf(stderr, "FAILED with seed %ju: ", std::uintmax_t{current_seed.load(relaxed)});
    std::vfprintf(stderr, format, arguments);
    std::fputc('\n', stderr);
    va_end(arguments);
    alarm(30);  // In case the dump hangs too.
    print_state();
    // Not exit: on an abort libFuzzer saves the input, and a debugger stops.
    std::abort();
}

weir_status expect(weir_status status, std::initializer_list<weir_status> allowed,
                   const char* call) {
    const char* message = weir_last_error();
    bool is_allowed = status == WEIR_OK;
    for (const weir_status other : allowed) {
        is_allowed |= status == other;
    }
    if (!is_allowed || (status == WEIR_OK) != (*message == '\0')) {
        fail("%s gave %s with the message \"%s\"", call, weir_status_name(status), message);
    }
    return status;
}

void start_watchdog(unsigned seconds, void (*explain)()) {
    std::thread([=] {
        // It counts naps and not time, so that a suspended process is not taken for a hung one.
        constexpr unsigned naps_per_second = 10;
        std::uint64_t seen = 0;
        for (unsigned naps = 0; naps < seconds * naps_per_second; ++naps) {
            sleep_ns(WEIR_SECONDS(1) / naps_per_second);
            if (progress.load(relaxed) != seen) naps = 0;
            seen = progress.load(relaxed);
        }
        if (explain != nullptr) explain();
        fail("hung for %u s, waiting for %s", seconds, next_awaited.load(relaxed));
    }).detach();
}

void note_progress(const char* awaited) {
    next_awaited.store(awaited, relaxed);
    progress.fetch_add(1, relaxed);
}

std::int64_t now_ns() {
    timespec now{};
    clock_gettime(CLOCK_MONOTONIC, &now);
    return WEIR_SECONDS(now.tv_sec) + now.tv_nsec;
}

void sleep_ns(std::int64_t duration) {
    const timespec time{duration / WEIR_SECONDS(1), duration % WEIR_SECONDS(1)};
    nanosleep(&time, nullptr);
}

}  // namespace soak
