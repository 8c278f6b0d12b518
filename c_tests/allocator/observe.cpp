// What an allocator tells of itself: figures, the state dump, the watchdog, traces and the log.
#include <string>

#include <weir/observe.hpp>

#include "fixtures.hpp"

namespace {

weir::AllocatorOptions named(weir::AllocatorOptions options) {
    options.name = "gpu";
    return options;
}

void ignore(const weir::Result<weir::Memory>& /*outcome*/) {}

// Keeps what a callback on another thread was told.
class Notes {
public:
    void add(std::string_view text) {
        const std::lock_guard<std::mutex> lock(mutex_);
        all_.append(text).append("\n");
    }

    std::string await(const char* part) {
        WAIT_UNTIL(all().find(part) != std::string::npos);
        return all();
    }

private:
    std::string all() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return all_;
    }

    std::mutex mutex_;
    std::string all_;
};

}  // namespace

TEST(each_outcome_is_counted_once) {
    const weir::Allocator allocator(named(limited(100)));
    const weir::MemoryOwner owner(allocator);
    const weir::Memory held = *owner.allocate(60);
    CHECK_STATUS(allocator.allocate(101).status(), WEIR_TOO_LARGE);
    CHECK_STATUS(allocator.allocate(50, 0, 2ms).status(), WEIR_OUT_OF_MEMORY);
    CHECK_STATUS(allocator.request_async({50}, no_wait, ignore).status(), WEIR_OUT_OF_MEMORY);
    CHECK_STATUS(owner.allocate(50).status(), WEIR_SPLIT);
    CHECK_OK(allocator.cancel(*allocator.request_async({50}, forever, ignore)));
    allocator.inject_faults(0, 1, Status::host_error);
    CHECK_STATUS(allocator.allocate(1).status(), WEIR_HOST_ERROR);
    for (int round = 0; round < 3; ++round) {
        allocator.free_raw(*allocator.allocate_raw(1), 1);
    }
    allocator.close();
    CHECK_STATUS(allocator.reserve(1).status(), WEIR_CLOSED);

    const weir_allocator_stats stats = allocator.stats();
    CHECK(stats.granted == 4 && stats.too_large == 1 && stats.out_of_memory == 2);
    CHECK(stats.splits == 1 && stats.roll_backs == 0 && stats.cancelled == 1);
    CHECK(stats.host_errors == 1 && stats.closed == 1 && stats.full == 0);
    // The last attempt at the deadline.
    CHECK_EQ(stats.retries, 1);
    CHECK(stats.waits == 3 && stats.wait_ns.count == 3 && stats.wait_ns.sum >= WEIR_MS(2));
}

TEST(peak_is_exact_with_a_limit_and_without) {
    for (const std::uint64_t limit : {0, 1000}) {
        const weir::Allocator allocator(limited(limit));
        const weir::MemoryOwner owner(allocator);
        std::atomic<int> holding{0};
        Threads threads;
        threads.start(4, [&] {
            const weir::Memory block = *allocator.allocate(100), bytes = *owner.reserve(10);
            ++holding;
            WAIT_UNTIL(holding == 4);
        });
        threads.join();
        CHECK_OK(allocator.allocate(300).status());
        const weir_allocator_stats stats = allocator.stats();
        CHECK(stats.peak_bytes == 440 && stats.bytes_in_use == 0 && stats.reserved_bytes == 0);
        CHECK(stats.granted == 9 && stats.retries == 0 && stats.waits == 0 && stats.owners == 1);
        CHECK_EQ(owner.stats().peak_bytes, 40);
    }
}

TEST(size_that_overflows_counts_as_too_large) {
    const weir::Allocator allocator;
    CHECK_STATUS(allocator.allocate(SIZE_MAX, 4096).status(), WEIR_TOO_LARGE);
    CHECK_STATUS(allocator.reserve(SIZE_MAX).status(), WEIR_TOO_LARGE);
    CHECK_EQ(allocator.stats().too_large, 2);
}

TEST(an_attempt_under_way_is_not_in_use) {
    const weir::Allocator* self = nullptr;
    weir::AllocatorOptions options;
    options.allocate = [&](std::size_t, std::size_t) -> weir::AllocationAttempt {
        CHECK_EQ(self->stats().bytes_in_use, 0);
        return nullptr;
    };
    options.free = [](void*, std::size_t, std::size_t) {};
    const weir::Allocator allocator(options);
    self = &allocator;
    CHECK_STATUS(allocator.allocate(1 << 30, 0, no_wait).status(), WEIR_OUT_OF_MEMORY);
    CHECK_EQ(allocator.stats().peak_bytes, 0);
}

