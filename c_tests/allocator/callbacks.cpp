// The callback form, destruction at awkward moments, and the rest of the C++ wrapper.
#include <stdexcept>

#include "fixtures.hpp"

TEST(callback_runs_at_once_or_after_a_free_or_at_the_timeout) {
    const weir::Allocator allocator(limited(100));
    Ending first, second, late;
    CHECK(allocator.request_async({100}, forever, first.callback()));
    CHECK(first.happened && first.memory.data());
    CHECK(first.thread == std::this_thread::get_id());

    const std::int64_t start = test_now_ns();
    CHECK(allocator.request_async({10}, 5ms, late.callback()));
    CHECK_STATUS(late.await(), WEIR_OUT_OF_MEMORY);
    CHECK(test_now_ns() - start >= WEIR_MS(5));
    CHECK_CONTAINS(late.message.c_str(), "asked for 10 bytes");

    const weir::Ticket ticket = *allocator.request_async({60}, forever, second.callback());
    CHECK_EQ(allocator.stats().waiting_bytes, 60);
    first.memory.reset();
    CHECK_OK(second.await());
    CHECK(second.thread != std::this_thread::get_id());
    CHECK_STATUS(allocator.cancel(ticket), WEIR_NOT_FOUND);
    CHECK_EQ(allocator.stats().bytes_in_use, 60);
}

TEST(callback_never_runs_if_the_call_fails) {
    const weir::Allocator allocator(limited(100));
    const weir::Memory held = *allocator.reserve(100);
    const auto kept = std::make_shared<int>();
    const auto never = [kept](weir::Result<weir::Memory>) { CHECK(false); };
    CHECK_STATUS(allocator.request_async({101}, forever, never).status(), WEIR_TOO_LARGE);
    CHECK_STATUS(allocator.request_async({1}, no_wait, never).status(), WEIR_OUT_OF_MEMORY);
    CHECK_EQ(kept.use_count(), 2);
}

TEST(cancel_and_close_complete_callbacks) {
    std::optional<weir::Allocator> allocator(limited(100));
    const weir::Memory held = *allocator->allocate(100);
    const weir::MemoryOwner owner(*allocator);
    Ending by_ticket, by_owner, by_close;
    const weir::Ticket ticket = *allocator->request_async({1}, forever, by_ticket.callback());
    CHECK(owner.request_async({2}, forever, by_owner.callback()));
    CHECK(allocator->request_async({4}, forever, by_close.callback()));
    CHECK_OK(allocator->cancel(ticket));
    CHECK_STATUS(by_ticket.await(), WEIR_CANCELLED);
    CHECK_STATUS(allocator->cancel(ticket), WEIR_NOT_FOUND);
    owner.close();
    CHECK_STATUS(by_owner.await(), WEIR_CANCELLED);
    CHECK_EQ(allocator->stats().waiting_bytes, 4);
    allocator.reset();
    CHECK_STATUS(by_close.await(), WEIR_CLOSED);
    CHECK(by_ticket.thread == std::this_thread::get_id());
}

TEST(cancel_during_a_successful_attempt_gives_the_block_back) {
    Pool pool(0);
    std::atomic<bool> attempting{false}, cancelled{false};
    weir::AllocatorOptions options = pool.options();
    options.allocate = [&](std::size_t size, std::size_t) {
        if (pool.capacity > 0) {
            attempting = true;
            WAIT_UNTIL(cancelled);
        }
        return pool.take(size);
    };
    const weir::Allocator allocator(options);
    Ending ending;
    const weir::Ticket ticket = *allocator.request_async({8}, forever, ending.callback());
    pool.capacity = 8;
    allocator.notify();
    WAIT_UNTIL(attempting);
    CHECK_OK(allocator.cancel(ticket));
    cancelled = true;
    CHECK_STATUS(ending.await(), WEIR_CANCELLED);
    CHECK_EQ(pool.peak.load(), 8);
    CHECK_EQ(pool.used.load(), 0);
    CHECK(allocator.stats().granted == 0 && allocator.stats().cancelled == 1);
    check_empty(allocator);
}

TEST(cancel_races_with_a_free) {
    const weir::Allocator allocator(limited(10));
    for (int round = 0; round < 1000; ++round) {
        weir::Memory held = *allocator.allocate(10);
        Ending ending;
        const weir::Ticket ticket = *allocator.request_async({10}, forever, ending.callback());
        held.reset();
        if (round % 2 == 0) std::this_thread::yield();
        const bool was_cancelled = allocator.cancel(ticket) == Status::ok;
        CHECK_STATUS(ending.await(), was_cancelled ? WEIR_CANCELLED : WEIR_OK);
    }
    check_empty(allocator);
}

TEST(callback_may_call_back_in_but_never_waits) {
    const weir::Allocator allocator(limited(10));
    weir::Memory held = *allocator.allocate(10);
    Ending next;
    CHECK(allocator.request_async({10}, forever, [&](weir::Result<weir::Memory> block) {
        CHECK(block);
        CHECK_STATUS(allocator.allocate(10).status(), WEIR_OUT_OF_MEMORY);
        CHECK(allocator.request_async({10}, forever, next.callback()));
        throw std::runtime_error("is discarded, and frees the block");
    }));
    held.reset();
    CHECK_OK(next.await());
}

