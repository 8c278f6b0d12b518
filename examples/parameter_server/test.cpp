#include <cmath>

#include "harness.h"
#include "threads.hpp"

using Counts = std::vector<std::uint64_t>;

TEST(gradient_is_the_slope_of_the_loss) {
    const learning::Shard shard = learning::make_shard(7);
    const learning::Vector at = {0.3, -0.2, 0.1, 1.0, 0.0, -0.5};
    const learning::Vector slope = learning::gradient(at, shard);
    for (std::size_t i = 0; i < at.size(); ++i) {
        learning::Vector moved = at;
        moved[i] += 1e-6;
        const double rise = learning::loss(moved, shard) - learning::loss(at, shard);
        CHECK(std::abs(rise / 1e-6 - slope[i]) < 1e-5);
    }
}

TEST(training_finds_the_true_model_although_workers_drop_out) {
    Counts evicted;
    Server::Observer observer;
    observer.on_eviction = [&](const weir::Round&, weir::MemberId id) { evicted.push_back(id); };
    const Outcome outcome =
        train_on_threads({150, {}}, {{}, {40, true}, {}, {20, false}, {}}, observer);
    CHECK_EQ(outcome.rounds_of, (Counts{150, 40, 150, 20, 150}));
    CHECK_EQ(evicted, Counts{1});
    CHECK(outcome.weights == learning::train_serially(outcome.rounds_of));
    // One round more or less from one worker shows.
    CHECK(outcome.weights != learning::train_serially({150, 41, 150, 20, 150}));
    for (std::size_t i = 0; i < outcome.weights.size(); ++i) {
        CHECK(std::abs(outcome.weights[i] - learning::true_weights[i]) < 0.25);
    }
}

TEST(training_ends_when_the_last_worker_leaves) {
    const Outcome outcome = train_on_threads({100, {}}, {{3, false}, {0, false}, {5, false}}, {});
    CHECK_EQ(outcome.rounds_of, (Counts{3, 0, 5}));
    CHECK(outcome.weights == learning::train_serially({3, 0, 5}));
}