TEST(metrics_follow_the_allocator_and_go_with_it) {
    std::optional<weir::Allocator> allocator(named(limited(100)));
    weir::Memory held = *allocator->reserve(70);
    CHECK(allocator->request_async({40}, forever, ignore));
    CHECK_STATUS(allocator->allocate(50, 0, 1ms).status(), WEIR_OUT_OF_MEMORY);
    const std::string metrics = weir::export_metrics();
    for (const char* line : {
             "weir_allocator_used_bytes{allocator=\"gpu\"} 70\n",
             "weir_allocator_reserved_bytes{allocator=\"gpu\"} 70\n",
             "weir_allocator_limit_bytes{allocator=\"gpu\"} 100\n",
             "weir_allocator_waiting_bytes{allocator=\"gpu\"} 40\n",
             "weir_allocator_waiters{allocator=\"gpu\"} 1\n",
             "weir_allocator_requests_total{allocator=\"gpu\",outcome=\"granted\"} 1\n",
             "weir_allocator_requests_total{allocator=\"gpu\",outcome=\"out_of_memory\"} 1\n",
             "weir_allocator_wait_seconds_count{allocator=\"gpu\"} 1\n",
         }) {
        CHECK_CONTAINS(metrics.c_str(), line);
    }
    allocator.reset();
    held.reset();
    CHECK_STR_EQ(weir::export_metrics().c_str(), "");
}

TEST(dump_says_who_waits_for_how_much_and_who_holds_it) {
    const weir::Allocator allocator(named(limited(100)));
    const weir::MemoryOwner weights(allocator, {"weights"}), batch(allocator, {"batch 7"});
    const weir::Memory held[] = {*weights.allocate(50), *batch.allocate(30), *allocator.reserve(5)};
    weights.set_idle(true);
    CHECK(batch.request_async({40}, forever, ignore));
    for (int waiter = 0; waiter < 20; ++waiter) {
        CHECK(allocator.request_async({20}, forever, ignore));
    }
    const std::string dump = weir::export_state();
    for (const char* part : {
             "allocator gpu: 85 bytes in use, limit 100, 21 waiting for 440 bytes\n",
             "440 bytes\n  \"batch 7\" has waited ",
             " for memory (needs 40 bytes, over the limit); held by \"weights\" for ",
             "the rest of the queue has waited ",
             "(5 requests need 100 bytes)",
             "(50 bytes, idle)\n  \"batch 7\" has held memory for ",
             "(30 bytes, blocked)\n  the host holds memory (5 bytes without an owner)\n",
         }) {
        CHECK_CONTAINS(dump.c_str(), part);
    }
}

TEST(watchdog_sees_an_allocation_that_waits_too_long) {
    Notes notes;
    weir::WatchdogOptions options;
    options.allocation_threshold = 5ms;
    const weir::Watchdog watchdog(options, [&](const weir_stall& stall) { notes.add(stall.dump); });
    Pool pool(10);
    const weir::Allocator allocator(named(pool.options()));
    weir::Memory held = *allocator.allocate(10);
    Threads threads;
    threads.start([&] { CHECK_OK(allocator.allocate(8).status()); });
    notes.await("(needs 8 bytes, refused by the backend); held by the host");
    held.reset();
}

TEST(trace_draws_waits_and_the_log_has_one_line_for_a_burst) {
    Notes notes;
    {
        const weir::Logger logger({weir::LogLevel::info},
                                  [&](const weir::LogEntry& entry) { notes.add(entry.message); });
        weir::Trace trace = *weir::Trace::start();
        const weir::Allocator allocator(named(limited(10)));
        const weir::Memory held = *allocator.allocate(10);
        const std::int64_t start = test_now_ns();
        CHECK_STATUS(allocator.allocate(7, 0, 1ms).status(), WEIR_OUT_OF_MEMORY);
        CHECK_STATUS(allocator.allocate(8, 0, 1ms).status(), WEIR_OUT_OF_MEMORY);
        const bool was_a_burst = test_now_ns() - start < WEIR_SECONDS(1);
        CHECK(allocator.request_async({1}, forever, ignore));
        allocator.close();
        const std::string lines = notes.await("allocator gpu: closed with 1 waiting");
        CHECK_CONTAINS(lines.c_str(),
                       "gpu: out of memory: the limit is reached (asked for 7 bytes");
        CHECK(!was_a_burst || lines.find("asked for 8") == std::string::npos);

        const std::string json = trace.export_json();
        for (const char* part : {"waiter 0", "wait for memory", "bytes waited for"}) {
            CHECK_CONTAINS(json.c_str(), part);
        }
    }
}
