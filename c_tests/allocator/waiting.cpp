// Order and fairness, the limit, reclaim, and what a failure says.
#include <string>

#include "fixtures.hpp"

TEST(waiters_go_by_urgency_then_age) {
    const weir::Allocator allocator(limited(10));
    const weir::MemoryOwner urgent(allocator, {"", 5}), overridden(allocator, {"", 7});
    weir::Memory held = *allocator.allocate(10);
    std::string order;  // Guarded by the only block.
    Threads threads;
    const auto queue = [&](char name, const weir::MemorySource& source, std::int32_t urgency) {
        threads.start_waiter(allocator, [&order, &source, name, urgency] {
            const weir::Memory block = *source.request({10, 0, urgency});
            order += name;
        });
    };
    queue('f', allocator, -1);
    queue('d', allocator, 0);
    queue('b', urgent, 0);
    queue('e', allocator, 0);
    queue('c', overridden, 1);
    queue('a', allocator, 9);
    held.reset();
    threads.join();
    CHECK_EQ(order, "abcdef");
}

TEST(small_waiter_overtakes_a_first_waiter_that_is_getting_nowhere) {
    Pool pool(100);
    weir::AllocatorOptions options = pool.options();
    options.max_hold = forever;
    const weir::Allocator allocator(options);
    weir::Memory kept = *allocator.allocate(60), rest = *allocator.allocate(40);
    Threads large, small;
    large.start_waiter(allocator, [&] { CHECK_OK(allocator.allocate(80).status()); });
    small.start_waiter(allocator, [&] { CHECK_OK(allocator.allocate(10).status()); });
    rest.reset();
    small.join();
    for (int i = 0; i < 100; ++i) {
        CHECK_OK(allocator.allocate(10).status());
    }
    CHECK_EQ(allocator.stats().waiting_bytes, 80);
    kept.reset();
}

TEST(request_that_cannot_wait_ignores_the_queue) {
    const weir::Allocator allocator(limited(100));
    weir::Memory kept = *allocator.allocate(50), spare = *allocator.allocate(10);
    Threads threads;
    threads.start_waiter(allocator, [&] { CHECK_OK(allocator.allocate(80).status()); });
    test_sleep_ms(5);
    spare.reset();
    CHECK_OK(allocator.allocate(50, 0, no_wait).status());
    CHECK_STATUS(allocator.allocate(51, 0, no_wait).status(), WEIR_OUT_OF_MEMORY);
    CHECK_EQ(allocator.stats().waits, 1);
    kept.reset();
}

TEST(limit_is_never_passed_under_contention) {
    Pool pool(SIZE_MAX / 2);
    weir::AllocatorOptions options = pool.options();
    options.limit = 100;
    const weir::Allocator allocator(options);
    Threads threads;
    for (std::size_t size = 10; size <= 100; size += 18) {
        threads.start([&, size] {
            for (int i = 0; i < 300; ++i) {
                const weir::Memory block = *allocator.allocate(size);
                std::this_thread::yield();
            }
        });
    }
    threads.join();
    CHECK_EQ(pool.peak.load(), 100);
    CHECK_EQ(allocator.stats().peak_bytes, 100);
    check_empty(allocator);
}

TEST(request_that_the_limit_refuses_never_fails_a_small_one) {
    const weir::Allocator allocator(limited(100));
    const weir::Memory kept = *allocator.allocate(10);
    std::atomic<int> refusals{0};
    std::atomic<bool> done{false};
    Threads threads;
    threads.start([&] {
        for (; !done; ++refusals) {
            CHECK_STATUS(allocator.allocate(95, 0, no_wait).status(), WEIR_OUT_OF_MEMORY);
        }
    });
    for (int served = 0; served < 5000 || refusals < 5000; ++served) {
        CHECK_OK(allocator.allocate(10, 0, no_wait).status());
    }
    done = true;
    threads.join();
    CHECK_EQ(allocator.stats().peak_bytes, 20);
}

