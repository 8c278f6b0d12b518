// Each queue, bounded and blocking. `produce` pushes 1 to `count`; `consume` sums `count` items.
#pragma once

#include <blockingconcurrentqueue.h>
#include <tbb/concurrent_queue.h>

#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>

#include <weir.h>

#include "harness/measure.hpp"

using Item = std::uint64_t;

template <class Push>
void push_each(Item count, Push push) {
    for (Item item = 1; item <= count; ++item) {
        push(item);
    }
}

template <class Pop>
Item sum_of(Item count, Pop pop) {
    Item sum = 0;
    for (Item popped = 0; popped < count; ++popped) {
        Item item = 0;
        pop(item);
        sum += item;
    }
    return sum;
}

class WeirQueue {
public:
    explicit WeirQueue(unsigned capacity) {
        weir_queue_options options = WEIR_INIT(weir_queue_options);
        options.capacity = capacity;
        bench::check(weir_queue_create(&options, &queue_) == WEIR_OK, "the queue is made");
    }
    ~WeirQueue() { weir_queue_destroy(queue_); }

    void produce(Item count) {
        push_each(count, [queue = queue_](Item item) {
            const auto status = weir_queue_push(queue, reinterpret_cast<void*>(item), WEIR_FOREVER);
            bench::check(status == WEIR_OK, "the push succeeds");
        });
    }

    Item consume(Item count) {
        return sum_of(count, [queue = queue_](Item& item) {
            void* popped = nullptr;
            bench::check(weir_queue_pop(queue, WEIR_FOREVER, &popped) == WEIR_OK,
                         "the pop succeeds");
            item = reinterpret_cast<Item>(popped);
        });
    }

private:
    weir_queue* queue_ = nullptr;
};

class TbbQueue {
public:
    explicit TbbQueue(unsigned capacity) { queue_.set_capacity(capacity); }

    void produce(Item count) {
        push_each(count, [&](Item item) { queue_.push(item); });
    }

    Item consume(Item count) {
        return sum_of(count, [&](Item& item) { queue_.pop(item); });
    }

private:
    tbb::concurrent_bounded_queue<Item> queue_;
};

/// It has no bound of its own, so its own semaphore counts the room. Each thread has a token.
class MoodycamelQueue {
public:
    explicit MoodycamelQueue(unsigned capacity) : queue_(capacity), room_(capacity) {}

    void produce(Item count) {
        const moodycamel::ProducerToken token(queue_);
        push_each(count, [&](Item item) {
            bench::check(room_.wait() && queue_.enqueue(token, item), "the push succeeds");
        });
    }

    Item consume(Item count) {
        moodycamel::ConsumerToken token(queue_);
        return sum_of(count, [&](Item& item) {
            queue_.wait_dequeue(token, item);
            room_.signal();
        });
    }

private:
    moodycamel::BlockingConcurrentQueue<Item> queue_;
    alignas(128) moodycamel::LightweightSemaphore room_;
};

extern "C" {
void* crossbeam_create(std::size_t capacity);
void crossbeam_destroy(void* channel);
void crossbeam_produce(void* channel, Item count);
Item crossbeam_consume(void* channel, Item count);
}

class CrossbeamQueue {
public:
    explicit CrossbeamQueue(unsigned capacity) : channel_(crossbeam_create(capacity)) {}
    ~CrossbeamQueue() { crossbeam_destroy(channel_); }

    void produce(Item count) { crossbeam_produce(channel_, count); }
    Item consume(Item count) { return crossbeam_consume(channel_, count); }

private:
    void* channel_;
};

/// A condition variable for each side, notified after unlocking.
class LockedDeque {
public:
    explicit LockedDeque(unsigned capacity) : capacity_(capacity) {}

    void produce(Item count) {
        push_each(count, [&](Item item) {
            std::unique_lock lock(mutex_);
            has_room_.wait(lock, [&] { return items_.size() < capacity_; });
            items_.push_back(item);
            lock.unlock();
            has_item_.notify_one();
        });
    }

    Item consume(Item count) {
        return sum_of(count, [&](Item& item) {
            std::unique_lock lock(mutex_);
            has_item_.wait(lock, [&] { return !items_.empty(); });
            item = items_.front();
            items_.pop_front();
            lock.unlock();
            has_room_.notify_one();
        });
    }

private:
    std::size_t capacity_;
    std::mutex mutex_;
    std::condition_variable has_item_, has_room_;
    std::deque<Item> items_;
};
