// The blocking queue beside TBB's, moodycamel's, crossbeam's and a locked deque.
#include <algorithm>
#include <atomic>
#include <latch>
#include <string>
#include <thread>

#include "harness/suite.hpp"
#include "queues.hpp"

namespace {

struct Load {
    /// This many producers, and as many consumers.
    unsigned pairs;
    unsigned capacity;
};

template <class Queue>
double ns_per_item(Load load, Item each) {
    Queue queue(load.capacity);
    std::atomic<Item> sum{0};
    std::latch start(2 * load.pairs + 1);
    std::vector<std::jthread> threads;
    for (unsigned pair = 0; pair < load.pairs; ++pair) {
        threads.emplace_back([&] {
            start.arrive_and_wait();
            queue.produce(each);
        });
        threads.emplace_back([&] {
            start.arrive_and_wait();
            sum += queue.consume(each);
        });
    }
    const bench::Stopwatch watch;
    start.count_down();
    threads.clear();
    const double ns = watch.ns();
    bench::check_equal(sum, load.pairs * (each * (each + 1) / 2), "the sum of the items");
    return ns / static_cast<double>(load.pairs * each);
}

/// The queues differ a hundredfold, so each sample's size comes from the speed of the one before.
template <class Queue>
bench::Sampler sampler(Load load) {
    return [load, items = 5'000.0](const bench::Effort& effort) mutable {
        const double ns = ns_per_item<Queue>(load, static_cast<Item>(items) / load.pairs);
        items = std::max(effort.pick(40e6, 80e6) / ns, 5'000.0);
        return ns;
    };
}

bench::Case timed(std::string name, double target, Load load) {
    return {.name = std::move(name),
            .unit = "ns",
            .better = bench::Better::lower,
            .target = target,
            .weir = sampler<WeirQueue>(load),
            .peers = {{"TBB", sampler<TbbQueue>(load)},
                      {"moodycamel", sampler<MoodycamelQueue>(load)},
                      {"crossbeam-channel", sampler<CrossbeamQueue>(load)},
                      {"locked deque", sampler<LockedDeque>(load)}},
            .repetitions = {21, 41}};
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run_suite(
        "queue", argc, argv,
        {timed("one_to_one", 1.2, {1, 1024}), timed("four_to_four", 1.5, {4, 1024}),
         timed("four_to_four_small", 1, {4, 16})});
}
