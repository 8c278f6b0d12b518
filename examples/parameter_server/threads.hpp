// The server and its workers as threads of one process.
#pragma once

#include <cstdint>
#include <vector>

#include "server.hpp"
#include "worker.hpp"

struct Outcome {
    learning::Vector weights;
    /// How many rounds each worker completed.
    std::vector<std::uint64_t> rounds_of;
};

/// Runs a worker for each fate, with the shard whose seed is its id.
Outcome train_on_threads(const Plan& plan, const std::vector<Fate>& fates,
                         const Server::Observer& observer);
