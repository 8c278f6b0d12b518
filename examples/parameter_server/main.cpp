// Trains a logistic regression on five workers. One leaves on the way and one goes silent, and the
// result is still that of the serial computation, bit for bit.
#include <cinttypes>
#include <cstdio>

#include "threads.hpp"

namespace {

void print_weights(const char* title, const learning::Vector& weights) {
    std::printf("%-8s", title);
    for (const double weight : weights) {
        std::printf(" %6.2f", weight);
    }
    std::printf("\n");
}

}  // namespace

int main() {
    const learning::Shard held_out = learning::make_shard(1000);
    Server::Observer observer;
    observer.on_update = [&](const weir::Round& round, const learning::Vector& weights) {
        if (round.number == 1 || round.number % 25 == 0) {
            std::printf("round %3" PRIu64 ": %zu workers, held-out loss %.4f\n", round.number,
                        round.member_count, learning::loss(weights, held_out));
        }
    };
    observer.on_eviction = [](const weir::Round& round, weir::MemberId worker) {
        std::printf("round %3" PRIu64 ": worker %" PRIu64 " is silent, and is evicted\n",
                    round.number, worker);
    };

    const Fate stays, leaves{60, false}, goes_silent{110, true};
    const Outcome outcome =
        train_on_threads({200, {}}, {stays, leaves, stays, goes_silent, stays}, observer);

    std::printf("the true model's held-out loss is %.4f\n",
                learning::loss(learning::true_weights, held_out));
    print_weights("true", learning::true_weights);
    print_weights("learned", outcome.weights);
    const bool is_equal = outcome.weights == learning::train_serially({200, 60, 200, 110, 200});
    std::printf("this %s the serial result\n", is_equal ? "equals" : "DIFFERS FROM");
    return is_equal ? 0 : 1;
}
