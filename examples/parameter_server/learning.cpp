#include "learning.hpp"

#include <cmath>
#include <numeric>
#include <random>

namespace learning {
namespace {

constexpr std::size_t shard_size = 2000;
constexpr double learning_rate = 4.0;

double probability(const Vector& weights, const Vector& features) {
    const double score = std::inner_product(weights.begin(), weights.end(), features.begin(), 0.0);
    return 1 / (1 + std::exp(-score));
}

void add_scaled(Vector& sum, double factor, const Vector& term) {
    for (std::size_t i = 0; i < sum.size(); ++i) {
        sum[i] += factor * term[i];
    }
}

}  // namespace

Shard make_shard(std::uint64_t seed) {
    std::mt19937_64 random(seed);
    std::normal_distribution<double> normal;
    Shard shard(shard_size);
    for (Example& example : shard) {
        for (double& feature : example.features) {
            feature = normal(random);
        }
        example.features.back() = 1;
        example.label =
            std::bernoulli_distribution(probability(true_weights, example.features))(random);
    }
    return shard;
}

double loss(const Vector& weights, const Shard& shard) {
    double sum = 0;
    for (const Example& example : shard) {
        const double yes = probability(weights, example.features);
        sum -= std::log(example.label ? yes : 1 - yes);
    }
    return sum / static_cast<double>(shard.size());
}

Vector gradient(const Vector& weights, const Shard& shard) {
    Vector mean{};
    for (const Example& example : shard) {
        const double error = probability(weights, example.features) - (example.label ? 1 : 0);
        add_scaled(mean, error / static_cast<double>(shard.size()), example.features);
    }
    return mean;
}

Vector descend(Vector weights, const Gradients& gradients) {
    for (const auto& [worker, slope] : gradients) {
        add_scaled(weights, -learning_rate / static_cast<double>(gradients.size()), slope);
    }
    return weights;
}

Vector train_serially(const std::vector<std::uint64_t>& rounds_of) {
    std::vector<Shard> shards;
    for (std::size_t worker = 0; worker < rounds_of.size(); ++worker) {
        shards.push_back(make_shard(worker));
    }
    Vector weights{};
    for (std::uint64_t round = 1;; ++round) {
        Gradients gradients;
        for (std::size_t worker = 0; worker < shards.size(); ++worker) {
            if (round <= rounds_of[worker]) gradients[worker] = gradient(weights, shards[worker]);
        }
        if (gradients.empty()) return weights;
        weights = descend(weights, gradients);
    }
}

}  // namespace learning
