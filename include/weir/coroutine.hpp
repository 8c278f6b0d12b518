// SPDX-License-Identifier: Apache-2.0
// Every wait of Weir as something to `co_await`, for C++20. weir.hpp does not include this file.
//
//     auto batch = co_await weir::co::dequeue(instance).on(post, stop);
//
// `post` queues a function on the host's executor, and `stop` is an optional std::stop_token. Each
// function here takes the arguments of the method with the same name, and starts nothing by itself.
// The object must outlive the wait, and so must the coroutine: to end it early, stop it or close.
//
// `enqueue`, `submit` and `push` take a reference to the caller's unique_ptr, which must outlive
// the wait too. As with the methods, an item that is refused stays in it. Unlike the methods, they
// wait for room by default.
#pragma once

#if __cplusplus < 202002L && !(defined(_MSVC_LANG) && _MSVC_LANG >= 202002L)
#error "weir/coroutine.hpp needs C++20; the callback forms in weir.hpp need only C++17"
#endif

#include <atomic>
#include <coroutine>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <type_traits>
#include <utility>
#include <variant>
#include <vector>

#include "../weir.hpp"

namespace weir::co {

namespace detail {

enum class Begins { unless_stopped, always };

// The result of a wait that could not begin, with the item that it was to offer.

template <class R>
R refusal(Status status, std::monostate& /*item*/) {
    return R{status};
}

template <class R>
R refusal(Status status, Message& message) {
    return {status, message.micro_batch, std::move(message.body)};
}

/// Joins the callback of a wait with the call that began it, since either may come first. The
/// handler runs after both, and when no stop callback can use the object any more.
template <class R, class Object, class Handler>
struct Join {
    struct Cancel {
        Object* object;
        Ticket ticket;

        void operator()() const noexcept {
            weir::detail::shield([&] { static_cast<void>(object->cancel(ticket)); });
        }
    };

    explicit Join(Handler given) : handler(std::move(given)) {}

    void arrive() {
        if (missing.fetch_sub(1) > 1) return;
        on_stop.reset();
        std::move(handler)(*std::move(result));
    }

    Handler handler;
    std::optional<R> result;
    std::optional<std::stop_callback<Cancel>> on_stop;
    std::atomic<int> missing{2};
};

template <class Wait, class Post>
class [[nodiscard]] Awaiter {
public:
    using Value = typename Wait::Value;

    Awaiter(Wait wait, Post post, std::stop_token stop)
        : wait_(std::move(wait)), post_(std::move(post)), stop_(std::move(stop)) {}

    bool await_ready() const noexcept { return false; }

    void await_suspend(std::coroutine_handle<> coroutine) {
        // The coroutine may end this object while `post` still runs, so the handler owns that.
        std::move(wait_).start(stop_,
                               [this, coroutine, post = std::move(post_)](Value value) mutable {
                                   value_.emplace(std::move(value));
                                   post([coroutine] { coroutine.resume(); });
                               });
    }

    Value await_resume() { return *std::move(value_); }

private:
    Wait wait_;
    Post post_;
    std::stop_token stop_;
    std::optional<Value> value_;
};

}  // namespace detail

/// A wait that has not begun, whose result is an `R`. A stop ends it with Status::cancelled, unless
/// it has ended by then. If the stop came first, only a close begins.
template <class R, class Object, class Item, class Begin>
class [[nodiscard]] Wait {
public:
    using Value = R;

    Wait(Object& object, Item item, Begin begin, detail::Begins when)
        : object_(&object), item_(std::move(item)), begin_(std::move(begin)), when_(when) {}

    /// Gives the awaitable. `post(function)` must queue the function, and not throw. It is called
    /// once, on any thread, and the coroutine goes on where the function runs.
    template <class Post>
    auto on(Post post, std::stop_token stop = {}) && {
        return detail::Awaiter<Wait, Post>(std::move(*this), std::move(post), std::move(stop));
    }

