// SPDX-License-Identifier: Apache-2.0
// An allocator or an owner as a std::pmr::memory_resource.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <memory>
#include <memory_resource>
#include <new>
#include <optional>

#include "memory.hpp"

namespace weir {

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
