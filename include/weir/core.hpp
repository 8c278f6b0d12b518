// SPDX-License-Identifier: Apache-2.0
// What all parts of the C++ wrapper share: statuses, timeouts, owners and callbacks.
//
// Routine outcomes (timeout, full, closed and the like) are values. Misuse throws weir::Error, or,
// under -fno-exceptions, prints its message and aborts. weir.h has the rules of every call.
#pragma once

// Microsoft's compiler leaves __cplusplus at 199711 by default, and tells the truth in _MSVC_LANG.
#if __cplusplus < 201703L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 201703L)
#error "weir.hpp needs C++17: pass -std=c++17, or in CMake target_compile_features(... cxx_std_17)"
#endif

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <utility>

#include "../weir.h"

namespace weir {

/// The codes of weir.h, which explains each.
enum class Status : weir_status {
    ok = WEIR_OK,
    timeout = WEIR_TIMEOUT,
    full = WEIR_FULL,
    closed = WEIR_CLOSED,
    cancelled = WEIR_CANCELLED,
    expired = WEIR_EXPIRED,
    removed = WEIR_REMOVED,
    invalid_argument = WEIR_INVALID_ARGUMENT,
    invalid_state = WEIR_INVALID_STATE,
    not_found = WEIR_NOT_FOUND,
    already_exists = WEIR_ALREADY_EXISTS,
    too_large = WEIR_TOO_LARGE,
    out_of_memory = WEIR_OUT_OF_MEMORY,
    roll_back = WEIR_ROLL_BACK,
    split = WEIR_SPLIT,
    members_missing = WEIR_MEMBERS_MISSING,
    no_members = WEIR_NO_MEMBERS,
    stalled = WEIR_STALLED,
    host_error = WEIR_HOST_ERROR,
    system_error = WEIR_SYSTEM_ERROR,
    internal_error = WEIR_INTERNAL_ERROR,
    max_length = WEIR_MAX_LENGTH,
};

inline const char* name(Status status) noexcept {
    return weir_status_name(static_cast<weir_status>(status));
}

/// The message of this thread's latest call that gave a status.
inline const char* last_error() noexcept {
    return weir_last_error();
}

/// For a callback to fail with a message, without an exception.
[[nodiscard]] inline Status failure(const std::string& message,
                                    Status status = Status::host_error) noexcept {
    return static_cast<Status>(weir_fail(static_cast<weir_status>(status), message.c_str()));
}

inline const char* version() noexcept {
    return weir_version();
}

class Error : public std::runtime_error {
public:
    Error(Status status, const std::string& message)
        : std::runtime_error(message), status_(status) {}
    Status status() const noexcept { return status_; }

private:
    Status status_;
};

/// Any std::chrono duration. One that is too long for 64-bit nanoseconds has no end.
class Timeout {
public:
    constexpr Timeout() noexcept = default;

    template <class Rep, class Period>
    constexpr Timeout(std::chrono::duration<Rep, Period> duration) noexcept {
        const double ns = std::chrono::duration<double, std::nano>(duration).count();
        if (ns >= 9.2e18) {
            ns_ = WEIR_FOREVER;
        } else if (ns > 0) {
            ns_ = ns < 9e15 ? std::chrono::ceil<std::chrono::nanoseconds>(duration).count()
                            : static_cast<std::int64_t>(ns);
        } else if (ns < 0) {
            ns_ = -1;  // in an option, 0 would mean the default
        }
    }

    constexpr std::int64_t ns() const noexcept { return ns_; }

private:
    std::int64_t ns_ = WEIR_NO_WAIT;
};

/// What closing does with work that was accepted: lets it run, or drops what has not started.
enum class CloseMode : weir_close_mode { drain = WEIR_DRAIN, abort = WEIR_ABORT };

/// Names something that was accepted and waits, for cancelling it.
using Ticket = weir_ticket;

inline constexpr Timeout no_wait{};
inline constexpr Timeout forever{std::chrono::nanoseconds(WEIR_FOREVER)};

inline void set_spin_limit(Timeout limit) noexcept {
    weir_set_spin_limit(limit.ns());
}

namespace detail {

[[noreturn]] inline void fail(Status status, const char* message) {
#if defined(__cpp_exceptions)
    throw Error(status, message);
#else
    (void)std::fprintf(stderr, "weir: %s: %s\n", name(status), message);
    std::abort();
#endif
}

/// For a call that has no routine way to fail.
inline void require(weir_status code) {
    if (code != WEIR_OK) {
        fail(static_cast<Status>(code), weir_last_error());
    }
}

/// For a call with routine outcomes, which become values. Misuse and faults do not.
inline Status check(weir_status code) {
    if (code == WEIR_INVALID_ARGUMENT || code == WEIR_SYSTEM_ERROR || code == WEIR_INTERNAL_ERROR) {
        fail(static_cast<Status>(code), weir_last_error());
    }
    return static_cast<Status>(code);
}

template <auto Destroy>
struct Destroyer {
    template <class Handle>
    void operator()(Handle* handle) const noexcept {
        Destroy(handle);
    }
};

/// The base of every move-only owner of a C handle.
template <class Handle, auto Destroy>
class Owner {
public:
    /// The C handle, which stays this object's. Null once moved from.
    Handle* handle() const noexcept { return handle_.get(); }

protected:
    Owner() noexcept = default;
    explicit Owner(Handle* handle) noexcept : handle_(handle) {}

