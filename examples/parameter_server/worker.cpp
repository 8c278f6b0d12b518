#include "worker.hpp"

std::uint64_t run_worker(Link& server, const learning::Shard& shard, Fate fate) {
    const std::optional<Plan> plan = server.read_plan();
    if (!plan) return 0;
    learning::Vector weights = plan->first_weights;
    for (std::uint64_t round = 1; round <= plan->rounds; ++round) {
        if (round > fate.last_round) {
            if (!fate.goes_silent) server.leave();
            return round - 1;
        }
        learning::Vector gradient = learning::gradient(weights, shard);
        const bool is_done =
            server.call(send_phase, round, gradient) && server.arrive(send_phase, round) &&
            server.call(get_phase, round, weights) && server.arrive(get_phase, round);
        if (!is_done) return round - 1;
    }
    return plan->rounds;
}
