// A worker: it owns a shard of the data, and reaches the server through a Link.
#pragma once

#include <cstdint>
#include <optional>

#include "protocol.hpp"

/// One worker's way to the server. A call fails if the worker was evicted or the server is gone.
class Link {
public:
    virtual ~Link() = default;

    /// Waits for the plan, reads it and marks it read.
    virtual std::optional<Plan> read_plan() = 0;
    /// Runs the handler of `phase` on `data`, once the phase is open.
    virtual bool call(const char* phase, std::uint64_t round, learning::Vector& data) = 0;
    virtual bool arrive(const char* phase, std::uint64_t round) = 0;
    virtual void leave() = 0;
};

/// What becomes of a worker.
struct Fate {
    std::uint64_t last_round = UINT64_MAX;
    /// Whether it then stops without a word, as if it had crashed.
    bool goes_silent = false;
};

/// Returns how many rounds it completed.
std::uint64_t run_worker(Link& server, const learning::Shard& shard, Fate fate);