TEST(request_that_the_backend_refuses_never_fails_a_small_one) {
    Pool pool(50);
    std::atomic<bool> is_deciding{false}, may_decide{false};
    weir::AllocatorOptions options = pool.options();
    options.limit = 100;
    options.allocate = [&](std::size_t size, std::size_t) {
        if (size == 95) {
            is_deciding = true;
            WAIT_UNTIL(may_decide);  // Meanwhile its 95 bytes count against the limit.
        }
        return pool.take(size);
    };
    const weir::Allocator allocator(options);
    Threads threads;
    threads.start(
        [&] { CHECK_STATUS(allocator.allocate(95, 0, no_wait).status(), WEIR_OUT_OF_MEMORY); });
    WAIT_UNTIL(is_deciding);
    threads.start_waiter(allocator, [&] { CHECK_OK(allocator.allocate(10).status()); });
    may_decide = true;
    threads.join();
    CHECK_EQ(allocator.stats().peak_bytes, 10);
}

TEST(limit_changes_while_requests_wait) {
    const weir::Allocator allocator(limited(100));
    const weir::Memory kept = *allocator.allocate(60);
    Threads large, small;
    large.start_waiter(allocator,
                       [&] { CHECK_STATUS(allocator.allocate(90).status(), WEIR_TOO_LARGE); });
    small.start_waiter(allocator, [&] { CHECK_OK(allocator.reserve(50).status()); });
    allocator.set_limit(50);
    large.join();
    CHECK_EQ(allocator.stats().bytes_in_use, 60);
    CHECK_EQ(allocator.stats().waiting_bytes, 50);
    allocator.set_limit(110);
    small.join();
    allocator.set_limit(0);
    CHECK_OK(allocator.allocate(1000).status());
}

TEST(limit_set_amid_traffic_counts_what_is_out) {
    for (int round = 0; round < 20; ++round) {
        const weir::Allocator allocator;
        std::vector<weir::Memory> kept(4);
        std::atomic<int> running{0};
        std::atomic<bool> done{false};
        Threads threads;
        for (weir::Memory& block : kept) {
            threads.start([&] {
                block = *allocator.allocate(100);
                for (++running; !done;) {
                    CHECK_OK(allocator.allocate(7).status());
                }
            });
        }
        WAIT_UNTIL(running == 4);
        allocator.set_limit(500);
        done = true;
        threads.join();
        CHECK_STATUS(allocator.allocate(101, 0, no_wait).status(), WEIR_OUT_OF_MEMORY);
        CHECK_OK(allocator.allocate(100, 0, no_wait).status());
        kept.clear();
        check_empty(allocator);
    }
}

TEST(memory_from_elsewhere_is_found_by_notify_or_poll) {
    for (const bool polls : {false, true}) {
        Pool pool(0);
        weir::AllocatorOptions options = pool.options();
        if (polls) options.poll_interval = 1ms;
        const weir::Allocator allocator(options);
        Threads threads;
        threads.start_waiter(allocator, [&] { CHECK_OK(allocator.allocate(8).status()); });
        if (polls) {
            WAIT_UNTIL(pool.attempts >= 3);
        } else {
            test_sleep_ms(20);
            CHECK_EQ(pool.attempts.load(), 1);
        }
        pool.capacity = 8;
        if (!polls) allocator.notify();
    }
}

TEST(reclaim_goes_on_while_it_frees_and_ends_at_zero) {
    std::vector<weir::Memory> cache;
    int reclaims = 0;
    weir::AllocatorOptions options = limited(100);
    options.reclaim = [&](std::size_t) -> std::size_t {
        ++reclaims;
        if (cache.empty()) return 0;
        cache.pop_back();
        return 1;
    };
    const weir::Allocator allocator(options);
    for (int i = 0; i < 100; ++i) {
        cache.push_back(*allocator.allocate(1));
    }
    const weir::Memory block = *allocator.allocate(60);
    CHECK_EQ(reclaims, 60);
    cache.clear();
    CHECK_STATUS(allocator.allocate(60, 0, 5ms).status(), WEIR_OUT_OF_MEMORY);
    CHECK_EQ(reclaims, 61);
}

