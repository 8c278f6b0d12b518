// SPDX-License-Identifier: Apache-2.0
// The allocator: when memory runs out, a request waits for some to be freed.
//
// Allocators, owners, blocks and memory resources can be destroyed in any order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <new>
#include <optional>
#include <string>
#include <utility>

#include "allocator/memory.hpp"
#include "allocator/resource.hpp"
#include "core.hpp"

namespace weir {

/// What a backend's `allocate` returns. A pointer converts to it, and null means out of memory.
class AllocationAttempt {
public:
    AllocationAttempt(void* block) noexcept
        : block_(block), status_(block ? Status::ok : Status::out_of_memory) {}
    static AllocationAttempt out_of_memory(std::string why) {
        return {Status::out_of_memory, std::move(why)};
    }
    /// A failure that waiting would not mend.
    static AllocationAttempt error(std::string why) { return {Status::host_error, std::move(why)}; }

private:
    friend class Allocator;
    AllocationAttempt(Status status, std::string why) : status_(status), why_(std::move(why)) {}

    void* block_ = nullptr;
    Status status_;
    std::string why_;
};

/// The fields are those of weir_allocator_options.
struct AllocatorOptions {
    std::string name{};
    std::uint64_t limit = 0;
    std::optional<Timeout> timeout{};
    Timeout max_hold{};
    Timeout poll_interval{};
    /// std::bad_alloc counts as out of memory, and any other exception as an error.
    std::function<AllocationAttempt(std::size_t size, std::size_t alignment)> allocate{};
    std::function<void(void* block, std::size_t size, std::size_t alignment)> free{};
    /// An exception counts as 0.
    std::function<std::size_t(std::size_t wanted)> reclaim{};
};

/// A source of memory, with its limit and its waiters. Destroying it closes it.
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
        auto* const context = new AllocatorOptions(std::move(options));
        converted.name = context->name.c_str();
        converted.context = context;
        converted.destroy_context = detail::delete_context<AllocatorOptions>;
        weir_allocator* created = nullptr;
        detail::require(weir_allocator_create(&converted, &created));
        handles->allocator.reset(created, weir_allocator_destroy);
        handles_ = std::move(handles);
    }

    /// The C handle, which this object keeps owning. It is null after a move.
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
        return detail::filled<weir_allocator_stats>(weir_allocator_get_stats, handle());
    }

private:
    static const AllocatorOptions& host(void* context) noexcept {
        return *static_cast<const AllocatorOptions*>(context);
    }

    static weir_status call_allocate(void* context, std::size_t size, std::size_t alignment,
                                     void** block) noexcept {
        const auto fail = [](Status status, const char* why) {
            const auto code = static_cast<weir_status>(status);
            return *why == '\0' ? code : weir_fail(code, why);
        };
        const auto attempt = [&] {
            const AllocationAttempt result = host(context).allocate(size, alignment);
            *block = result.block_;
            return *block ? WEIR_OK : fail(result.status_, result.why_.c_str());
        };
        return detail::shield(
            [&] {
#if defined(__cpp_exceptions)
                try {
                    return attempt();
                } catch (const std::bad_alloc& exception) {
                    return fail(Status::out_of_memory, exception.what());
                }
#else
                return attempt();
#endif
            },
            [&](const char* what) { return fail(Status::host_error, what); });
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

/// The fields are those of weir_owner_options.
struct OwnerOptions {
    std::string name{};
    std::int32_t urgency = 0;
};

/// The request or batch that memory is held for. Its requests may end with Status::roll_back or
/// Status::split. Blocks that outlive it still count as its own.
class MemoryOwner : public MemorySource {
public:
    explicit MemoryOwner(const Allocator& allocator, const OwnerOptions& options = {}) {
        auto handles = std::make_shared<detail::MemoryHandles>();
        handles->allocator = allocator.live().allocator;
        weir_owner_options converted = WEIR_INIT(weir_owner_options);
        converted.name = options.name.c_str();
        converted.urgency = options.urgency;
        weir_owner* created = nullptr;
        detail::require(weir_owner_create(allocator.handle(), &converted, &created));
        handles->owner.reset(created);
        handles_ = std::move(handles);
    }

    /// The C handle, which this object keeps owning. It is null after a move.
    weir_owner* handle() const noexcept { return handles_ ? handles_->owner.get() : nullptr; }

    /// Ends all of its waiting and later requests with Status::cancelled.
    void close() const { detail::require(weir_owner_close(handle())); }

    void set_idle(bool idle) const { detail::require(weir_owner_set_idle(handle(), idle ? 1 : 0)); }

    weir_owner_stats stats() const {
        return detail::filled<weir_owner_stats>(weir_owner_get_stats, handle());
    }
};

}  // namespace weir
