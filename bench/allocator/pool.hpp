// The backends, and the ways to retry over them.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <memory_resource>
#include <mutex>

#include <weir.h>

#include "harness/measure.hpp"

namespace bench {

/// The least that a thread-safe pool can be: a lock and a count. It hands out no real memory, and
/// does not fragment, so whatever a layer above it costs shows in full.
class Pool {
public:
    explicit Pool(std::size_t capacity) : capacity_(capacity) {}

    void* allocate(std::size_t size) {
        const std::lock_guard lock(mutex_);
        if (used_ + size > capacity_) return nullptr;
        used_ += size;
        ++blocks_given_;
        return this;
    }

    void free(void*, std::size_t size) {
        const std::lock_guard lock(mutex_);
        used_ -= size;
    }

    /// Call when all threads are done.
    void check_balance(std::uint64_t successes) const {
        check_equal(used_, 0, "bytes left in the pool");
        check_equal(blocks_given_, successes, "blocks that the pool gave");
    }

private:
    std::mutex mutex_;
    std::size_t capacity_;
    std::size_t used_ = 0;
    std::uint64_t blocks_given_ = 0;
};

/// A pool of real memory, from the standard library.
class StandardPool {
public:
    void* allocate(std::size_t size) {
        ++blocks_given_;
        return pool_.allocate(size);
    }

    void free(void* block, std::size_t size) {
        ++blocks_freed_;
        pool_.deallocate(block, size);
    }

    /// The counts are for one thread only.
    void check_balance(std::uint64_t successes) const {
        check_equal(blocks_given_, successes, "blocks that the pool gave");
        check_equal(blocks_freed_, successes, "blocks that came back");
    }

private:
    std::pmr::synchronized_pool_resource pool_;
    std::uint64_t blocks_given_ = 0;
    std::uint64_t blocks_freed_ = 0;
};

/// The backend by itself. Each operation is one call that is not inlined, as Weir's callbacks are.
class Alone {
public:
    explicit Alone(StandardPool& pool) : pool_(pool) {}

    void* allocate(std::size_t size) { return allocate_from(pool_, size); }
    void free(void* block, std::size_t size) { free_to(pool_, block, size); }

private:
    [[gnu::noinline]] static void* allocate_from(StandardPool& pool, std::size_t size) {
        return pool.allocate(size);
    }

    [[gnu::noinline]] static void free_to(StandardPool& pool, void* block, std::size_t size) {
        pool.free(block, size);
    }

    StandardPool& pool_;
};

inline constexpr std::chrono::milliseconds retry_timeout{200};

/// A baseline in the manner of Paddle's RetryAllocator: a failed request sleeps on a condition
/// variable, and a free wakes all sleepers if there are any. Neither locks while nobody waits.
class WakeAll {
public:
    explicit WakeAll(Pool& pool) : pool_(pool) {}

    void* allocate(std::size_t size) {
        void* block = pool_.allocate(size);
        if (block) return block;
        waiting_bytes_ += size;
        const auto deadline = std::chrono::steady_clock::now() + retry_timeout;
        for (bool in_time = true; in_time && !block;) {
            {
                std::unique_lock lock(mutex_);
                in_time = freed_.wait_until(lock, deadline) == std::cv_status::no_timeout;
            }
            block = pool_.allocate(size);
        }
        waiting_bytes_ -= size;
        return block;
    }

    void free(void* block, std::size_t size) {
        pool_.free(block, size);
        if (waiting_bytes_ > 0) freed_.notify_all();
    }

private:
    Pool& pool_;
    std::atomic<std::size_t> waiting_bytes_{0};
    std::mutex mutex_;
    std::condition_variable freed_;
};

template <class Backend>
weir_allocator_options callbacks_for(Backend& pool) {
    weir_allocator_options options = WEIR_INIT(weir_allocator_options);
    options.context = &pool;
    options.allocate = [](void* context, std::size_t size, std::size_t,
                          void** block) -> weir_status {
        *block = static_cast<Backend*>(context)->allocate(size);
        return *block ? WEIR_OK : WEIR_OUT_OF_MEMORY;
    };
    options.free = [](void* context, void* block, std::size_t size, std::size_t) {
        static_cast<Backend*>(context)->free(block, size);
    };
    return options;
}

template <std::uint64_t limit = 0>
class Weir {
public:
    template <class Backend>
    explicit Weir(Backend& pool) {
        weir_allocator_options options = callbacks_for(pool);
        options.limit = limit;
        options.timeout_ns = std::chrono::nanoseconds(retry_timeout).count();
        check(weir_allocator_create(&options, &allocator_) == WEIR_OK, "an allocator");
    }
    Weir(const Weir&) = delete;
    Weir& operator=(const Weir&) = delete;
    ~Weir() { weir_allocator_destroy(allocator_); }

    void* allocate(std::size_t size) {
        void* block = nullptr;
        weir_allocator_allocate(allocator_, size, 0, WEIR_DEFAULT_TIMEOUT, &block);
        return block;
    }

    void free(void* block, std::size_t size) { weir_allocator_free(allocator_, block, size, 0); }

private:
    weir_allocator* allocator_ = nullptr;
};

}  // namespace bench
