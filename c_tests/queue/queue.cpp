#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <thread>
#include <utility>
#include <vector>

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
        options.context = &dropped;
        options.on_drop = [](void* list, void* item) {
            static_cast<Numbers*>(list)->push_back(reinterpret_cast<std::uintptr_t>(item));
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
    CHECK_STATUS(it.push(3, WEIR_MS(3)), WEIR_TIMEOUT);
    CHECK(test_now_ns() - start >= WEIR_MS(6));
    CHECK(weir_queue_size(it.queue) == 3 && weir_queue_capacity(it.queue) == 3);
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
    std::atomic<int> refused{0};
    for (const std::uintptr_t number : {1, 2, 3}) {
        CHECK_OK(it.push(number));
    }
    for (int pusher = 0; pusher < 3; ++pusher) {
        it.threads.emplace_back([&] {
            CHECK_STATUS(it.push(9, WEIR_NO_WAIT), WEIR_FULL);
            ++refused;
            CHECK_OK(it.push(9));
        });
    }
    WAIT_UNTIL(refused == 3);
    // Gives them time to fall asleep. The checks hold either way.
    test_sleep_ms(10);
    size_t count = 0;
    CHECK_OK(weir_queue_clear(it.queue, &count));
    it.join();
    CHECK(count == 3 && it.dropped == (Numbers{1, 2, 3}));
    weir_queue_destroy(std::exchange(it.queue, nullptr));
    CHECK_EQ(it.dropped, (Numbers{1, 2, 3, 9, 9, 9}));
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
    options.on_drop = [](void*, void*) {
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
        CHECK(counted.use_count() == 3 && queue.size() == queue.capacity());
        CHECK(queue.clear() == 1 && counted.use_count() == 2);
        CHECK_EQ(queue.pop(1us).status(), weir::Status::timeout);
        CHECK_OK(queue.push(std::make_unique<Item>(counted), 1s));
        CHECK_EQ(**queue.pop(weir::no_wait)->get(), 5);
        CHECK_OK(queue.push(std::make_unique<Item>(counted), 1s));
        queue.close();
    }
    CHECK_EQ(counted.use_count(), 1);
}

COUNTING_TEST(queue_allocates_nothing) {
    Fixture it(1);
    void* item = nullptr;
    const auto calls = test_heap_calls_on_this_thread();
    CHECK(it.push(1) == WEIR_OK && it.push(2, WEIR_US(200)) == WEIR_TIMEOUT);
    CHECK_OK(weir_queue_pop(it.queue, WEIR_FOREVER, &item));
    CHECK_STATUS(weir_queue_pop(it.queue, WEIR_US(200), &item), WEIR_TIMEOUT);
    CHECK_EQ(test_heap_calls_on_this_thread(), calls);
}
