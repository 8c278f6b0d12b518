// SPDX-License-Identifier: Apache-2.0
// The allocator: when memory runs out, a request waits for some to be freed.
//
// Allocators, owners, blocks and memory resources can be destroyed in any order.
#pragma once

#include <algorithm>
#include <cstddef>
#include <functional>
#include <memory_resource>
#include <new>
#include <type_traits>

#include "core.hpp"

namespace weir {

/// What a backend's `allocate` returns. A pointer converts to it, and null means out of memory.
class Attempt {
public:
    Attempt(void* block) noexcept
        : block_(block), status_(block ? Status::ok : Status::out_of_memory) {}
    static Attempt out_of_memory(std::string why) {
        return {Status::out_of_memory, std::move(why)};
    }
    /// A failure that waiting would not mend.
    static Attempt error(std::string why) { return {Status::host_error, std::move(why)}; }

private:
    friend class Allocator;
    Attempt(Status status, std::string why) : status_(status), why_(std::move(why)) {}

    void* block_ = nullptr;
    Status status_;
    std::string why_;
};

/// As weir_allocator_options.
struct AllocatorOptions {
    std::uint64_t limit = 0;
    std::optional<Timeout> timeout;
    Timeout max_hold;
    Timeout poll_interval;
    /// std::bad_alloc counts as out of memory, and any other exception as an error.
    std::function<Attempt(std::size_t size, std::size_t alignment)> allocate;
    std::function<void(void* block, std::size_t size, std::size_t alignment)> free;
    /// An exception counts as 0.
    std::function<std::size_t(std::size_t wanted)> reclaim;
};

/// As weir_memory_request.
struct MemoryRequest {
    std::size_t size = 0;
    std::size_t alignment = 0;
    std::int32_t priority = 0;
    bool reserve_only = false;
};

namespace detail {

/// An allocator, and perhaps one of its owners. Blocks share it, so that they can always be freed.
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
        converted.priority = request.priority;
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

    /// Null for a reservation, and for a size of 0.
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
    Result<std::uint64_t> request_async(const MemoryRequest& request,
                                        std::optional<Timeout> timeout, Done done) const {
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
        std::unique_ptr<Call> call(new Call{handles(), request, std::move(done)});
        const weir_memory_request converted = call->source->to_c(request);
        std::uint64_t ticket = 0;
        const Status status = detail::check(weir_allocator_request_async(
            call->source->allocator.get(), &converted, detail::memory_timeout(timeout),
            Call::finish, call.get(), &ticket));
        if (status != Status::ok) return status;
        static_cast<void>(call.release());
        return ticket;
    }

    /// True if the request's callback gets Status::cancelled.
    bool cancel(std::uint64_t ticket) const {
        return detail::check(weir_allocator_cancel(handles()->allocator.get(), ticket)) ==
               Status::ok;
    }

    /// For a host that keeps track of its blocks itself. It costs no reference count.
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

