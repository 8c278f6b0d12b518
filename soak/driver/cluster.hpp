// The host's record of one graph, with a carrier for each of its ranks.
#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "doorbell.hpp"
#include "episode.hpp"
#include "objects.hpp"

namespace soak::carrying {

constexpr unsigned max_ranks = 3;
constexpr unsigned max_nodes = 6;
constexpr unsigned max_micro_batches = 24;

struct Cluster;

/// A buffer with a release callback. Its bytes are this record.
struct Body : Duty {
    explicit Body(Cluster& owner) : Duty(Kind::body), cluster(owner) {}
    weir_body as_body();
    /// For one that was refused, or that need not arrive.
    void excuse() { has_arrived.store(true, relaxed); }

    Cluster& cluster;
    std::atomic<bool> has_arrived{false};
    Order::Place place;
};

struct Run : Record {
    std::uint64_t micro_batches = 0;
    std::atomic<std::uint64_t> fired[max_nodes] = {}, finished[max_nodes] = {};
    std::atomic<std::uint32_t> released_scopes[max_ranks] = {};
};

/// Carries packets between the ranks, on a thread of its own. But a rank that reads its own link
/// gets its packets only on the thread that polls it: by `deliver_waiting`, or by the `receive`
/// callback.
class Wire {
public:
    void connect(Cluster& cluster);
    /// Once the carriers are gone.
    void disconnect();

    /// Makes this thread the one that reads a rank's link. Its doorbell rings for each packet.
    void begin_reading(unsigned rank);
    void deliver_waiting(unsigned rank);
    void end_reading(unsigned rank);

    weir_transport* transports[max_ranks] = {};

private:
    struct End;
    struct Reader {
        std::thread::id thread;
        Doorbell* doorbell = nullptr;
    };

    void pump();
    /// Takes the oldest packet for a rank. The caller has the lock.
    bool take(std::uint32_t rank, weir_packet& packet);

    std::mutex mutex_;
    std::condition_variable changed_;
    std::deque<std::pair<std::uint32_t, weir_packet>> packets_;
    Reader readers_[max_ranks];
    bool is_down_ = false;
    std::thread thread_;
};

struct Cluster : Object {
    enum class Shape { counted, serving, actors } shape = Shape::counted;
    unsigned rank_count = 1;
    unsigned node_count = 0;
    unsigned source_rank = 0;
    weir_carrier* carriers[max_ranks] = {};
    bool has_threads[max_ranks] = {};
    bool reads_own_link[max_ranks] = {};
    std::vector<std::thread> pollers;
    Doorbell doorbells[max_ranks];
    Wire wire;
    /// Of each actor's mailbox.
    Order posts[max_nodes];

    /// Whether this host may abort, fail or close, all of which lose work.
    bool is_rough = false;
    std::atomic<bool> may_lose_work{false};
    std::atomic<bool> was_drained{false};
    std::atomic<Run*> run{nullptr};
    std::atomic<unsigned> running_ranks{0};
    std::atomic<weir_ticket> latest_ticket{0};
    std::atomic<int> blocked_senders{0}, blocked_waiters{0};

    /// Returns whether to do something rough now, and notes that.
    bool roughly_one_in(unsigned count);
    void close() override;
    void destroy() override;
};

/// Firings that are finished later, by any thread.
extern Bag deferred_firings;

/// Declares a random graph of the cluster's shape, and the types that it needs.
void declare_graph(Cluster& cluster, weir_graph* graph, weir_registry* registry);

}  // namespace soak::carrying
