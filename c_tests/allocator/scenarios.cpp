// The allocator's defining scenarios.
#include "fixtures.hpp"

TEST(threads_take_turns) {
    constexpr std::size_t size = (1 << 20) - 1;
    std::vector<char> arena(size + 1);
    Pool pool(arena.size());
    weir::AllocatorOptions options = pool.options();
    options.allocate = [&](std::size_t, std::size_t) {
        std::size_t empty = 0;
        return pool.used.compare_exchange_strong(empty, size) ? arena.data() : nullptr;
    };
    const weir::Allocator allocator(options);
    int served = 0;  // Guarded by the block alone.
    std::atomic<int> inside{0};
    weir::Memory start = *allocator.allocate(size);
    Threads threads;
    threads.start(32, [&] {
        const weir::Memory block = *allocator.allocate(size);
        CHECK_EQ(++inside, 1);
        CHECK(block.data() == arena.data());
        test_sleep_ms(1);
        ++served;
        --inside;
    });
    WAIT_UNTIL(allocator.stats().waiters == 32);
    CHECK_EQ(allocator.stats().waiting_bytes, 32 * size);
    start.reset();
    threads.join();
    CHECK_EQ(served, 32);
    check_empty(allocator);
}

TEST(last_failure_is_passed_on) {
    int attempts = 0;
    weir::AllocatorOptions options;
    options.timeout = 10ms;
    options.allocate = [&](std::size_t, std::size_t) {
        return weir::AllocationAttempt::out_of_memory("device full, attempt " +
                                                      std::to_string(++attempts));
    };
    options.free = [](void*, std::size_t, std::size_t) { CHECK(false); };
    const weir::Allocator allocator(options);
    const std::int64_t start = test_now_ns();
    CHECK_STATUS(allocator.allocate(64).status(), WEIR_OUT_OF_MEMORY);
    CHECK_ERROR_HAS("device full, attempt 2");
    CHECK(test_now_ns() - start >= WEIR_MS(10));
    CHECK_EQ(attempts, 2);
    check_empty(allocator);
}

TEST(other_errors_are_not_retried) {
    Pool pool(0);
    std::atomic<bool> broken{true};
    weir::AllocatorOptions options = pool.options();
    options.allocate = [&](std::size_t size, std::size_t) {
        const bool was_broken = broken;
        const weir::AllocationAttempt full = pool.take(size);
        return was_broken ? weir::AllocationAttempt::error("device lost") : full;
    };
    const weir::Allocator allocator(options);
    const auto fails = [&] {
        CHECK_STATUS(allocator.allocate(8).status(), WEIR_HOST_ERROR);
        CHECK_ERROR_HAS("device lost");
    };
    fails();
    CHECK_EQ(pool.attempts.load(), 1);
    CHECK_EQ(allocator.stats().waits, 0);

    broken = false;
    Threads threads;
    threads.start_waiter(allocator, fails);
    CHECK_EQ(allocator.stats().waiting_bytes, 8);
    broken = true;
    allocator.notify();
    threads.join();
    CHECK_EQ(pool.attempts.load(), 3);
    check_empty(allocator);
}

TEST(free_during_attempt_is_not_missed) {
    for (const std::uint64_t limit : {0, 1000}) {
        Pool pool(100);
        weir::Memory held;
        weir::AllocatorOptions options = pool.options();
        options.limit = limit;
        options.allocate = [&](std::size_t size, std::size_t) {
            weir::AllocationAttempt attempt = pool.take(size);
            held.reset();
            return attempt;
        };
        const weir::Allocator allocator(options);
        held = *allocator.allocate(100);
        CHECK_OK(allocator.allocate(100).status());
        CHECK_EQ(pool.attempts.load(), 3);
    }
}

TEST(free_wakes_no_herd) {
    Pool pool(10);
    const weir::Allocator allocator(pool.options());
    weir::Memory held = *allocator.allocate(10);
    std::atomic<int> served{0};
    std::atomic<bool> finish{false};
    Threads threads;
    threads.start(64, [&] {
        const weir::Memory block = *allocator.allocate(10);
        ++served;
        WAIT_UNTIL(finish);
    });
    WAIT_UNTIL(allocator.stats().waiters == 64 && pool.attempts == 65);
    held.reset();
    WAIT_UNTIL(served == 1);
    test_sleep_ms(50);  // Time for a herd to show.
    CHECK(pool.attempts - 65 <= 2);
    finish = true;
    threads.join();
    CHECK_EQ(served.load(), 64);
}

