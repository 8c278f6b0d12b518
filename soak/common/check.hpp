// How the driver and the soak fail: at once, with the cause, the seed and Weir's state dump.
#pragma once

#include <weir.h>

#include <cstdint>
#include <initializer_list>

namespace soak {

/// Printed with every failure.
void set_seed(std::uint64_t seed);

[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...);

#define CHECK(condition, promise) \
    ((condition) ? void() : ::soak::fail("%s (%s:%d)", promise, __FILE__, __LINE__))

/// Makes a call, and gives its status: WEIR_OK, or one of those that follow it.
#define CALL(call, ...) ::soak::expect(call, {__VA_ARGS__}, #call)

weir_status expect(weir_status status, std::initializer_list<weir_status> allowed,
                   const char* call);

/// Fails the process once `seconds` pass without a call of `note_progress`. `explain` may be null.
void start_watchdog(unsigned seconds, void (*explain)());
/// `awaited` names what must happen next. It is a literal.
void note_progress(const char* awaited);

std::int64_t now_ns();
void sleep_ns(std::int64_t duration);

/// Only the watchdog ends a wait that never comes true.
template <class Condition>
void eventually(const char* awaited, Condition holds) {
    note_progress(awaited);
    while (!holds()) {
        sleep_ns(WEIR_US(50));
    }
}

}  // namespace soak