    /// Wakes the waiters now. The handle goes with the last block.
    ~MemorySource() {
        if (handles_) {
            handles_->owner ? weir_owner_cancel(handles_->owner.get())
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

class Allocator : public MemorySource {
public:
    explicit Allocator(AllocatorOptions options = {}) {
        auto handles = std::make_shared<detail::MemoryHandles>();
        weir_allocator_options converted = WEIR_INIT(weir_allocator_options);
        converted.limit = options.limit;
        if (options.timeout) {
            converted.timeout_ns = options.timeout->ns() > 0 ? options.timeout->ns() : -1;
        }
        converted.max_hold_ns = options.max_hold.ns();
        converted.poll_interval_ns = options.poll_interval.ns();
        converted.allocate = options.allocate ? call_allocate : nullptr;
        converted.free = options.free ? call_free : nullptr;
        converted.reclaim = options.reclaim ? call_reclaim : nullptr;
        converted.context = new AllocatorOptions(std::move(options));
        converted.destroy_context = detail::delete_context<AllocatorOptions>;
        weir_allocator* created = nullptr;
        detail::require(weir_allocator_create(&converted, &created));
        handles->allocator.reset(created, weir_allocator_destroy);
        handles_ = std::move(handles);
    }

    /// The C handle, which stays this object's. Null once moved from.
    weir_allocator* handle() const noexcept {
        return handles_ ? handles_->allocator.get() : nullptr;
    }

    void close() const { detail::require(weir_allocator_close(handle())); }
    void notify() const { detail::require(weir_allocator_notify(handle())); }

    void set_limit(std::uint64_t limit) const {
        detail::require(weir_allocator_set_limit(handle(), limit));
    }

    void inject_faults(std::uint64_t skip, std::uint64_t fail,
                       Status status = Status::out_of_memory) const {
        detail::require(
            weir_allocator_inject_faults(handle(), skip, fail, static_cast<weir_status>(status)));
    }

    weir_allocator_stats stats() const {
        weir_allocator_stats stats = WEIR_INIT(weir_allocator_stats);
        detail::require(weir_allocator_get_stats(handle(), &stats));
        return stats;
    }

private:
    static const AllocatorOptions& host(void* context) noexcept {
        return *static_cast<const AllocatorOptions*>(context);
    }

    static weir_status call_allocate(void* context, std::size_t size, std::size_t alignment,
                                     void** block, char* message,
                                     std::size_t message_size) noexcept {
        const auto failure = [&](Status status, const char* why) {
            static_cast<void>(std::snprintf(message, message_size, "%s", why));
            return static_cast<weir_status>(status);
        };
        const auto attempt = [&] {
            const Attempt result = host(context).allocate(size, alignment);
            *block = result.block_;
            return *block ? WEIR_OK : failure(result.status_, result.why_.c_str());
        };
        return detail::shield(
            [&] {
#if defined(__cpp_exceptions)
                try {
                    return attempt();
                } catch (const std::bad_alloc& exception) {
                    return failure(Status::out_of_memory, exception.what());
                }
#else
                return attempt();
#endif
            },
            [&](const char* what) { return failure(Status::host_error, what); });
    }

    static void call_free(void* context, void* block, std::size_t size,
                          std::size_t alignment) noexcept {
        detail::shield([&] { host(context).free(block, size, alignment); });
    }

    static std::size_t call_reclaim(void* context, std::size_t wanted) noexcept {
        return detail::shield([&] { return host(context).reclaim(wanted); },
                              [](const char*) { return std::size_t{0}; });
    }
};

/// The request or batch that memory is held for. Its requests may end with Status::roll_back or
/// Status::split. Blocks that outlive it still count as its own.
class MemoryOwner : public MemorySource {
public:
    explicit MemoryOwner(const Allocator& allocator, const std::string& name = {},
                         std::int32_t priority = 0) {
        auto handles = std::make_shared<detail::MemoryHandles>();
        handles->allocator = allocator.live().allocator;
        weir_owner_options options = WEIR_INIT(weir_owner_options);
        options.name = name.c_str();
        options.priority = priority;
        weir_owner* created = nullptr;
        detail::require(weir_owner_create(allocator.handle(), &options, &created));
        handles->owner.reset(created);
        handles_ = std::move(handles);
    }

    /// The C handle, which stays this object's. Null once moved from.
    weir_owner* handle() const noexcept { return handles_ ? handles_->owner.get() : nullptr; }

    using MemorySource::cancel;
    /// Ends all of its waiting and later requests.
    void cancel() const { detail::require(weir_owner_cancel(handle())); }

    void set_idle(bool idle) const { detail::require(weir_owner_set_idle(handle(), idle ? 1 : 0)); }

    weir_owner_stats stats() const {
        weir_owner_stats stats = WEIR_INIT(weir_owner_stats);
        detail::require(weir_owner_get_stats(handle(), &stats));
        return stats;
    }
};

/// What a MemoryResource throws. It keeps its message without the heap.
class AllocationError : public std::bad_alloc {
public:
    AllocationError(Status status, const char* message) noexcept : status_(status) {
        static_cast<void>(std::snprintf(message_, sizeof message_, "%s", message));
    }
    Status status() const noexcept { return status_; }
    const char* what() const noexcept override { return message_; }

private:
    Status status_;
    char message_[768] = {};
};

/// Lets std::pmr containers use an allocator or an owner whose blocks the CPU can address.
class MemoryResource final : public std::pmr::memory_resource {
public:
    explicit MemoryResource(const MemorySource& source, std::optional<Timeout> timeout = {})
        : source_(source.handles()), timeout_ns_(detail::memory_timeout(timeout)) {}

private:
    // A memory resource must give a real block even for a size of 0.
    static std::size_t real(std::size_t size) noexcept { return std::max<std::size_t>(size, 1); }

    void* do_allocate(std::size_t size, std::size_t alignment) override {
        void* block = nullptr;
        const auto status =
            static_cast<Status>(source_->allocate(real(size), alignment, timeout_ns_, &block));
        if (status != Status::ok) {
#if defined(__cpp_exceptions)
            throw AllocationError(status, last_error());
#else
            detail::fail(status, last_error());
#endif
        }
        return block;
    }

    void do_deallocate(void* block, std::size_t size, std::size_t alignment) override {
        source_->free(block, real(size), alignment);
    }

    bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
        return this == &other;
    }

    std::shared_ptr<const detail::MemoryHandles> source_;
    std::int64_t timeout_ns_;
};

}  // namespace weir
