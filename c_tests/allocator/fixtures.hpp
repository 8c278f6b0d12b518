// What the allocator's C++ tests share.
#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

#include <weir/allocator.hpp>

#include "harness.h"

using namespace std::chrono_literals;
using weir::forever;
using weir::no_wait;
using weir::Status;

// A backend of a fixed capacity. Its one address is not mapped, so touching a block would crash.
struct Pool {
    explicit Pool(std::size_t bytes) : capacity(bytes) {}

    static void* address() { return reinterpret_cast<void*>(0x1000); }

    weir::AllocationAttempt take(std::size_t size) {
        const std::lock_guard<std::mutex> lock(mutex);
        ++attempts;
        if (used + size > capacity) return weir::AllocationAttempt::out_of_memory("pool is full");
        used += size;
        if (used > peak) peak = used.load();
        return address();
    }

    void give(std::size_t size) {
        const std::lock_guard<std::mutex> lock(mutex);
        CHECK(size <= used);
        used -= size;
    }

    weir::AllocatorOptions options() {
        weir::AllocatorOptions options;
        options.timeout = forever;
        options.allocate = [this](std::size_t size, std::size_t) { return take(size); };
        options.free = [this](void*, std::size_t size, std::size_t) { give(size); };
        return options;
    }

    std::mutex mutex;
    std::atomic<std::size_t> capacity, used{0}, peak{0}, attempts{0};
};

// The system's memory under a limit. No wait times out, so one that should not happen hangs.
inline weir::AllocatorOptions limited(std::uint64_t limit) {
    weir::AllocatorOptions options;
    options.limit = limit;
    options.timeout = forever;
    return options;
}

class Threads {
public:
    ~Threads() { join(); }

    void start(std::function<void()> body) { threads_.emplace_back(std::move(body)); }

    void start(int count, const std::function<void()>& body) {
        for (int i = 0; i < count; ++i) {
            start(body);
        }
    }

    // Starts a thread whose request must wait, and returns once it does.
    void start_waiter(const weir::Allocator& allocator, std::function<void()> body) {
        const std::uint64_t waits = allocator.stats().waits;
        start(std::move(body));
        WAIT_UNTIL(allocator.stats().waits > waits);
    }

    void join() {
        for (std::thread& thread : threads_) {
            thread.join();
        }
        threads_.clear();
    }

private:
    std::vector<std::thread> threads_;
};

// Records how a request ended, and fails if it ends twice.
struct Ending {
    auto callback() {
        return [this](weir::Result<weir::Memory> result) {
            status = result.status();
            message = weir::last_error();
            thread = std::this_thread::get_id();
            if (result) memory = *std::move(result);
            CHECK(!happened.exchange(true));
        };
    }

    Status await() {
        WAIT_UNTIL(happened);
        return status;
    }

    Status status = Status::internal_error;
    std::string message;
    std::thread::id thread;
    weir::Memory memory;
    std::atomic<bool> happened{false};
};

inline void check_nobody_waits(const weir::Allocator& allocator) {
    CHECK_EQ(allocator.stats().waiters, 0);
    CHECK_EQ(allocator.stats().waiting_bytes, 0);
}

inline void check_empty(const weir::Allocator& allocator) {
    check_nobody_waits(allocator);
    CHECK_EQ(allocator.stats().bytes_in_use, 0);
}
