// Logistic regression by gradient descent. Nothing here knows of Weir, threads or processes.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <vector>

namespace learning {

/// Five features and a constant 1.
using Vector = std::array<double, 6>;

/// The model that labels the data, and that training should find again.
inline constexpr Vector true_weights = {2.0, -3.0, 0.5, 0.0, 1.5, -0.75};

struct Example {
    Vector features;
    bool label;
};

using Shard = std::vector<Example>;

/// The same shard for the same seed. Each label is drawn with the true model's probability.
Shard make_shard(std::uint64_t seed);

/// The mean cross-entropy.
double loss(const Vector& weights, const Shard& shard);

/// The gradient of `loss`.
Vector gradient(const Vector& weights, const Shard& shard);

/// By worker. Adding in that order gives the same bits whoever finishes first.
using Gradients = std::map<std::uint64_t, Vector>;

/// One step down the mean of the gradients.
Vector descend(Vector weights, const Gradients& gradients);

/// The reference: worker `i` has the shard with seed `i`, and takes part in `rounds_of[i]` rounds.
Vector train_serially(const std::vector<std::uint64_t>& rounds_of);

}  // namespace learning
