// What the interceptor tests share: counted buffers, and several ranks in one process.
#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include <weir/interceptor.hpp>

#include "harness.h"

using weir::Body;
using weir::Carrier;
using weir::Firing;
using weir::Graph;
using weir::Interceptor;
using weir::Message;
using weir::Node;
using weir::Registry;
using weir::Status;
using Numbers = std::vector<std::int64_t>;

inline Numbers iota(std::int64_t count) {
    Numbers numbers;
    for (std::int64_t i = 0; i < count; ++i) {
        numbers.push_back(i);
    }
    return numbers;
}

/// Polls until a carrier without threads has nothing left to do.
inline void poll_dry(Carrier& carrier) {
    while (carrier.poll(weir::no_wait) == Status::ok) {
    }
}

/// Makes buffers, and counts those that have not been released.
class Buffers {
public:
    Body make(std::int64_t value = 0) {
        ++live_;
        ++made_;
        auto* buffer = new Buffer{value, this};
        weir_body body{&buffer->value, sizeof value, release, buffer};
        return Body(body);
    }

    int live() const { return live_; }
    int made() const { return made_; }

private:
    struct Buffer {
        std::int64_t value;
        Buffers* owner;
    };

    static void release(void* context) {
        const std::unique_ptr<Buffer> buffer(static_cast<Buffer*>(context));
        CHECK(--buffer->owner->live_ >= 0);
    }

    std::atomic<int> live_{0};
    std::atomic<int> made_{0};
};

/// Values that one thread leaves and another takes.
template <class T>
class Channel {
public:
    void put(T value) {
        const std::lock_guard<std::mutex> lock(mutex_);
        values_.push_back(std::move(value));
        filled_.notify_one();
    }

    T take() {
        std::unique_lock<std::mutex> lock(mutex_);
        filled_.wait(lock, [&] { return !values_.empty(); });
        T value = std::move(values_.front());
        values_.pop_front();
        return value;
    }

    std::size_t size() {
        const std::lock_guard<std::mutex> lock(mutex_);
        return values_.size();
    }

private:
    std::mutex mutex_;
    std::condition_variable filled_;
    std::deque<T> values_;
};

/// A carrier for each rank. Each ordered pair of ranks has a link with its own thread, so packets
/// overtake those of other links, and bodies arrive as copies, as they would from a network.
class Cluster {
public:
    Cluster(const Graph& graph, std::uint32_t ranks, const Registry* registry = nullptr,
            std::uint32_t threads = 2)
        : links_(std::size_t{ranks} * ranks) {
        for (std::uint32_t from = 0; from < ranks; ++from) {
            transports.emplace_back(from, ranks,
                                    [this, from, ranks](auto to, weir::Packet& packet) {
                                        CHECK(to != from && to < ranks);
                                        if (refusals > 0 && refusals-- > 0)
                                            return weir::failure("the cable is out");
                                        if (is_cut(from, to)) return Status::ok;
                                        links_[from * ranks + to].put(std::move(packet));
                                        return Status::ok;
                                    });
            carriers.emplace_back(graph,
                                  weir::CarrierOptions{threads, registry, &transports[from]});
        }
        for (std::size_t link = 0; link < links_.size(); ++link) {
            couriers_.emplace_back([this, link, ranks] {
                while (auto packet = links_[link].take()) {
                    Body copy = Body::text(std::string(packet->body.text()));
                    packet->body = Body();
                    transports[link % ranks].deliver({packet->header, std::move(copy)});
                }
            });
        }
    }

    ~Cluster() {
        carriers.clear();
        for (std::size_t link = 0; link < links_.size(); ++link) {
            links_[link].put(std::nullopt);
            couriers_[link].join();
        }
    }

    void start(std::uint64_t micro_batches = 0) {
        for (Carrier& carrier : carriers) {
            CHECK_OK(carrier.start(micro_batches));
        }
    }

    /// The outcome, which must be the same on all ranks.
    weir::RunResult wait() {
        weir::RunResult first = carriers[0].wait();
        for (Carrier& carrier : carriers) {
            const weir::RunResult result = carrier.wait();
            CHECK_EQ(result.message, first.message);
            CHECK(result.status == first.status && result.cause == first.cause);
            CHECK(result.id == first.id && result.micro_batch == first.micro_batch);
        }
        return first;
    }

    weir::RunResult run(std::uint64_t micro_batches = 0) {
        start(micro_batches);
        return wait();
    }

    std::deque<weir::Transport> transports;
    std::vector<Carrier> carriers;
    /// So many of the next sends fail.
    std::atomic<int> refusals{0};
    /// The rank whose link to rank 0 loses every packet, both ways.
    std::atomic<std::uint32_t> cut_from_first{0};

private:
    bool is_cut(std::uint32_t from, std::uint32_t to) const {
        return std::min(from, to) == 0 && std::max(from, to) == cut_from_first;
    }

    std::vector<Channel<std::optional<weir::Packet>>> links_;
    std::vector<std::thread> couriers_;
};

/// Makes nodes that take turns over `ranks`.
struct Spread {
    std::uint32_t ranks;
    Node operator()(std::int64_t id) const { return Node(id).rank(id % ranks); }
};

inline constexpr Spread every_spread[] = {{1}, {2}, {4}};

#define CHECK_COMPLETE(call)                  \
    do {                                      \
        const weir::RunResult ended = (call); \
        CHECK_EQ(ended.message, "");          \
        CHECK(ended.status == Status::ok);    \
    } while (0)
