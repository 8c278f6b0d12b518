// The host's records of the scheduler's objects.
#pragma once

#include "doorbell.hpp"
#include "episode.hpp"
#include "objects.hpp"

namespace soak::scheduling {

constexpr int device_count = 2;
constexpr unsigned tenant_count = 3;
constexpr std::int64_t shortest_model_timeout = WEIR_US(100);

struct Pool {
    const char* name;
    bool is_global;
    bool has_limit;
};
constexpr Pool pools[] = {{"gpu", false, true}, {"bus", true, true}, {"unlimited", false, false}};
constexpr unsigned pool_count = std::size(pools);

/// The latest wait of an object, which any thread may try to cancel.
struct LatestWait {
    template <class Handle>
    void cancel(weir_status (*call)(Handle*, weir_ticket), Handle* handle) const {
        CALL(call(handle, ticket.load(relaxed)), WEIR_NOT_FOUND);
    }

    std::atomic<weir_ticket> ticket{0};
};

// Limits change under load, but never to more than they were at first. A limit of 0 is none.

struct Scheduler : Object {
    weir_scheduler* handle = nullptr;
    std::uint64_t pool_limit = 0;
    bool ignores_pools = false;
    Gauge held[pool_count][device_count];
    LatestWait latest;

    void close() override;
    void destroy() override;
};

struct Payload;

constexpr unsigned stream_ids = 4;
constexpr unsigned most_slots = 8;

/// One use of a stream's id, from a first payload on.
struct Stream : Record {
    /// Only whoever is sending uses the first, and only whoever has its batch the second.
    unsigned sent = 0;
    unsigned ran = 0;
    std::uint64_t id = 0;
};

/// The client of one id. It has one enqueue under way at a time.
struct Sender {
    std::atomic<bool> is_busy{false};
    Stream* stream = nullptr;
};

/// A wait that ends in a callback.
struct Wait : Duty {
    explicit Wait(Payload* offered = nullptr) : Duty(Kind::wait), payload(offered) {}

    Payload* const payload;
};

struct Model : Object {
    weir_model* handle = nullptr;
    Scheduler* scheduler = nullptr;
    weir_model_options options = WEIR_INIT(weir_model_options);
    /// Hand-backs, streams and control operations may pass the queue's limit, so some models have
    /// none.
    bool is_strict = false;
    std::atomic<bool> has_endless_delay{false};

    std::atomic<std::uint64_t> accepted{0}, completed{0}, dropped{0};
    std::atomic<int> blocked_enqueuers{0};
    std::array<std::atomic<Payload*>, 8> recent{};
    Order arrivals;
    Gauge completing;
    Sender senders[stream_ids];
    LatestWait latest;

    bool has_streams() const { return options.stream_idle_timeout_ns != 0; }
    bool batches() const { return options.max_batch_size != 0 && !options.unbatched; }
    bool is_spent() const override { return is_closed || scheduler->is_spent(); }
    void close() override;
    void destroy() override;
};

/// An instance or a selector: what a worker dequeues from.
struct Source : Object {
    std::atomic<bool> has_worker{false};
    LatestWait latest;

    virtual weir_status dequeue(std::int64_t timeout, weir_batch** batch) = 0;
    virtual weir_ticket dequeue_async(std::int64_t timeout, weir_dequeue_fn done, Wait& wait) = 0;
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
    weir_ticket dequeue_async(std::int64_t timeout, weir_dequeue_fn done, Wait& wait) override;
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
    /// Only whoever has its batch uses these.
    Stream* slots[most_slots] = {};
    std::atomic<bool> was_unready{false};

    bool is_spent() const override {
        return is_closed || model->is_spent() || (selector != nullptr && selector->is_spent());
    }

    weir_status dequeue(std::int64_t timeout, weir_batch** batch) override;
    weir_ticket dequeue_async(std::int64_t timeout, weir_dequeue_fn done, Wait& wait) override;
    void close() override;
    void destroy() override;
};

struct Payload : Duty {
    Payload() : Duty(Kind::payload) {}

    Model* model = nullptr;
    Instance* pinned_to = nullptr;
    Stream* stream = nullptr;
    /// How many payloads of its stream were accepted before it.
    unsigned position = 0;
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
/// Does the same in a callback.
void take_batch_async(Source& source);

/// Offers a new payload, in either form.
void enqueue(Model& model, std::int64_t timeout, Instance* instance, bool is_async);

}  // namespace soak::scheduling