TEST(waiter_reclaims_what_was_freed_into_the_backends_cache) {
    Pool pool(100);
    std::atomic<std::size_t> cached{0}, reclaims{0};
    weir::AllocatorOptions options = pool.options();
    options.free = [&](void*, std::size_t size, std::size_t) { cached += size; };
    options.reclaim = [&](std::size_t) {
        const std::size_t freed = cached.exchange(0);
        pool.give(freed);
        ++reclaims;
        return freed;
    };
    const weir::Allocator allocator(options);
    weir::Memory held = *allocator.allocate(60);
    Threads threads;
    for (int i = 0; i < 8; ++i) {
        threads.start_waiter(allocator, [&] { CHECK_OK(allocator.allocate(80).status()); });
    }
    CHECK_EQ(reclaims.load(), 8);
    held.reset();
    WAIT_UNTIL(allocator.stats().waiters == 0);
    threads.join();
    CHECK_EQ(reclaims.load(), 16);
}

TEST(request_that_was_held_back_reclaims_too) {
    weir::Memory cache;
    std::atomic<bool> may_drop{false};
    weir::AllocatorOptions options = limited(100);
    options.reclaim = [&](std::size_t) -> std::size_t {
        if (!may_drop) return 0;
        cache.reset();
        return 40;
    };
    const weir::Allocator allocator(options);
    cache = *allocator.allocate(40);
    weir::Memory kept = *allocator.allocate(50), spare = *allocator.allocate(10);
    Threads threads;
    threads.start_waiter(allocator, [&] { CHECK_OK(allocator.allocate(80).status()); });
    test_sleep_ms(5);
    spare.reset();
    may_drop = true;
    CHECK_OK(allocator.allocate(30).status());
    kept.reset();
}

TEST(failure_gives_the_figures) {
    const weir::Allocator allocator(limited(100));
    // Cut after 64 bytes, it would end in the middle of a character.
    const std::string long_name = std::string(63, 'x') + "\xc3\xa9";
    const weir::MemoryOwner a(allocator, {"batch %s"}), b(allocator), c(allocator, {long_name}),
        d(allocator, {"smallest"});
    weir::Memory held[] = {*d.allocate(5), *b.reserve(30), *a.allocate(40), *c.allocate(20)};
    Threads threads;
    threads.start_waiter(allocator, [&] { CHECK_OK(allocator.allocate(45).status()); });
    CHECK_STATUS(allocator.allocate(7, 0, 2ms).status(), WEIR_OUT_OF_MEMORY);
    const std::string message = weir::last_error();
    CHECK_CONTAINS(message.c_str(), "the limit is reached (asked for 7 bytes, waited ");
    CHECK(std::stod(message.substr(message.find("waited ") + 7)) >= 2);
    CHECK_EQ(message.substr(message.find(" ms, ")),
             " ms, 95 bytes in use, limit 100, other waiters 1, largest holders: \"batch %s\" has "
             "40, owner 2 has 30, \"" +
                 std::string(63, 'x') + "\" has 20)");
    CHECK_EQ(allocator.stats().out_of_memory, 1);
    CHECK(allocator.stats().wait_ns.sum >= WEIR_MS(2));
    held[2].reset();
}

// Either the limit or the backend is what runs out.
static weir::AllocatorOptions scarce(Pool& pool, bool by_limit) {
    weir::AllocatorOptions options = pool.options();
    pool.capacity = by_limit ? 1000 : 100;
    options.limit = by_limit ? 100 : 0;
    return options;
}

TEST(owners_that_roll_back_all_finish) {
    for (const bool by_limit : {false, true}) {
        Pool pool(0);
        const weir::Allocator allocator(scarce(pool, by_limit));
        Threads threads;
        threads.start(8, [&] {
            for (int batch = 0; batch < 50; ++batch) {
                const weir::MemoryOwner owner(allocator);
                std::vector<weir::Memory> held;
                while (held.size() < 4) {
                    weir::Result<weir::Memory> block = owner.allocate(25);
                    if (block) {
                        held.push_back(*std::move(block));
                        test_sleep_ms(batch == 0 ? 1 : 0);
                    } else {
                        // Each batch fits by itself, so a split would be a false verdict.
                        CHECK_STATUS(block.status(), WEIR_ROLL_BACK);
                        held.clear();
                    }
                }
            }
        });
        threads.join();
        CHECK_EQ(pool.peak.load(), 100);
        check_empty(allocator);
    }
}

