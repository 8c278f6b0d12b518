// The way back from the workers to the client thread, which is the same for Weir and for Triton.
// It is lock-free and polled, so that a figure shows the server's sleeps and not the client's.
#pragma once

#include <atomic>
#include <bit>
#include <chrono>
#include <span>
#include <thread>
#include <vector>

#include "deployment.hpp"
#include "harness/measure.hpp"

namespace bench {

class Replies {
public:
    /// A place for each caller, so the ring never fills.
    explicit Replies(Caller callers) : ring_(std::bit_ceil(callers)) {}
    Replies(const Replies&) = delete;
    Replies& operator=(const Replies&) = delete;
    /// A reply sent twice can pass for that of the caller's next request, and leaves one over.
    ~Replies() { check_equal(posted_, taken_, "the count of replies"); }

    /// Says that these callers' requests are done. For any thread.
    void post(std::span<const Caller> callers) {
        std::size_t position = posted_.fetch_add(callers.size());
        for (const Caller caller : callers) {
            // Release, for the acquire in `take`: the worker has finished with the request.
            at(position++).caller.store(caller, std::memory_order_release);
        }
    }

    /// Waits for the next reply. For the client thread alone.
    Caller take() {
        std::atomic<Caller>& next = at(taken_++).caller;
        if (next.load(std::memory_order_acquire) == nobody) {
            await(next);
        }
        const Caller caller = next.load(std::memory_order_acquire);
        // The request that the client sends next carries this store to the workers.
        next.store(nobody, std::memory_order_relaxed);
        return caller;
    }

private:
    static constexpr Caller nobody = ~Caller{0};
    static constexpr std::size_t cache_line = 64;

    struct Place {
        std::atomic<Caller> caller{nobody};
    };

    Place& at(std::size_t position) { return ring_[position & (ring_.size() - 1)]; }

    static void await(const std::atomic<Caller>& next) {
        constexpr std::chrono::microseconds spin{2};
        constexpr std::chrono::minutes patience{2};
        const Stopwatch watch;
        while (next.load(std::memory_order_acquire) == nobody) {
            const auto waited = watch.elapsed();
            check(waited < patience, "every request gets a reply");
            if (waited > spin) {
                std::this_thread::yield();
            }
        }
    }

    std::vector<Place> ring_;
    alignas(cache_line) std::atomic<std::size_t> posted_{0};
    alignas(cache_line) std::size_t taken_ = 0;
};

}  // namespace bench
