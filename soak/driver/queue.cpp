// Random calls on blocking queues.

#include "episode.hpp"
#include "objects.hpp"

namespace soak {
namespace {

struct Queue : Object {
    weir_queue* handle = nullptr;
    std::uint32_t capacity = 0;
    Order order;
    std::atomic<int> blocked_pushers{0}, blocked_poppers{0};

    void close() override { CALL(weir_queue_close(handle)); }
    void destroy() override { weir_queue_destroy(handle); }
};

struct Item : Duty {
    Item() : Duty(Kind::item) {}
    Order::Place place;
};

Slots<Queue, 2> queues;

Queue* make_queue() {
    auto* queue = new Queue;
    auto options = WEIR_INIT(weir_queue_options);
    options.capacity = queue->capacity = one_of({1, 2, 3, 8, 50});
    options.on_drop = [](void* context, void* item, weir_status /*reason*/) {
        open_context<Queue>(context);
        open_context<Item>(item).end();
        maybe_reenter();
    };
    set_context(options, *queue);
    CALL(weir_queue_create(&options, &queue->handle));
    return queue;
}

void push(Queue& queue, std::int64_t timeout) {
    auto* item = new Item;
    queue.order.offer(item->place);
    const weir_status status =
        CALL(weir_queue_push(queue.handle, item, timeout), WEIR_FULL, WEIR_CLOSED);
    queue.heard(status) == WEIR_OK ? queue.order.accept(item->place) : item->end();
}

void pop(Queue& queue, std::int64_t timeout) {
    const std::uint64_t latest_left = queue.order.latest_left();
    void* popped = nullptr;
    if (CALL(weir_queue_pop(queue.handle, timeout, &popped), WEIR_TIMEOUT, WEIR_CLOSED) ==
        WEIR_OK) {
        auto& item = open_context<Item>(popped);
        queue.order.leave(item.place, latest_left, "a queue is first in, first out");
        item.end();
    }
}

std::size_t checked_size(Queue& queue) {
    const std::size_t size = weir_queue_size(queue.handle);
    CHECK(size <= queue.capacity, "a queue's capacity is passed");
    return size;
}

void check_stats(Queue& queue) {
    auto stats = WEIR_INIT(weir_queue_stats);
    CALL(weir_queue_get_stats(queue.handle, &stats));
    CHECK(stats.items <= queue.capacity, "a queue's capacity is passed");
    CHECK(stats.pushed == stats.items + stats.popped + stats.dropped,
          "pushed = queued + popped + dropped");
}

void finish() {
    queues.for_each([](Queue& queue) {
        eventually("pushers to get room", [&] {
            if (checked_size(queue) == queue.capacity) pop(queue, WEIR_NO_WAIT);
            return queue.blocked_pushers == 0;
        });
        eventually("poppers to get an item", [&] {
            if (checked_size(queue) == 0) push(queue, WEIR_NO_WAIT);
            return queue.blocked_poppers == 0;
        });
    });
    queues.retire_all();
}

}  // namespace

const Subject queue_subject = {
    "the queue's end",
    {
        {10, [] { queues.fill_one(make_queue); }},
        {40, [] { queues.with_one([](Queue& queue) { push(queue, pick_timeout()); }); }},
        {40, [] { queues.with_one([](Queue& queue) { pop(queue, pick_timeout()); }); }},
        {5,
         [] {
             queues.with_one([](Queue& queue) {
                 queue.wait_forever(queue.blocked_pushers, [&] { push(queue, WEIR_FOREVER); });
             });
         }},
        {5,
         [] {
             queues.with_one([](Queue& queue) {
                 queue.wait_forever(queue.blocked_poppers, [&] { pop(queue, WEIR_FOREVER); });
             });
         }},
        {4, [] { queues.with_one(checked_size); }},
        {4, [] { queues.with_one(check_stats); }},
        {2, [] { queues.with_one([](Queue& q) { CALL(weir_queue_clear(q.handle, nullptr)); }); }},
        {1, [] { queues.with_one([](Queue& queue) { queue.close(); }); }},
        {2, [] { queues.retire_one(); }},
    },
    true,
    finish};

}  // namespace soak
