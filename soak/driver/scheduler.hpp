// The host's records of the scheduler's objects.
#pragma once

#include "doorbell.hpp"
#include "episode.hpp"
#include "objects.hpp"

namespace soak::scheduling {

constexpr int device_count = 2;

struct Pool {
    const char* name;
    bool is_global;
    bool has_limit;
};
constexpr Pool pools[] = {{"gpu", false, true}, {"bus", true, true}, {"unlimited", false, false}};
constexpr unsigned pool_count = std::size(pools);

// Limits change under load, but never to more than they were at first. A limit of 0 is none.

struct Scheduler : Object {
    weir_scheduler* handle = nullptr;
    std::uint64_t pool_limit = 0;
    bool ignores_pools = false;
    Gauge held[pool_count][device_count];

    void close() override;
    void destroy() override;
};

struct Payload;

struct Model : Object {
    weir_model* handle = nullptr;
    Scheduler* scheduler = nullptr;
    weir_model_options options = WEIR_INIT(weir_model_options);
    /// Hand-backs and control operations may pass the queue's limit, so some models have none.
    bool is_strict = false;
    std::atomic<bool> has_endless_delay{false};

    std::atomic<std::uint64_t> accepted{0}, completed{0}, dropped{0};
    std::atomic<int> blocked_enqueuers{0};
    std::array<std::atomic<Payload*>, 8> recent{};
    Order arrivals;
    Gauge completing;

    bool batches() const { return options.max_batch_size != 0 && !options.unbatched; }
    bool is_spent() const override { return is_closed || scheduler->is_spent(); }
    void close() override;
    void destroy() override;
};

/// An instance or a selector: what a worker dequeues from.
struct Source : Object {
    std::atomic<bool> has_worker{false};

    virtual weir_status dequeue(std::int64_t timeout, weir_batch** batch) = 0;
    /// Dequeues until it is closed.
    virtual void work();
    void start_worker();
};

struct Selector : Source {
    weir_selector* handle = nullptr;
    Scheduler* scheduler = nullptr;
    bool is_event_loop = false;
    Doorbell doorbell;

    weir_status dequeue(std::int64_t timeout, weir_batch** batch) override;
    void work() override;
    bool is_spent() const override { return is_closed || scheduler->is_spent(); }
    void close() override;
    void destroy() override;
};

struct Instance : Source {
    weir_instance* handle = nullptr;
    Model* model = nullptr;
    Selector* selector = nullptr;
    int device = 0;
    weir_need needs[pool_count] = {};
    Gauge batches;
    std::atomic<bool> was_unready{false};

    bool is_spent() const override {
        return is_closed || model->is_spent() || (selector != nullptr && selector->is_spent());
    }

    weir_status dequeue(std::int64_t timeout, weir_batch** batch) override;
    void close() override;
    void destroy() override;
};

struct Payload : Duty {
    Payload() : Duty(Kind::payload) {}

    Model* model = nullptr;
    Instance* pinned_to = nullptr;
    weir_payload fields = WEIR_INIT(weir_payload);
    weir_ticket ticket = 0;
    std::int64_t offered_at = 0;
    Order::Place place;
    /// Only in a model with on_complete.
    Duty* completion = nullptr;
    Gauge hands;
    std::atomic<weir_status> drop_reason{WEIR_OK};
};

/// Batches that are released later, by any thread.
extern Bag kept_batches;

/// Dequeues once. It releases the batch, or keeps it.
void take_batch(Source& source);

}  // namespace soak::scheduling
