// The way back from the workers to the client thread, which is the same for Weir and for Triton.
// It is lock-free and polled, so that a figure shows the server's sleeps and not the client's.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>
#include <span>
#include <vector>

#include "deployment.hpp"
#include "harness/measure.hpp"

namespace bench {

/// The address, which is even, of the server's record of a request.
using Reply = void*;

/// A ring that the client only reads, so each of its cache lines changes cores once in a lap. The
/// lowest bit of a place tells this lap's reply from the last one's.
class Replies {
public:
    /// A place for each caller, so the ring never fills.
    explicit Replies(Caller callers) : size_(std::bit_ceil(callers)), ring_(size_) {}
    Replies(const Replies&) = delete;
    Replies& operator=(const Replies&) = delete;
    /// A reply sent twice can pass for that of the caller's next request, and leaves one over.
    ~Replies() { check_equal(posted_, taken_, "the count of replies"); }

    /// Says that these requests are done. For any thread.
    void post(std::span<const Reply> replies) {
        std::size_t position = posted_.fetch_add(replies.size());
        for (const Reply reply : replies) {
            // Release, for the acquire in `has_next`: the worker has finished with the request.
            ring_[index(position)].store(std::bit_cast<std::uintptr_t>(reply) | mark(position),
                                         std::memory_order_release);
            ++position;
        }
    }

    /// For the client thread alone, as is `take`.
    [[nodiscard]] bool has_next() const {
        return (ring_[index(taken_)].load(std::memory_order_acquire) & 1U) == mark(taken_);
    }

    /// Waits for the next reply.
    Reply take() {
        if (!has_next()) {
            poll_until([&] { return has_next(); });
        }
        __builtin_prefetch(&ring_[index(taken_ + look_ahead)]);
        // Relaxed, since `has_next` has acquired this value.
        const std::uintptr_t place = ring_[index(taken_++)].load(std::memory_order_relaxed);
        return std::bit_cast<Reply>(place & ~std::uintptr_t{1});
    }

private:
    static constexpr std::size_t look_ahead = 2 * cache_line / sizeof(Reply);

    [[nodiscard]] std::size_t index(std::size_t position) const { return position & (size_ - 1); }
    [[nodiscard]] std::uintptr_t mark(std::size_t position) const {
        return (position & size_) == 0 ? 1 : 0;
    }

    std::size_t size_;
    std::vector<std::atomic<std::uintptr_t>> ring_;
    alignas(cache_line) std::atomic<std::size_t> posted_{0};
    alignas(cache_line) std::size_t taken_ = 0;
};

}  // namespace bench