TEST(callback_owners_get_verdicts) {
    const weir::Allocator allocator(limited(100));
    const weir::MemoryOwner older(allocator), younger(allocator);
    weir::Memory held[] = {*older.allocate(50), *younger.reserve(50)};
    Ending of_older, of_younger;
    CHECK(younger.request_async({10}, forever, of_younger.callback()));
    CHECK(older.request_async({10}, forever, of_older.callback()));
    CHECK_STATUS(of_younger.await(), WEIR_ROLL_BACK);
    held[1].reset();
    CHECK_OK(of_older.await());
    CHECK_EQ(older.stats().bytes_in_use, 60);
}

TEST(queue_has_a_limit_and_drains_in_order) {
    constexpr int most = 16384;
    const weir::Allocator allocator(limited(1));
    weir::Memory held = *allocator.reserve(1);
    std::atomic<int> served{0};
    for (int place = 0; place < most; ++place) {
        CHECK(allocator.request_async({1}, forever, [&, place](weir::Result<weir::Memory> block) {
            CHECK(block);
            CHECK_EQ(served++, place);
        }));
    }
    CHECK_STATUS(allocator.allocate(1).status(), WEIR_FULL);
    CHECK_ERROR_HAS("16384");
    held.reset();
    WAIT_UNTIL(served == most);
    check_nobody_waits(allocator);
}

TEST(c_handles_may_be_destroyed_while_calls_are_blocked) {
    static std::atomic<int> contexts_destroyed{0};
    weir_allocator_options options = WEIR_INIT(weir_allocator_options);
    options.limit = 10;
    options.destroy_context = [](void*) { ++contexts_destroyed; };
    weir_allocator* allocator = nullptr;
    weir_owner* owner = nullptr;
    CHECK_OK(weir_allocator_create(&options, &allocator));
    CHECK_OK(weir_owner_create(allocator, nullptr, &owner));
    CHECK_OK(weir_allocator_reserve(allocator, 10, WEIR_NO_WAIT));
    Threads threads;
    threads.start(
        [&] { CHECK_STATUS(weir_owner_reserve(owner, 1, WEIR_FOREVER), WEIR_CANCELLED); });
    threads.start(
        4, [&] { CHECK_STATUS(weir_allocator_reserve(allocator, 1, WEIR_FOREVER), WEIR_CLOSED); });
    weir_allocator_stats stats = WEIR_INIT(weir_allocator_stats);
    WAIT_UNTIL(weir_allocator_get_stats(allocator, &stats) == WEIR_OK && stats.waiters == 5);
    weir_owner_destroy(owner);
    WAIT_UNTIL(weir_allocator_get_stats(allocator, &stats) == WEIR_OK && stats.waiters == 4);
    weir_allocator_destroy(allocator);
    threads.join();
    CHECK_EQ(contexts_destroyed.load(), 1);
}

TEST(wrappers_may_be_destroyed_in_any_order) {
    Pool pool(100);
    std::optional<weir::Allocator> allocator(pool.options());
    std::optional<weir::MemoryOwner> owner(*allocator);
    weir::Memory plain = *allocator->allocate(1), owned = *owner->allocate(2);
    const weir::MemoryOwner moved = std::move(*owner);
    CHECK(owner->handle() == nullptr);
    *allocator = weir::Allocator();
    CHECK_STATUS(moved.allocate(1).status(), WEIR_CLOSED);
    owner.reset();
    allocator.reset();
    CHECK_EQ(pool.used.load(), 3);
    plain = std::move(owned);
    CHECK_EQ(plain.size(), 2);
    CHECK_EQ(pool.used.load(), 2);
}

TEST(exceptions_of_the_backend_become_statuses) {
    weir::AllocatorOptions options;
    options.timeout = no_wait;
    options.allocate = [](std::size_t size, std::size_t) -> void* {
        if (size == 1) throw std::bad_alloc();
        throw std::runtime_error("driver gone");
    };
    options.free = [](void*, std::size_t, std::size_t) {};
    options.reclaim = [](std::size_t) -> std::size_t { throw 1; };
    const weir::Allocator allocator(options);
    CHECK_STATUS(allocator.allocate(1).status(), WEIR_OUT_OF_MEMORY);
    CHECK_EQ(allocator.stats().waits, 0);
    CHECK_STATUS(allocator.allocate_raw(2).status(), WEIR_HOST_ERROR);
    CHECK_ERROR_HAS("driver gone");
}

TEST(misuse_throws) {
    const weir::Allocator allocator(limited(100));
    void* block = *allocator.allocate_raw(8);
    try {
        allocator.free_raw(block, 8, 3);
        CHECK(false);
    } catch (const weir::Error& error) {
        CHECK_CONTAINS(error.what(), "alignment is 3");
    }
    allocator.free_raw(block, 8);
    check_empty(allocator);
}

TEST(memory_resource_serves_containers) {
    const weir::Allocator allocator(limited(1000));
    const weir::MemoryOwner owner(allocator);
    weir::MemoryResource resource(owner), plain(allocator, no_wait);
    {
        std::pmr::vector<std::int32_t> numbers(200, 7, &resource);
        CHECK_EQ(owner.stats().bytes_in_use, 800);
        try {
            numbers.reserve(201);
            CHECK(false);
        } catch (const weir::AllocationError& error) {
            CHECK_STATUS(error.status(), WEIR_SPLIT);
            CHECK_CONTAINS(error.what(), "asked for 804 bytes");
        }
        CHECK_EQ(numbers.back(), 7);
    }
    void* empty = plain.allocate(0, 256);
    CHECK_EQ(allocator.stats().bytes_in_use, 1);
    CHECK_EQ(reinterpret_cast<std::uintptr_t>(empty) % 256, 0);
    plain.deallocate(empty, 0, 256);
    CHECK(plain == plain && plain != resource);
    check_empty(allocator);
}
