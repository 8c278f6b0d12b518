// The cases that call the scheduler from one thread. Each returns nanoseconds for a step.
#pragma once

#include <cstdint>

#include "harness/suite.hpp"

namespace bench {

/// Enqueue, dequeue and release, with one model that has no pool and nothing else waiting.
double time_one_model(std::uint64_t steps);

/// Dequeue, release and enqueue, with so many backlogged models on one pool.
Sampler time_many_models(std::uint32_t models);

/// Two enqueues, a cancellation and an expiry, with so many payloads waiting.
Sampler time_deep_queue(std::uint32_t waiting);

}  // namespace bench
