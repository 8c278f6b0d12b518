// SPDX-License-Identifier: Apache-2.0
// The blocking queue, of `std::unique_ptr<T>`. weir.h has the rules of every call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <utility>

#include "core.hpp"

namespace weir {

/// Items that are cleared, or left at the end, are deleted.
template <class T>
class Queue : public detail::Owner<weir_queue, weir_queue_destroy> {
public:
    explicit Queue(std::size_t capacity) {
        weir_queue_options raw = WEIR_INIT(weir_queue_options);
        raw.capacity = capacity < UINT32_MAX ? static_cast<std::uint32_t>(capacity) : UINT32_MAX;
        raw.on_drop = [](void*, void* item) noexcept { detail::delete_context<T>(item); };
        create(weir_queue_create, &raw);
    }

    /// An item that is refused stays in `item`.
    [[nodiscard]] Status push(std::unique_ptr<T>&& item, Timeout timeout) {
        const Status status = detail::check(weir_queue_push(handle(), item.get(), timeout.ns()));
        if (status == Status::ok) static_cast<void>(item.release());
        return status;
    }

    Result<std::unique_ptr<T>> pop(Timeout timeout) {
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
    std::size_t capacity() const noexcept { return weir_queue_capacity(handle()); }
    void close() { detail::require(weir_queue_close(handle())); }
};

}  // namespace weir
