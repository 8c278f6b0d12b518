// SPDX-License-Identifier: Apache-2.0
// Asking an allocator or an owner for memory, and what comes back.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <new>
#include <optional>
#include <utility>

#include "../core.hpp"

namespace weir {

/// The fields are those of weir_memory_request.
struct MemoryRequest {
    std::size_t size = 0;
    std::size_t alignment = 0;
    std::int32_t urgency = 0;
    bool reserve_only = false;
};

namespace detail {

/// An allocator, and perhaps one of its owners. Blocks share this, so that they can always be
/// freed.
struct MemoryHandles {
    std::shared_ptr<weir_allocator> allocator;
    std::unique_ptr<weir_owner, Destroyer<weir_owner_destroy>> owner;

    weir_status allocate(std::size_t size, std::size_t alignment, std::int64_t timeout_ns,
                         void** block) const noexcept {
        return owner ? weir_owner_allocate(owner.get(), size, alignment, timeout_ns, block)
                     : weir_allocator_allocate(allocator.get(), size, alignment, timeout_ns, block);
    }

    weir_status free(void* block, std::size_t size, std::size_t alignment) const noexcept {
        return owner ? weir_owner_free(owner.get(), block, size, alignment)
                     : weir_allocator_free(allocator.get(), block, size, alignment);
    }

    weir_status release(std::size_t size) const noexcept {
        return owner ? weir_owner_release(owner.get(), size)
                     : weir_allocator_release(allocator.get(), size);
    }

    weir_memory_request to_c(const MemoryRequest& request) const noexcept {
        weir_memory_request converted = WEIR_INIT(weir_memory_request);
        converted.size = request.size;
        converted.alignment = request.alignment;
        converted.urgency = request.urgency;
        converted.reserve_only = request.reserve_only ? 1 : 0;
        converted.owner = owner.get();
        return converted;
    }
};

inline std::int64_t memory_timeout(std::optional<Timeout> timeout) noexcept {
    return timeout ? timeout->ns() : WEIR_DEFAULT_TIMEOUT;
}

}  // namespace detail

/// A block or a reservation, which goes back when this is destroyed.
class Memory {
public:
    Memory() noexcept = default;
    Memory(Memory&& other) noexcept { swap(other); }
    Memory& operator=(Memory other) noexcept {
        swap(other);
        return *this;
    }
    ~Memory() {
        if (source_) {
            data_ ? source_->free(data_, size_, alignment_) : source_->release(size_);
        }
    }

    /// This is null for a reservation, and for a size of 0.
    void* data() const noexcept { return data_; }
    std::size_t size() const noexcept { return size_; }
    void reset() noexcept { *this = Memory(); }

private:
    friend class MemorySource;
    Memory(std::shared_ptr<const detail::MemoryHandles> source, void* data,
           const MemoryRequest& request) noexcept
        : source_(std::move(source)),
          data_(data),
          size_(request.size),
          alignment_(request.alignment) {}

    void swap(Memory& other) noexcept {
        std::swap(source_, other.source_);
        std::swap(data_, other.data_);
        std::swap(size_, other.size_);
        std::swap(alignment_, other.alignment_);
    }

    std::shared_ptr<const detail::MemoryHandles> source_;
    void* data_ = nullptr;
    std::size_t size_ = 0;
    std::size_t alignment_ = 0;
};

/// What an Allocator and a MemoryOwner both do. Without a timeout, the allocator's own applies.
class MemorySource {
public:
    Result<Memory> allocate(std::size_t size, std::size_t alignment = 0,
                            std::optional<Timeout> timeout = {}) const {
        return request({size, alignment}, timeout);
    }

    Result<Memory> reserve(std::size_t size, std::optional<Timeout> timeout = {}) const {
        return request({size, 0, 0, true}, timeout);
    }

    Result<Memory> request(const MemoryRequest& request,
                           std::optional<Timeout> timeout = {}) const {
        auto source = handles();
        const weir_memory_request converted = source->to_c(request);
        void* data = nullptr;
        const Status status = detail::check(weir_allocator_request(
            source->allocator.get(), &converted, detail::memory_timeout(timeout), &data));
        if (status != Status::ok) return status;
        return Memory(std::move(source), data, request);
    }

    /// Gives a ticket for `cancel`, and calls `done(Result<Memory>)` once, perhaps before it
    /// returns. If it gives no ticket, `done` never runs.
    template <class Done>
    Result<Ticket> request_async(const MemoryRequest& request, std::optional<Timeout> timeout,
                                 Done done) const {
        struct Call {
            std::shared_ptr<const detail::MemoryHandles> source;
            MemoryRequest request;
            Done done;

            static void finish(void* context, weir_status status, void* data) noexcept {
                const std::unique_ptr<Call> call(static_cast<Call*>(context));
                detail::shield([&] {
                    call->done(status == WEIR_OK
                                   ? Result<Memory>(Memory(call->source, data, call->request))
                                   : Result<Memory>(static_cast<Status>(status)));
                });
            }
        };
        std::unique_ptr<Call> call(new (std::nothrow) Call{handles(), request, std::move(done)});
        if (!call) {
            return static_cast<Status>(
                weir_fail(WEIR_OUT_OF_MEMORY, "no memory is left to keep the callback"));
        }
        const weir_memory_request converted = call->source->to_c(request);
        Ticket ticket = 0;
        const Status status = detail::check(weir_allocator_request_async(
            call->source->allocator.get(), &converted, detail::memory_timeout(timeout),
            Call::finish, call.get(), &ticket));
        if (status != Status::ok) return status;
        static_cast<void>(call.release());
        return ticket;
    }

    /// On Status::ok, the request's callback gets Status::cancelled. If the request has ended
    /// already, this returns Status::not_found.
    Status cancel(Ticket ticket) const {
        return detail::check(weir_allocator_cancel(handles()->allocator.get(), ticket));
    }

    /// This is for a host that keeps track of its blocks itself, and saves a reference count.
    Result<void*> allocate_raw(std::size_t size, std::size_t alignment = 0,
                               std::optional<Timeout> timeout = {}) const {
        void* block = nullptr;
        const Status status = detail::check(
            live().allocate(size, alignment, detail::memory_timeout(timeout), &block));
        if (status != Status::ok) return status;
        return block;
    }

    void free_raw(void* block, std::size_t size, std::size_t alignment = 0) const {
        detail::require(live().free(block, size, alignment));
    }

protected:
    MemorySource() noexcept = default;
    MemorySource(MemorySource&&) noexcept = default;
    MemorySource& operator=(MemorySource&& other) noexcept {
        if (this != &other) {
            const MemorySource replaced(std::move(*this));
            handles_ = std::move(other.handles_);
        }
        return *this;
    }

    /// Closes the source, which ends its waits. The C handle lives until the last block is freed.
    ~MemorySource() {
        if (handles_) {
            handles_->owner ? weir_owner_close(handles_->owner.get())
                            : weir_allocator_close(handles_->allocator.get());
        }
    }

    const detail::MemoryHandles& live() const {
        if (!handles_) detail::fail(Status::invalid_argument, "the object was moved from");
        return *handles_;
    }

    std::shared_ptr<const detail::MemoryHandles> handles() const { return {handles_, &live()}; }

    std::shared_ptr<detail::MemoryHandles> handles_;

private:
    friend class MemoryOwner;
    friend class MemoryResource;
};

}  // namespace weir
