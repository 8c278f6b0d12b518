// A slow backend or callback holds up only its own request. Here "slow" means until the test lets
// it go on, so a request that waited for it would hang.
#include <array>

#include "fixtures.hpp"

namespace {

// A pool that, once it `is_slow`, does not answer requests of `slow_size` or more.
struct SlowPool : Pool {
    SlowPool(std::size_t bytes, std::size_t least) : Pool(bytes), slow_size(least) {}

    weir::AllocatorOptions slow_options() {
        weir::AllocatorOptions result = options();
        result.allocate = [this](std::size_t size, std::size_t) {
            if (size >= slow_size && is_slow) {
                ++slow_calls;
                WAIT_UNTIL(!is_slow);
            }
            return take(size);
        };
        return result;
    }

    const std::size_t slow_size;
    std::atomic<bool> is_slow{false};
    std::atomic<int> slow_calls{0};
};

}  // namespace

TEST(timeout_does_not_wait_for_anothers_attempt) {
    SlowPool pool(1000, 80);
    pool.is_slow = true;
    weir::AllocatorOptions options = pool.slow_options();
    options.limit = 100;
    const weir::Allocator allocator(options);
    Threads threads;
    threads.start([&] { CHECK_OK(allocator.allocate(80).status()); });
    WAIT_UNTIL(pool.slow_calls == 1);
    CHECK_STATUS(allocator.allocate(40, 0, no_wait).status(), WEIR_OUT_OF_MEMORY);
    CHECK_ERROR_HAS("0 bytes in use, 80 being allocated, limit 100");
    Ending never;
    CHECK_STATUS(allocator.request_async({40}, no_wait, never.callback()).status(),
                 WEIR_OUT_OF_MEMORY);
    CHECK_EQ(allocator.stats().retries, 0);
    CHECK_STATUS(allocator.allocate(40, 0, 1ms).status(), WEIR_OUT_OF_MEMORY);
    CHECK_EQ(allocator.stats().retries, 1);
    pool.is_slow = false;
}

TEST(attempt_that_ends_after_the_deadline_is_the_last) {
    Pool pool(0);
    int attempts = 0;
    weir::AllocatorOptions options = pool.options();
    const weir::Allocator* self = nullptr;
    options.allocate = [&](std::size_t size, std::size_t) {
        // The first attempt makes a retry due, and the retry outlasts the timeout.
        if (++attempts == 2) test_sleep_ms(20);
        self->notify();
        return pool.take(size);
    };
    const weir::Allocator allocator(options);
    self = &allocator;
    CHECK_STATUS(allocator.allocate(1, 0, 10ms).status(), WEIR_OUT_OF_MEMORY);
    CHECK_EQ(attempts, 2);
}

TEST(slow_backend_delays_no_other_timeout) {
    SlowPool pool(0, 1);
    const weir::Allocator allocator(pool.slow_options());
    // These make their first attempts against the limit, so that only the timer meets the backend.
    allocator.set_limit(100);
    const weir::Memory reserved = *allocator.reserve(100);
    std::array<Ending, 32> endings;
    CHECK(allocator.request_async({1}, forever, endings[0].callback()));
    pool.is_slow = true;
    for (std::size_t at = 1; at < endings.size(); ++at) {
        CHECK(allocator.request_async({1}, 50ms, endings[at].callback()));
    }
    allocator.set_limit(0);
    // One has the turn, and at most two make a last attempt. The rest do without.
    WAIT_UNTIL(pool.slow_calls > 0 && allocator.stats().out_of_memory >= endings.size() - 3);
    CHECK(pool.slow_calls <= 3);
    pool.capacity = endings.size();
    pool.is_slow = false;
    CHECK_OK(endings[0].await());
    for (Ending& ending : endings) {
        ending.await();
    }
}

TEST(slow_callbacks_delay_no_other_timeout_and_no_retry) {
    const weir::Allocator allocator(limited(100));
    weir::Memory held = *allocator.reserve(100);
    constexpr int slow = 16;
    std::atomic<int> running{0};
    std::atomic<bool> may_return{false};
    for (int i = 0; i < slow; ++i) {
        CHECK(allocator.request_async({1}, 1ms, [&](const weir::Result<weir::Memory>&) {
            ++running;
            WAIT_UNTIL(may_return);
            --running;
        }));
    }
    WAIT_UNTIL(running == slow);
    Ending late, served;
    CHECK(allocator.request_async({1}, 1ms, late.callback()));
    CHECK(allocator.request_async({1}, forever, served.callback()));
    CHECK_STATUS(late.await(), WEIR_OUT_OF_MEMORY);
    held.reset();
    CHECK_OK(served.await());
    may_return = true;
    WAIT_UNTIL(running == 0);
}

TEST(request_that_fits_is_served_though_the_turn_is_stuck) {
    SlowPool pool(100, 80);
    weir::AllocatorOptions options = pool.slow_options();
    options.max_hold = 20ms;
    const weir::Allocator allocator(options);
    weir::Memory first = *allocator.allocate(30), second = *allocator.allocate(30);
    Ending large;
    CHECK(allocator.request_async({80}, forever, large.callback()));
    test_sleep_ms(5);
    pool.is_slow = true;
    first.reset();  // Later requests now wait behind the large one, whose turn does not end.
    CHECK_OK(allocator.allocate(1).status());
    second.reset();
    pool.is_slow = false;
    CHECK_OK(large.await());
}
