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
    std::atomic<weir_ticket> latest_wait{1};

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

/// A push or a pop by callback.
struct Wait : Duty {
    explicit Wait(Queue& on) : Duty(Kind::wait), queue(on), latest_left(on.order.latest_left()) {}
    Queue& queue;
    const std::uint64_t latest_left;
    Item* pushed = nullptr;
};

void end_push(void* context, weir_status status, void* refused) {
    auto& wait = open_context<Wait>(context);
    CALL(status, WEIR_FULL, WEIR_CLOSED, WEIR_CANCELLED);
    CHECK(refused == (status == WEIR_OK ? nullptr : wait.pushed), "a refused item comes back");
    status == WEIR_OK ? wait.queue.order.accept(wait.pushed->place) : wait.pushed->end();
    maybe_reenter();
    wait.end();
}

void end_pop(void* context, weir_status status, void* popped) {
    auto& wait = open_context<Wait>(context);
    CALL(status, WEIR_TIMEOUT, WEIR_CLOSED, WEIR_CANCELLED);
    CHECK((popped != nullptr) == (status == WEIR_OK), "only a pop that succeeds takes an item");
    if (popped != nullptr) {
        auto& item = open_context<Item>(popped);
        wait.queue.order.leave(item.place, wait.latest_left, "a queue is first in, first out");
        item.end();
    }
    maybe_reenter();
    wait.end();
}

void begin_wait(Queue& queue) {
    auto* wait = new Wait(queue);
    Item* item = wait->pushed = one_in(2) ? new Item : nullptr;
    const std::int64_t timeout = pick_async_timeout();
    weir_ticket ticket = 0;
    if (item != nullptr) queue.order.offer(item->place);
    const weir_status status =
        item != nullptr
            ? CALL(weir_queue_push_async(queue.handle, item, timeout, end_push, wait, &ticket),
                   WEIR_CLOSED)
            : CALL(weir_queue_pop_async(queue.handle, timeout, end_pop, wait, &ticket),
                   WEIR_CLOSED);
    if (queue.heard(status) == WEIR_OK) return queue.latest_wait.store(ticket, relaxed);
    if (item != nullptr) item->end();
    wait->end();
}

void cancel(Queue& queue) {
    CALL(weir_queue_cancel(queue.handle, queue.latest_wait.load(relaxed)), WEIR_NOT_FOUND);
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
        {30, [] { queues.with_one(begin_wait); }},
        {4, [] { queues.with_one(cancel); }},
        {4, [] { queues.with_one(checked_size); }},
        {4, [] { queues.with_one(check_stats); }},
        {2, [] { queues.with_one([](Queue& q) { CALL(weir_queue_clear(q.handle, nullptr)); }); }},
        {1, [] { queues.with_one([](Queue& queue) { queue.close(); }); }},
        {2, [] { queues.retire_one(); }},
    },
    true,
    finish};

}  // namespace soak
