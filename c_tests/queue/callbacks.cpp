// The callback forms of a push and a pop.
#include <atomic>
#include <chrono>
#include <functional>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include <weir/observe.hpp>
#include <weir/queue.hpp>

#include "harness.h"

using namespace std::chrono_literals;
using weir::forever;
using weir::no_wait;
using weir::Status;

namespace {

using Queue = weir::Queue<int>;
using Item = std::unique_ptr<int>;

Item item(int number) {
    return std::make_unique<int>(number);
}

// What one callback was told.
class Told {
public:
    auto of_push() {
        return [this](Status status, Item refused) { note(status, refused ? *refused : 0); };
    }

    auto of_pop() {
        return [this](weir::Result<Item> popped) { note(popped.status(), popped ? **popped : 0); };
    }

    bool is_pending() const { return calls_ == 0; }

    // Waits for the callback. The number is that of the item which it got, or 0.
    bool is(Status status, int number) const {
        WAIT_UNTIL(!is_pending());
        return status == status_ && number == number_;
    }

private:
    void note(Status status, int number) {
        status_ = status;
        number_ = number;
        CHECK_EQ(calls_++, 0);
    }

    Status status_ = Status::ok;
    int number_ = 0;
    std::atomic<int> calls_{0};
};

}  // namespace

TEST(callback_pops_are_served_oldest_first) {
    Queue queue(2);
    Told first, second, third;
    CHECK(queue.pop_async(forever, first.of_pop()) && queue.pop_async(1h, second.of_pop()));
    CHECK(first.is_pending() && queue.stats().blocked_poppers == 2);
    CHECK_OK(queue.push(item(1)));
    CHECK(!first.is_pending() && first.is(Status::ok, 1) && second.is_pending());
    CHECK(queue.push(item(2)) == Status::ok && queue.push(item(3)) == Status::ok);
    CHECK(queue.pop_async(no_wait, third.of_pop()));
    CHECK(second.is(Status::ok, 2) && third.is(Status::ok, 3) && queue.size() == 0);
}

TEST(callback_pushes_keep_their_order) {
    Queue queue(1);
    std::vector<Told> told(4);
    for (int number = 1; number <= 4; ++number) {
        CHECK(queue.push_async(item(number), forever, told[number - 1].of_push()));
    }
    CHECK(told[0].is(Status::ok, 0) && told[1].is_pending() && queue.stats().blocked_pushers == 3);
    CHECK(queue.clear() == 1 && !told[1].is_pending());
    for (int number = 2; number <= 4; ++number) {
        CHECK(**queue.pop(no_wait) == number && told[number - 1].is(Status::ok, 0));
    }
}

TEST(push_that_fails_gives_its_item_back) {
    Queue queue(1);
    CHECK_OK(queue.push(item(1)));
    Told at_once, late, cancelled, closed, never;
    CHECK(queue.push_async(item(2), no_wait, at_once.of_push()) && !at_once.is_pending());
    CHECK(queue.push_async(item(3), 1ms, late.of_push()));
    const weir::Ticket ticket = *queue.push_async(item(4), forever, cancelled.of_push());
    CHECK(queue.push_async(item(5), forever, closed.of_push()));
    CHECK(at_once.is(Status::full, 2) && late.is(Status::full, 3));
    CHECK(queue.cancel(ticket) == Status::ok && cancelled.is(Status::cancelled, 4));
    CHECK_STATUS(queue.cancel(ticket), Status::not_found);
    queue.close();
    Item kept = item(6);
    CHECK_EQ(queue.push_async(std::move(kept), forever, never.of_push()).status(), Status::closed);
    // NOLINTNEXTLINE(bugprone-use-after-move): a refused item is not moved from.
    CHECK(closed.is(Status::closed, 5) && never.is_pending() && *kept == 6);

    const weir_queue_stats stats = queue.stats();
    CHECK(stats.pushed == 1 && stats.refused == 2 && stats.blocked_pushers == 0);
    CHECK(stats.push_wait_ns.count == 3 && stats.push_wait_ns.sum >= WEIR_MS(1));
}

TEST(pop_that_fails_takes_no_item) {
    std::optional<Queue> queue(std::in_place, 1);
    Told at_once, late, cancelled, destroyed;
    CHECK(queue->pop_async(no_wait, at_once.of_pop()) && queue->pop_async(1ms, late.of_pop()));
    CHECK_OK(queue->cancel(*queue->pop_async(forever, cancelled.of_pop())));
    CHECK(at_once.is(Status::timeout, 0) && late.is(Status::timeout, 0));
    CHECK(cancelled.is(Status::cancelled, 0));
    CHECK(queue->push(item(1)) == Status::ok && **queue->pop(no_wait) == 1);
    CHECK(queue->pop_async(forever, destroyed.of_pop()));
    CHECK_CONTAINS(weir::export_state().c_str(), " for an item (1 blocked)");
    queue.reset();
    CHECK(destroyed.is(Status::closed, 0));
}

TEST(closed_queue_gives_what_is_left_to_callback_pops) {
    Queue queue(1);
    Told last, never;
    CHECK_OK(queue.push(item(1)));
    queue.close();
    CHECK(queue.pop_async(forever, last.of_pop()) && last.is(Status::ok, 1));
    CHECK(queue.pop_async(forever, never.of_pop()).status() == Status::closed &&
          never.is_pending());
}

TEST(pop_callback_may_destroy_the_queue) {
    std::optional<Queue> queue(std::in_place, 1);
    Told second;
    CHECK(queue->pop_async(forever, [&](weir::Result<Item>) { queue.reset(); }));
    CHECK(queue->pop_async(forever, second.of_pop()));
    CHECK(queue->push(item(1)) == Status::ok && second.is(Status::closed, 0));
}

TEST(push_with_a_timeout_is_not_held_up_by_anothers_callback) {
    Queue queue(1);
    std::atomic<bool> has_pushed{false};
    Told told;
    std::thread([&] {
        CHECK(queue.pop_async(forever, [&](weir::Result<Item> popped) {
            WAIT_UNTIL(has_pushed);
            told.of_pop()(std::move(popped));
        }));
    }).join();
    CHECK_OK(queue.push(item(1), no_wait));
    has_pushed = true;
    CHECK(told.is(Status::ok, 1));
}

// Each side has a blocking thread, and a chain of callbacks in which each begins the next wait.
TEST(both_forms_together_lose_nothing) {
    constexpr int items = 20'000;
    Queue queue(2);
    std::vector<std::atomic<int>> seen(items);
    std::atomic<int> producers{2}, busy{3};
    int next_odd = 1;
    const auto finish = [&] {
        if (--producers == 0) queue.close();
        --busy;
    };
    std::function<void(Status, Item)> produce = [&](Status status, Item) {
        CHECK_OK(status);
        if (next_odd >= items) return finish();
        next_odd += 2;
        CHECK(queue.push_async(item(next_odd - 2), 1h, produce));
    };
    std::function<void(weir::Result<Item>)> consume = [&](weir::Result<Item> popped) {
        if (popped) ++seen[**popped];
        if (!popped || !queue.pop_async(forever, consume)) --busy;
    };
    std::thread producer([&] {
        for (int even = 0; even < items; even += 2) {
            CHECK_OK(queue.push(item(even), forever));
        }
        finish();
    });
    CHECK(queue.pop_async(forever, consume));
    produce(Status::ok, nullptr);
    while (const auto popped = queue.pop(1h)) {
        ++seen[**popped];
    }
    producer.join();
    WAIT_UNTIL(busy == 0);
    for (const auto& count : seen) {
        CHECK_EQ(count.load(), 1);
    }
}
