#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

#include <weir/observe.hpp>
#include <weir/queue.hpp>

#include "harness.h"

using namespace std::chrono_literals;

namespace {

using Numbers = std::vector<std::uintptr_t>;

// A queue of numbers that keeps those it drops.
struct Fixture {
    explicit Fixture(std::uint32_t capacity) {
        weir_queue_options options = WEIR_INIT(weir_queue_options);
        options.capacity = capacity;
        options.context = this;
        options.on_drop = [](void* context, void* item, weir_status reason) {
            auto& self = *static_cast<Fixture*>(context);
            self.dropped.push_back(reinterpret_cast<std::uintptr_t>(item));
            self.last_reason = reason;
        };
        CHECK_OK(weir_queue_create(&options, &queue));
    }

    ~Fixture() {
        join();
        weir_queue_destroy(queue);
    }

    weir_status push(std::uintptr_t number, int64_t timeout = WEIR_FOREVER) const {
        return weir_queue_push(queue, reinterpret_cast<void*>(number), timeout);
    }

    // Pops until the queue is closed and empty.
    Numbers drain() const {
        Numbers numbers;
        void* item = nullptr;
        weir_status status;
        while ((status = weir_queue_pop(queue, WEIR_FOREVER, &item)) == WEIR_OK) {
            numbers.push_back(reinterpret_cast<std::uintptr_t>(item));
        }
        CHECK_STATUS(status, WEIR_CLOSED);
        return numbers;
    }

    void join() {
        for (auto& thread : threads) {
            thread.join();
        }
        threads.clear();
    }

    weir_queue* queue = nullptr;
    Numbers dropped;
    weir_status last_reason = WEIR_OK;
    std::vector<std::thread> threads;
};

}  // namespace

TEST(queue_is_bounded_and_in_order) {
    Fixture it(3);
    void* item = nullptr;
    CHECK_STATUS(weir_queue_pop(it.queue, WEIR_NO_WAIT, &item), WEIR_TIMEOUT);
    const auto start = test_now_ns();
    CHECK_STATUS(weir_queue_pop(it.queue, WEIR_MS(3), &item), WEIR_TIMEOUT);
    for (const std::uintptr_t number : Numbers{0, UINTPTR_MAX, 2}) {
        CHECK_OK(it.push(number));
    }
    CHECK_STATUS(it.push(3, WEIR_NO_WAIT), WEIR_FULL);
    CHECK_STATUS(it.push(3, WEIR_MS(3)), WEIR_FULL);
    CHECK(test_now_ns() - start >= WEIR_MS(6));
    CHECK_EQ(weir_queue_size(it.queue), 3);
    CHECK_OK(weir_queue_close(it.queue));
    CHECK_STATUS(it.push(3), WEIR_CLOSED);
    CHECK_EQ(it.drain(), (Numbers{0, UINTPTR_MAX, 2}));
}