TEST(memory_without_an_owner_prevents_a_verdict_and_an_idle_owner_does_not) {
    for (const bool by_limit : {false, true}) {
        Pool pool(0);
        const weir::Allocator allocator(scarce(pool, by_limit));
        const weir::MemoryOwner weights(allocator), batch(allocator);
        const weir::Memory resident = *weights.allocate(60);
        weir::Memory unowned = *allocator.allocate(1);
        Threads threads;
        threads.start_waiter(allocator,
                             [&] { CHECK_STATUS(batch.allocate(50).status(), WEIR_SPLIT); });
        weights.set_idle(true);
        test_sleep_ms(10);
        CHECK_EQ(batch.stats().waiters, 1);
        weights.set_idle(false);
        unowned.reset();
        test_sleep_ms(10);
        CHECK_EQ(batch.stats().waiters, 1);
        weights.set_idle(true);
    }
}

TEST(deadlock_is_seen_when_the_last_running_holder_leaves) {
    const weir::Allocator allocator(limited(100));
    const weir::MemoryOwner older(allocator), younger(allocator), running(allocator);
    weir::Memory held[] = {*older.allocate(45), *younger.allocate(45), *running.allocate(10)};
    Threads threads;
    threads.start_waiter(allocator, [&] { CHECK_OK(older.allocate(20).status()); });
    threads.start_waiter(allocator, [&] {
        CHECK_STATUS(younger.allocate(20).status(), WEIR_ROLL_BACK);
        held[1].reset();
    });
    held[2].reset();
}

TEST(close_ends_only_that_owners_requests) {
    const weir::Allocator allocator(limited(100));
    const weir::MemoryOwner cancelled(allocator), other(allocator);
    weir::Memory unowned = *allocator.allocate(70), held = *cancelled.allocate(30);
    Threads first, second;
    first.start_waiter(allocator,
                       [&] { CHECK_STATUS(cancelled.allocate(10).status(), WEIR_CANCELLED); });
    second.start_waiter(allocator, [&] { CHECK_OK(other.allocate(10).status()); });
    cancelled.close();
    first.join();
    CHECK_EQ(allocator.stats().waiters, 1);
    held.reset();
    second.join();
    CHECK_STATUS(cancelled.allocate(1).status(), WEIR_CANCELLED);
    CHECK_EQ(cancelled.stats().peak_bytes, 30);
}

TEST(owner_that_comes_to_hold_memory_while_it_waits_counts_as_a_holder) {
    const weir::Allocator allocator(limited(100));
    const weir::MemoryOwner older(allocator), younger(allocator);
    weir::Memory unowned = *allocator.reserve(60), of_older = *older.reserve(30);
    Threads threads;
    threads.start_waiter(allocator, [&] { CHECK_OK(older.reserve(70).status()); });
    threads.start_waiter(allocator,
                         [&] { CHECK_STATUS(younger.reserve(80).status(), WEIR_ROLL_BACK); });
    weir::Memory of_younger = *younger.reserve(10, no_wait);
    unowned.reset();
    WAIT_UNTIL(allocator.stats().roll_backs == 1);
    of_younger.reset();
}

COUNTING_TEST(waiting_and_failing_leave_the_heap_alone) {
    Pool pool(1000);
    weir::AllocatorOptions options = pool.options();
    options.limit = 100;
    const weir::Allocator allocator(options);
    const weir::MemoryOwner owner(allocator, {"batch"});
    weir::Memory held = *allocator.allocate(100);
    Threads threads;
    threads.start([&] {
        const std::int64_t before = test_heap_calls_on_this_thread();
        CHECK_STATUS(owner.allocate(10, 0, 1ms).status(), WEIR_OUT_OF_MEMORY);
        CHECK_EQ(test_heap_calls_on_this_thread(), before);
    });
    threads.join();
    std::atomic<int> waiter{0};
    threads.start([&] {
        waiter = test_thread_id();
        const std::int64_t before = test_heap_calls_on_this_thread();
        CHECK_OK(owner.allocate(10).status());
        CHECK_EQ(test_heap_calls_on_this_thread(), before);
    });
    // No lock may be contended: a thread's first sleep on one registers it with the lock library.
    WAIT_UNTIL(owner.stats().waiters == 1 && test_thread_waits_in_weir(waiter));
    held.reset();
    threads.join();
}
