// SPDX-License-Identifier: Apache-2.0
// The blocking queue, of `std::unique_ptr<T>`. weir.h has the rules of every call.
//
// A `done` argument runs exactly once if the call gives a Ticket, and otherwise never. An exception
// that it throws is discarded.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "core.hpp"

namespace weir {

/// These mean the same as in weir_queue_options.
struct QueueOptions {
    std::string name{};
    std::size_t capacity = 0;
};

/// Items that are cleared, or left at the end, are deleted.
template <class T>
class Queue : public detail::Owner<weir_queue, weir_queue_destroy> {
public:
    explicit Queue(std::size_t capacity) : Queue(QueueOptions{{}, capacity}) {}

    explicit Queue(const QueueOptions& options) {
        weir_queue_options raw = WEIR_INIT(weir_queue_options);
        raw.name = options.name.c_str();
        raw.capacity =
            static_cast<std::uint32_t>(std::min<std::size_t>(options.capacity, UINT32_MAX));
        raw.on_drop = [](void*, void* item, weir_status) noexcept {
            detail::delete_context<T>(item);
        };
        create(weir_queue_create, &raw);
    }

    /// An item that is refused stays in `item`.
    [[nodiscard]] Status push(std::unique_ptr<T>&& item, Timeout timeout = no_wait) {
        const Status status = detail::check(weir_queue_push(handle(), item.get(), timeout.ns()));
        if (status == Status::ok) static_cast<void>(item.release());
        return status;
    }

    Result<std::unique_ptr<T>> pop(Timeout timeout = forever) {
        void* item = nullptr;
        const Status status = detail::check(weir_queue_pop(handle(), timeout.ns(), &item));
        if (status != Status::ok) return status;
        return std::unique_ptr<T>(static_cast<T*>(item));
    }

    /// `done(Status, std::unique_ptr<T>)` gets the item back if the push fails. If the call itself
    /// fails, the item stays in `item`.
    template <class Done>
    Result<Ticket> push_async(std::unique_ptr<T>&& item, Timeout timeout, Done done) {
        return start(std::move(done), [&](weir_item_fn complete, void* context, Ticket* ticket) {
            // `done` may run, and even replace `item`, before the call returns.
            T* const raw = item.release();
            const weir_status status =
                weir_queue_push_async(handle(), raw, timeout.ns(), complete, context, ticket);
            if (status != WEIR_OK) item.reset(raw);
            return status;
        });
    }

    /// `done` takes what `pop` would give.
    template <class Done>
    Result<Ticket> pop_async(Timeout timeout, Done done) {
        using Popped = Result<std::unique_ptr<T>>;
        return start(
            [done = std::move(done)](Status status, std::unique_ptr<T> item) mutable {
                done(status == Status::ok ? Popped(std::move(item)) : Popped(status));
            },
            [&](weir_item_fn complete, void* context, Ticket* ticket) {
                return weir_queue_pop_async(handle(), timeout.ns(), complete, context, ticket);
            });
    }

    Status cancel(Ticket ticket) { return detail::check(weir_queue_cancel(handle(), ticket)); }

    /// Gives how many items were deleted.
    std::size_t clear() {
        std::size_t count = 0;
        detail::require(weir_queue_clear(handle(), &count));
        return count;
    }

    std::size_t size() const noexcept { return weir_queue_size(handle()); }

    weir_queue_stats stats() const {
        return detail::filled<weir_queue_stats>(weir_queue_get_stats, handle());
    }

    void close() { detail::require(weir_queue_close(handle())); }

private:
    template <class Done, class Call>
    static Result<Ticket> start(Done done, Call call) {
        auto kept = std::make_unique<Done>(std::move(done));
        const auto complete = [](void* context, weir_status status, void* raw) noexcept {
            const std::unique_ptr<Done> owned(static_cast<Done*>(context));
            std::unique_ptr<T> item(static_cast<T*>(raw));
            detail::shield([&] { (*owned)(static_cast<Status>(status), std::move(item)); });
        };
        Ticket ticket = 0;
        const Status status = detail::check(call(+complete, kept.get(), &ticket));
        if (status != Status::ok) return status;
        static_cast<void>(kept.release());
        return ticket;
    }
};

}  // namespace weir