// Each thread asks for its next block before it frees the last, so the pool never drains by chance.
TEST(large_request_is_served_under_churn) {
    Pool pool(100);
    const weir::Allocator allocator(pool.options());
    std::atomic<int> holding{0};
    std::atomic<bool> served{false};
    Threads threads;
    threads.start(8, [&] {
        weir::Memory held = *allocator.allocate(10);
        ++holding;
        while (!served) {
            test_sleep_ms(1);
            std::atomic<bool> done{false};
            weir::Memory next;
            CHECK(allocator.request_async({10}, forever, [&](weir::Result<weir::Memory> block) {
                next = *std::move(block);
                done = true;
            }));
            held.reset();
            WAIT_UNTIL(done);
            held = std::move(next);
        }
    });
    WAIT_UNTIL(holding == 8);
    CHECK_OK(allocator.allocate(60).status());
    served = true;
    threads.join();
    check_empty(allocator);
}

static void hold_and_ask_for_more(const weir::Allocator& allocator, const weir::MemorySource& a,
                                  const weir::MemorySource& b) {
    weir::Memory held = *a.allocate(30);
    weir::Memory spare = *a.allocate(1);
    Threads threads;
    threads.start_waiter(allocator, [&] { CHECK_OK(b.allocate(80).status()); });
    test_sleep_ms(5);
    spare.reset();  // B has now been passed for too long, so later requests queue behind it.
    CHECK_OK(a.allocate(1).status());
    held.reset();
}

TEST(holder_is_not_queued_behind_large_waiter) {
    weir::AllocatorOptions options = limited(100);
    options.max_hold = forever;
    const weir::Allocator plain(options);
    hold_and_ask_for_more(plain, plain, plain);
    check_empty(plain);

    const weir::Allocator owned(options);
    hold_and_ask_for_more(owned, weir::MemoryOwner(owned), weir::MemoryOwner(owned));
    CHECK_EQ(owned.stats().waits, 1);
    check_empty(owned);
}

TEST(request_above_limit_fails_at_once) {
    const weir::Allocator allocator(limited(100));
    CHECK_STATUS(allocator.allocate(101).status(), WEIR_TOO_LARGE);
    CHECK_ERROR_HAS("size is 101, above the allocator's limit of 100");
    CHECK_STATUS(allocator.reserve(101).status(), WEIR_TOO_LARGE);
    CHECK_STATUS(allocator.allocate(SIZE_MAX, 4096).status(), WEIR_TOO_LARGE);
    CHECK_EQ(allocator.stats().waits, 0);
    CHECK_EQ(allocator.stats().peak_bytes, 0);
    CHECK_OK(allocator.allocate(100).status());
}

TEST(deadlock_picks_the_youngest) {
    for (const bool younger_blocks_first : {false, true}) {
        const weir::Allocator allocator(limited(100));
        const weir::MemoryOwner older(allocator), younger(allocator);
        weir::Memory of_older = *older.allocate(50), of_younger = *younger.allocate(50);
        const std::function<void()> run_older = [&] {
            CHECK_OK(older.allocate(10).status());
            of_older.reset();
        };
        const std::function<void()> run_younger = [&] {
            CHECK_STATUS(younger.allocate(10).status(), WEIR_ROLL_BACK);
            of_younger.reset();
            CHECK_OK(younger.allocate(60).status());
        };
        Threads threads;
        threads.start_waiter(allocator, younger_blocks_first ? run_younger : run_older);
        threads.start(younger_blocks_first ? run_older : run_younger);
        threads.join();
        CHECK_EQ(allocator.stats().roll_backs, 1);
        CHECK_EQ(allocator.stats().splits, 0);
        check_empty(allocator);
    }
}