    /// Begins the wait, and calls `handler(R)` once, on any thread. This is for a library whose
    /// coroutines await only its own types, as Asio's do.
    template <class Handler>
    void start(const std::stop_token& stop, Handler handler) && {
        using Join = detail::Join<R, Object, Handler>;
        const auto join = std::make_shared<Join>(std::move(handler));
        const auto done = [join](R result) {
            join->result.emplace(std::move(result));
            join->arrive();
        };
        const bool begins = when_ == detail::Begins::always || !stop.stop_requested();
        const Result<Ticket> ticket =
            begins ? begin_(item_, done) : Result<Ticket>(Status::cancelled);
        if (ticket) {
            join->on_stop.emplace(stop, typename Join::Cancel{object_, *ticket});
        } else {
            done(detail::refusal<R>(ticket.status(), item_));
        }
        join->arrive();
    }

private:
    Object* object_;
    Item item_;
    Begin begin_;
    detail::Begins when_;
};

namespace detail {

/// `begin(message, done)` calls a callback form, which takes the body only if it gives a ticket.
template <class Begin>
auto send(Carrier& carrier, Message message, Begin begin) {
    return Wait<PostResult, Carrier, Message, Begin>(carrier, std::move(message), std::move(begin),
                                                     Begins::unless_stopped);
}

/// `begin(done)` calls a callback form.
template <class R, class Object, class Begin>
auto wait(Object& object, Begin begin, Begins when = Begins::unless_stopped) {
    auto call = [begin = std::move(begin)](std::monostate&, auto done) { return begin(done); };
    return Wait<R, Object, std::monostate, decltype(call)>(object, {}, std::move(call), when);
}

/// The callback of an enqueue, a submit or a push. It puts a refused item back in `place`.
template <class T, class Done>
auto giving_back(std::unique_ptr<T>& place, Done done) {
    return [&place, done](auto result, std::unique_ptr<T> refused) {
        if (refused) place = std::move(refused);
        done(std::move(result));
    };
}

}  // namespace detail

// The scheduler

template <class T>
auto enqueue(Model<T>& model, std::unique_ptr<T>& payload, const PayloadOptions& options = {},
             Timeout timeout = forever) {
    return detail::wait<Result<Ticket>>(model, [=, &model, &payload](auto done) {
        auto settle = detail::giving_back(payload, done);
        return model.enqueue_async(std::move(payload), options, timeout, std::move(settle));
    });
}

/// For an Instance<T> or a Selector<T>.
template <template <class> class Source, class T>
auto dequeue(Source<T>& source, Timeout timeout = forever) {
    return detail::wait<Result<Batch<T>>>(
        source, [=, &source](auto done) { return source.dequeue_async(timeout, done); });
}

/// For a Scheduler, a Model, an Instance or a Generator. A stop ends the wait, but not the closing,
/// even if the stop came first.
template <class Object>
auto close(Object& object, CloseMode mode = CloseMode::drain, Timeout timeout = forever) {
    const auto begin = [=, &object](auto done) { return object.close_async(mode, timeout, done); };
    return detail::wait<Status>(object, begin, detail::Begins::always);
}

// The generator

/// The wait keeps a copy of the prompt. A stop that comes just as the sequence is accepted cancels
/// the sequence.
template <class T>
auto submit(Generator<T>& generator, std::unique_ptr<T>& request, Tokens prompt,
            const SequenceOptions& options = {}, Timeout timeout = forever) {
    std::vector<Token> copy(prompt.begin(), prompt.end());
    auto begin = [=, &generator, &request, tokens = std::move(copy)](auto done) {
        auto settle = detail::giving_back(request, done);
        return generator.submit_async(std::move(request), tokens, options, timeout,
                                      std::move(settle));
    };
    return detail::wait<Result<Ticket>>(generator, std::move(begin));
}

template <class T>
auto next(Generator<T>& generator, Timeout timeout = forever) {
    return detail::wait<Result<Step<T>>>(
        generator, [=, &generator](auto done) { return generator.next_async(timeout, done); });
}

// The allocator

/// For an Allocator or a MemoryOwner.
template <class Source>
auto request(Source& source, const MemoryRequest& wanted, std::optional<Timeout> timeout = {}) {
    return detail::wait<Result<Memory>>(
        source, [=, &source](auto done) { return source.request_async(wanted, timeout, done); });
}

// The barriers. A stop withdraws no arrival.

inline auto wait(Barrier& barrier, MemberId member, std::uint64_t round, Timeout timeout) {
    return detail::wait<Round>(barrier, [=, &barrier](auto done) {
        return barrier.wait_async(member, round, timeout, done);
    });
}

inline auto arrive_and_wait(Barrier& barrier, MemberId member, std::uint64_t round,
                            Timeout timeout) {
    return detail::wait<Round>(barrier, [=, &barrier](auto done) {
        return barrier.arrive_and_wait_async(member, round, timeout, done);
    });
}

template <class Request>
auto wait_members(Coordinator<Request>& coordinator, std::size_t count, Timeout timeout) {
    return detail::wait<Round>(coordinator, [=, &coordinator](auto done) {
        return coordinator.wait_members_async(count, timeout, done);
    });
}

template <class Request>
auto wait(Coordinator<Request>& coordinator, Until until, const std::string& name,
          Timeout timeout) {
    return detail::wait<Round>(coordinator, [=, &coordinator](auto done) {
        return coordinator.wait_async(until, name, timeout, done);
    });
}

template <class Request>
auto arrive(Coordinator<Request>& coordinator, const std::string& phase, Member member,
            Timeout timeout) {
    return detail::wait<Round>(coordinator, [=, &coordinator](auto done) {
        return coordinator.arrive_async(phase, member, timeout, done);
    });
}

template <class Request>
auto dispatch(Coordinator<Request>& coordinator, const std::string& phase, Member member,
              Request& request, Timeout timeout) {
    return detail::wait<Round>(coordinator, [=, &coordinator, &request](auto done) {
        return coordinator.dispatch_async(phase, member, request, timeout, done);
    });
}

/// As with the blocking form, the value lasts only until the variable is withdrawn.
template <class Request>
auto wait_variable(Coordinator<Request>& coordinator, const std::string& name,
                   std::uint64_t after_version, Timeout timeout) {
    return detail::wait<Result<Variable>>(coordinator, [=, &coordinator](auto done) {
        return coordinator.wait_variable_async(name, after_version, timeout, done);
    });
}

inline auto arrive_and_wait(Monitor& monitor, RoundKind kind, MemberId member, std::uint64_t round,
                            Timeout timeout) {
    return detail::wait<Round>(monitor, [=, &monitor](auto done) {
        return monitor.arrive_and_wait_async(kind, member, round, timeout, done);
    });
}

inline auto wait_ready(Monitor& monitor, Timeout timeout) {
    return detail::wait<Round>(
        monitor, [=, &monitor](auto done) { return monitor.wait_ready_async(timeout, done); });
}

// The queue

template <class T>
auto push(Queue<T>& queue, std::unique_ptr<T>& item, Timeout timeout = forever) {
    return detail::wait<Status>(queue, [=, &queue, &item](auto done) {
        auto settle = detail::giving_back(item, done);
        return queue.push_async(std::move(item), timeout, std::move(settle));
    });
}

template <class T>
auto pop(Queue<T>& queue, Timeout timeout = forever) {
    return detail::wait<Result<std::unique_ptr<T>>>(
        queue, [=, &queue](auto done) { return queue.pop_async(timeout, done); });
}

// The carrier

inline auto wait(Carrier& carrier, Timeout timeout = forever) {
    return detail::wait<RunResult>(
        carrier, [=, &carrier](auto done) { return carrier.wait_async(timeout, done); });
}

/// Gives a PostResult.
inline auto post(Carrier& carrier, Message message, Timeout timeout) {
    const auto begin = [=, &carrier](Message& item, auto done) {
        return carrier.post_async(std::move(item), timeout, done);
    };
    return detail::send(carrier, std::move(message), begin);
}

/// Gives a PostResult.
inline auto submit(Carrier& carrier, std::int64_t source, Body body, Timeout timeout) {
    Message message;
    message.body = std::move(body);
    const auto begin = [=, &carrier](Message& item, auto done) {
        return carrier.submit_async(source, std::move(item.body), timeout, done);
    };
    return detail::send(carrier, std::move(message), begin);
}

}  // namespace weir::co
