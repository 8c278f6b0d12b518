// SPDX-License-Identifier: Apache-2.0
// The blocking queue, of `std::unique_ptr<T>`. weir.h has the rules of every call.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "core.hpp"

namespace weir {

/// As weir_queue_options.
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
};

}  // namespace weir