    /// Calls a C `create` function with `arguments` and a place for the handle.
    template <class Create, class... Arguments>
    void create(Create call, Arguments... arguments) {
        Handle* created = nullptr;
        require(call(arguments..., &created));
        handle_.reset(created);
    }

    std::unique_ptr<Handle, Destroyer<Destroy>> handle_;
};

/// The `destroy_context` of a context that was made with `new`.
template <class Context>
void delete_context(void* context) noexcept {
    delete static_cast<Context*>(context);
}

/// Runs a host's callback so that no exception reaches Weir. If one is thrown, the result is that
/// of `on_exception`, which gets its message.
template <class Body, class OnException>
auto shield(Body&& body, [[maybe_unused]] OnException&& on_exception) noexcept -> decltype(body()) {
#if defined(__cpp_exceptions)
    try {
        return body();
    } catch (const std::exception& exception) {
        return on_exception(exception.what());
    } catch (...) {
        return on_exception("an exception that is no std::exception");
    }
#else
    return body();
#endif
}

/// The same for a callback that has nobody to report to: its exception is discarded.
template <class Body>
void shield(Body&& body) noexcept {
    shield([&] { body(); }, [](const char*) {});
}

/// Runs a callback that returns void or a Status, and turns an exception into a failure.
template <class Callback>
weir_status attempt(Callback&& callback) noexcept {
    const auto run = [&]() -> weir_status {
        if constexpr (std::is_void_v<decltype(callback())>) {
            callback();
            return WEIR_OK;
        } else {
            const Status status = callback();
            return static_cast<weir_status>(status);
        }
    };
    return shield(run, [](const char* what) { return weir_fail(WEIR_HOST_ERROR, what); });
}

/// A struct that a C call fills.
template <class Struct, class Call, class... Arguments>
Struct filled(Call call, Arguments... arguments) {
    Struct result{};
    result.struct_size = sizeof(Struct);
    require(call(arguments..., &result));
    return result;
}

}  // namespace detail

/// A value, or the routine outcome that prevented it. True if there is a value.
template <class T>
class [[nodiscard]] Result {
public:
    Result(T&& value) : value_(std::move(value)) {}
    Result(const T& value) : value_(value) {}
    Result(Status status) noexcept : status_(status) {}

    explicit operator bool() const noexcept { return value_.has_value(); }
    Status status() const noexcept { return status_; }

    /// Using a value that is not there is misuse.
    T& operator*() & { return value(*this); }
    const T& operator*() const& { return value(*this); }
    T operator*() && { return std::move(value(*this)); }
    T* operator->() { return std::addressof(value(*this)); }
    const T* operator->() const { return std::addressof(value(*this)); }

private:
    template <class Self>
    static auto& value(Self& self) {
        if (!self.value_) {
            detail::fail(self.status_, name(self.status_));
        }
        return *self.value_;
    }

    std::optional<T> value_;
    Status status_ = Status::ok;
};

namespace detail {

/// `value` if the call succeeded.
template <class T>
Result<T> result(weir_status code, T value) {
    const Status status = check(code);
    return status == Status::ok ? Result<T>(std::move(value)) : Result<T>(status);
}

/// The text that a C function makes from `arguments`.
template <class Make, class... Arguments>
std::string text(Make call, Arguments... arguments) {
    weir_text* made = nullptr;
    require(call(arguments..., &made));
    const std::unique_ptr<weir_text, Destroyer<weir_text_destroy>> owned(made);
    return {weir_text_data(made), weir_text_size(made)};
}

/// Starts a callback form. `call` makes the C call, given its `done`, its context and a place for
/// its ticket. The C `done` passes a Status and `Given` on to `done`, and discards its exceptions.
template <class... Given, class Done, class Call>
Result<Ticket> begin_wait(Done done, Call call) {
    auto kept = std::make_unique<Done>(std::move(done));
    void (*const complete)(void*, weir_status, Given...) = [](void* context, weir_status status,
                                                              Given... given) noexcept {
        const std::unique_ptr<Done> owned(static_cast<Done*>(context));
        shield([&] { (*owned)(static_cast<Status>(status), given...); });
    };
    Ticket ticket = 0;
    const Status status = check(call(complete, static_cast<void*>(kept.get()), &ticket));
    if (status != Status::ok) return status;
    static_cast<void>(kept.release());
    return ticket;
}

template <class Close, class Handle, class Done>
Result<Ticket> close_async(Close call, Handle* handle, CloseMode mode, Timeout timeout, Done done) {
    return begin_wait(std::move(done), [&](auto... completion) {
        return call(handle, static_cast<weir_close_mode>(mode), timeout.ns(), completion...);
    });
}

template <class Close, class Handle>
Status close(Close call, Handle* handle, CloseMode mode, Timeout timeout) {
    return check(call(handle, static_cast<weir_close_mode>(mode), timeout.ns()));
}

}  // namespace detail
}  // namespace weir
