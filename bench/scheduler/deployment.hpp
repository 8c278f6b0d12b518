// What Weir's server and Triton's are both asked to serve.
#pragma once

#include <chrono>
#include <cstdint>
#include <vector>

namespace bench {

constexpr std::uint32_t max_batch_size = 32;

/// A model has one instance, which has a thread of its own.
struct Model {
    /// Whether the instance needs one unit of the pool.
    bool needs_pool = true;
    /// How long each batch holds the instance, asleep.
    std::chrono::microseconds hold{0};
};

/// A caller has at most one request in flight, always to the same model.
using Caller = std::uint32_t;

struct Deployment {
    std::vector<Model> models;
    /// The units in the one global pool.
    std::uint32_t pool_size = 1;
    /// How long a request may wait for its batch to fill.
    std::chrono::microseconds max_delay{0};
    Caller callers_per_model = 1;
    /// Whether Triton has its dynamic batcher. Weir has no such choice to make.
    bool has_batcher = true;

    [[nodiscard]] Caller callers() const {
        return static_cast<Caller>(models.size()) * callers_per_model;
    }
    [[nodiscard]] std::size_t model_of(Caller caller) const { return caller % models.size(); }
};

}  // namespace bench
