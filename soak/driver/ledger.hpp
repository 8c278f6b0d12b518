// What the host remembers during an episode, to hold Weir to its promises.
#pragma once

#include <atomic>
#include <cstdint>
#include <mutex>
#include <vector>

#include "check.hpp"
#include "choices.hpp"

namespace soak {

/// For counts that order nothing. Any stronger ordering would hide races from ThreadSanitizer.
constexpr auto relaxed = std::memory_order_relaxed;

/// Made with `new`, and freed by the ledger. So a callback that comes late or twice still finds
/// its context, and is reported.
class Record {
public:
    Record();
    Record(const Record&) = delete;
    Record& operator=(const Record&) = delete;
    virtual ~Record() = default;

private:
    friend void forget_records();
    Record* next_;
};

void forget_records();

enum class Kind {
    sequence,
    payload,
    completion,
    batch,
    block,
    request,
    item,
    wait,
    run,
    body,
    context
};

/// Something that must end exactly once. An episode is not over until all have.
class Duty : public Record {
public:
    explicit Duty(Kind kind);

    /// The record may be freed as soon as this returns.
    void end();
    void check_open() const;

    /// As a weir_destroy_fn, for a record whose first base is Duty.
    static void end_context(void* duty) { static_cast<Duty*>(duty)->end(); }

private:
    const Kind kind_;
    std::atomic<bool> ended_{false};
};

bool all_duties_ended();
void print_open_duties();
void print_duty_totals();

/// Counts what is under way, and fails if that passes a limit.
class Gauge {
public:
    /// A limit of 0 is none.
    void raise(std::uint64_t amount, std::uint64_t limit, const char* promise) {
        const std::uint64_t level = level_.fetch_add(amount, relaxed) + amount;
        if (limit != 0 && level > limit) fail("%s: %ju of %ju", promise, level, limit);
    }
    void lower(std::uint64_t amount = 1) { level_.fetch_sub(amount, relaxed); }

private:
    std::atomic<std::uint64_t> level_{0};
};

/// Checks first in, first out: what was accepted before another was offered must leave first.
class Order {
public:
    struct Place {
        std::uint64_t offered = 0;
        std::atomic<std::uint64_t> accepted{UINT64_MAX};
    };

    void offer(Place& place) { place.offered = clock_.fetch_add(1, relaxed); }
    void accept(Place& place) { place.accepted.store(clock_.fetch_add(1, relaxed), relaxed); }

    /// Read this before taking the next one, and pass it to `leave`.
    std::uint64_t latest_left() const { return latest_left_.load(relaxed); }
    void leave(const Place& place, std::uint64_t latest_left, const char* promise) {
        CHECK(place.accepted.load(relaxed) >= latest_left, promise);
        if (place.offered > latest_left) latest_left_.store(place.offered, relaxed);
    }

private:
    std::atomic<std::uint64_t> clock_{0};
    std::atomic<std::uint64_t> latest_left_{0};
};

/// What the host holds on to for a while, such as batches and blocks.
class Bag {
public:
    struct Held : Duty {
        using Duty::Duty;
        virtual void give_back() = 0;
    };

    /// Gives it back at once if the episode is ending.
    void keep(Held& held);
    /// Returns whether there was one.
    bool give_one_back();

private:
    std::mutex mutex_;
    std::vector<Held*> held_;
};

}  // namespace soak