TEST(queue_refuses_bad_arguments) {
    weir_queue* queue = nullptr;
    CHECK_STATUS(weir_queue_create(nullptr, &queue), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("capacity is 0");
    weir_queue_options options = WEIR_INIT(weir_queue_options);
    options.capacity = (1 << 24) + 1;
    CHECK_STATUS(weir_queue_create(&options, &queue), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("limit of 16777216");
    CHECK_STATUS(weir_queue_push(nullptr, nullptr, 0), WEIR_INVALID_ARGUMENT);
    Fixture it(1);
    CHECK_OK(it.push(1));
    CHECK_STATUS(weir_queue_pop(it.queue, 0, nullptr), WEIR_INVALID_ARGUMENT);
    CHECK(weir_queue_size(it.queue) == 1 && weir_queue_size(nullptr) == 0);
}

TEST(queue_clear_wakes_pushers) {
    Fixture it(3);
    for (const std::uintptr_t number : {1, 2, 3}) {
        CHECK_OK(it.push(number));
    }
    for (int pusher = 0; pusher < 3; ++pusher) {
        it.threads.emplace_back([&] { CHECK_OK(it.push(9)); });
    }
    weir_queue_stats stats = WEIR_INIT(weir_queue_stats);
    WAIT_UNTIL(weir_queue_get_stats(it.queue, &stats) == WEIR_OK && stats.blocked_pushers == 3);
    size_t count = 0;
    CHECK_OK(weir_queue_clear(it.queue, &count));
    it.join();
    CHECK(count == 3 && it.dropped == (Numbers{1, 2, 3}));
    CHECK_STATUS(it.last_reason, WEIR_CANCELLED);
    weir_queue_destroy(std::exchange(it.queue, nullptr));
    CHECK_EQ(it.dropped, (Numbers{1, 2, 3, 9, 9, 9}));
    CHECK_STATUS(it.last_reason, WEIR_CLOSED);
}

TEST(queue_loses_nothing) {
    constexpr std::uintptr_t producers = 4, items = 40'000;
    Fixture it(1);
    std::vector<std::atomic<int>> seen(items);
    std::atomic<std::uintptr_t> finished{0};
    for (std::uintptr_t producer = 0; producer < producers; ++producer) {
        it.threads.emplace_back([&, producer] {
            for (auto number = producer; number < items; number += producers) {
                CHECK_OK(it.push(number));
            }
            if (++finished == producers) CHECK_OK(weir_queue_close(it.queue));
        });
        it.threads.emplace_back([&] {
            std::uintptr_t least[producers] = {};
            for (const auto number : it.drain()) {
                CHECK(number >= least[number % producers]);
                least[number % producers] = number + 1;
                ++seen[number];
            }
        });
    }
    it.join();
    for (const auto& count : seen) {
        CHECK_EQ(count.load(), 1);
    }
}

TEST(close_during_pushes_strands_no_item) {
    for (int attempt = 0; attempt < 200; ++attempt) {
        Fixture it(attempt % 2 == 0 ? 2 : 4096);
        std::atomic<size_t> accepted{0};
        for (int producer = 0; producer < 2; ++producer) {
            it.threads.emplace_back([&] {
                while (it.push(1) == WEIR_OK) {
                    ++accepted;
                }
            });
        }
        WAIT_UNTIL(accepted > 0);
        CHECK_OK(weir_queue_close(it.queue));
        const size_t popped = it.drain().size();
        it.join();
        CHECK_EQ(popped, accepted.load());
    }
}

TEST(consumer_of_the_last_item_may_destroy) {
    for (int attempt = 0; attempt < 1000; ++attempt) {
        Fixture it(1);
        it.threads.emplace_back([queue = it.queue] { CHECK_OK(weir_queue_push(queue, queue, 0)); });
        void* item = nullptr;
        CHECK_OK(weir_queue_pop(it.queue, WEIR_FOREVER, &item));
        weir_queue_destroy(std::exchange(it.queue, nullptr));
    }
}

TEST(drop_callback_may_destroy_the_queue) {
    static weir_queue* queue = nullptr;
    static int drops = 0, destroyed = 0;
    weir_queue_options options = WEIR_INIT(weir_queue_options);
    options.capacity = 2;
    options.on_drop = [](void*, void*, weir_status) {
        weir_queue_destroy(std::exchange(queue, nullptr));
        ++drops;
    };
    options.destroy_context = [](void*) { CHECK(drops == 2 && ++destroyed == 1); };
    CHECK_OK(weir_queue_create(&options, &queue));
    CHECK(weir_queue_push(queue, nullptr, 0) == WEIR_OK &&
          weir_queue_push(queue, nullptr, 0) == WEIR_OK);
    CHECK_OK(weir_queue_clear(queue, nullptr));
    CHECK_EQ(destroyed, 1);
}

TEST(typed_queue_owns_only_what_it_accepted) {
    using Item = std::shared_ptr<int>;
    const Item counted = std::make_shared<int>(5);
    {
        weir::Queue<Item> queue(1);
        CHECK_OK(queue.push(std::make_unique<Item>(counted), weir::forever));
        auto refused = std::make_unique<Item>(counted);
        CHECK_STATUS(queue.push(std::move(refused), weir::no_wait), weir::Status::full);
        CHECK(counted.use_count() == 3 && queue.size() == queue.stats().capacity);
        CHECK(queue.clear() == 1 && counted.use_count() == 2);
        CHECK_EQ(queue.pop(1us).status(), weir::Status::timeout);
        CHECK_OK(queue.push(std::make_unique<Item>(counted), 1s));
        CHECK_EQ(**queue.pop(weir::no_wait)->get(), 5);
        CHECK_OK(queue.push(std::make_unique<Item>(counted), 1s));
        queue.close();
    }
    CHECK_EQ(counted.use_count(), 1);
}

TEST(queue_shows_its_depth_and_its_blocked_callers) {
    weir::Trace trace = *weir::Trace::start();
    {
        weir::Queue<int> queue({"jobs", 2});
        std::thread popper([&] { CHECK_EQ(**queue.pop(), 0); });
        WAIT_UNTIL(queue.stats().blocked_poppers == 1);
        CHECK_CONTAINS(weir::export_state().c_str(), " for an item (1 blocked)");
        for (int number = 0; number < 3; ++number) {
            CHECK_OK(queue.push(std::make_unique<int>(number), weir::forever));
        }
        popper.join();
        CHECK_STATUS(queue.push(std::make_unique<int>()), WEIR_FULL);
        std::thread pusher([&] { CHECK_OK(queue.push(std::make_unique<int>(), weir::forever)); });
        WAIT_UNTIL(queue.stats().blocked_pushers == 1);
        CHECK_CONTAINS(weir::export_state().c_str(),
                       "queue jobs: 2 of 2 items\n  a push has waited");
        CHECK_CONTAINS(weir::export_metrics().c_str(),
                       "weir_queue_blocked_callers{queue=\"jobs\",side=\"pushers\"} 1\n");
        CHECK_EQ(queue.clear(), 2);
        pusher.join();

        const weir_queue_stats stats = queue.stats();
        CHECK(stats.items == 1 && stats.pushed == 4 && stats.popped == 1 && stats.dropped == 2);
        CHECK(stats.refused == 1 && stats.blocked_pushers == 0 && stats.blocked_poppers == 0);
        CHECK(stats.pop_wait_ns.count == 1 && stats.push_wait_ns.count >= 1);
        const std::string metrics = weir::export_metrics();
        CHECK_CONTAINS(metrics.c_str(), "weir_queue_items{queue=\"jobs\"} 1\n");
        CHECK_CONTAINS(metrics.c_str(), "total{queue=\"jobs\",event=\"dropped\"} 2\n");
    }
    CHECK_EQ(weir::export_metrics().find("jobs"), std::string::npos);
    CHECK_CONTAINS(trace.export_json().c_str(), "blocked pushers");
}

COUNTING_TEST(warm_queue_allocates_nothing) {
    Fixture it(1);
    void* item = nullptr;
    int64_t calls = 0;
    for (int turn = 0; turn < 2; ++turn) {
        calls = test_heap_calls_on_this_thread();
        CHECK(it.push(1) == WEIR_OK && it.push(2, WEIR_US(200)) == WEIR_FULL);
        CHECK_OK(weir_queue_pop(it.queue, WEIR_FOREVER, &item));
        CHECK_STATUS(weir_queue_pop(it.queue, WEIR_US(200), &item), WEIR_TIMEOUT);
    }
    CHECK_EQ(test_heap_calls_on_this_thread(), calls);
}