TEST(deadlock_spares_the_more_urgent) {
    for (const bool by_request : {false, true}) {
        const weir::Allocator allocator(limited(100));
        const weir::MemoryOwner background(allocator), urgent(allocator, {"", by_request ? 0 : 5});
        weir::Memory of_background = *background.allocate(50), of_urgent = *urgent.allocate(50);
        Threads threads;
        threads.start([&] { CHECK_OK(urgent.request({10, 0, by_request ? 5 : 0}).status()); });
        CHECK_STATUS(background.allocate(10).status(), WEIR_ROLL_BACK);
        of_background.reset();
    }
}

TEST(lone_owner_is_told_to_split) {
    const weir::Allocator allocator(limited(100));
    const weir::MemoryOwner owner(allocator), holds_nothing(allocator);
    const weir::Memory held = *owner.allocate(60);
    CHECK_STATUS(owner.allocate(50).status(), WEIR_SPLIT);
    CHECK_ERROR_HAS("retry with less");
    CHECK_OK(owner.allocate(25).status());
    CHECK_EQ(allocator.stats().splits, 1);
    check_nobody_waits(allocator);
}

TEST(running_holder_means_no_victim) {
    const weir::Allocator allocator(limited(100));
    const weir::MemoryOwner worker(allocator), blocked(allocator);
    weir::Memory of_worker = *worker.allocate(45);
    const weir::Memory of_blocked = *blocked.allocate(50);
    Threads threads;
    threads.start_waiter(allocator, [&] { CHECK_OK(blocked.allocate(10).status()); });
    for (int step = 0; step < 20; ++step) {
        CHECK_OK(worker.allocate(5).status());
        test_sleep_ms(1);
    }
    CHECK_EQ(allocator.stats().waiters, 1);
    of_worker.reset();
    threads.join();
    CHECK_EQ(allocator.stats().roll_backs + allocator.stats().splits, 0);
}

TEST(fruitless_reclaim_ends) {
    Pool pool(0);
    int reclaims = 0;
    weir::AllocatorOptions options = pool.options();
    options.reclaim = [&](std::size_t wanted) {
        ++reclaims;
        return wanted;
    };
    const weir::Allocator allocator(options);
    const std::int64_t start = test_now_ns();
    CHECK_STATUS(allocator.allocate(8, 0, 50ms).status(), WEIR_OUT_OF_MEMORY);
    CHECK(test_now_ns() - start >= WEIR_MS(50));
    CHECK(reclaims >= 1 && reclaims <= 16);
    CHECK_EQ(pool.attempts.load(), reclaims + 2);
}

TEST(reclaim_may_reenter) {
    std::optional<weir::Allocator> allocator;
    weir::Memory cache, summary;
    int reclaims = 0;
    weir::AllocatorOptions options = limited(100);
    options.reclaim = [&](std::size_t wanted) {
        CHECK_EQ(wanted, 50);
        ++reclaims;
        // This neither waits nor reclaims again.
        CHECK_STATUS(allocator->allocate(10).status(), WEIR_OUT_OF_MEMORY);
        cache.reset();
        summary = *allocator->allocate(10);
        return std::size_t{90};
    };
    allocator.emplace(options);
    cache = *allocator->allocate(100);
    CHECK_OK(allocator->allocate(50).status());
    CHECK_EQ(reclaims, 1);
    CHECK_EQ(allocator->stats().bytes_in_use, 10);
    CHECK_EQ(allocator->stats().reclaimed_bytes, 90);
    CHECK_EQ(allocator->stats().waits, 0);
}

TEST(close_wakes_waiters) {
    Pool pool(10);
    const weir::Allocator allocator(pool.options());
    weir::Memory held = *allocator.allocate(10);
    Threads threads;
    threads.start(16, [&] { CHECK_STATUS(allocator.allocate(1).status(), WEIR_CLOSED); });
    WAIT_UNTIL(allocator.stats().waiters == 16);
    allocator.close();
    threads.join();
    held.reset();
    CHECK_EQ(pool.used.load(), 0);
    CHECK_STATUS(allocator.allocate(1).status(), WEIR_CLOSED);
    check_empty(allocator);
}
