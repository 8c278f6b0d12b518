// Interceptors beside the C++ Actor Framework and TBB's flow graph.
#include "harness/suite.hpp"
#include "sides.hpp"

namespace {

/// The time for one message. On its way to the tally, each value grows by `growth`.
template <class... Settings>
bench::Sampler sampler(std::uint64_t growth, Tally (*side)(std::uint64_t, Settings...),
                       Settings... settings) {
    return [=](const bench::Effort& effort) {
        const std::uint64_t count = effort.pick(200'000, 400'000);
        const Tally tally = side(count, settings...);
        bench::check_equal(tally.count, count, "messages handled");
        bench::check_equal(tally.sum, count * (count - 1) / 2 + count * growth, "their sum");
        return tally.ns / static_cast<double>(count);
    };
}

bench::Case versus(std::string name, double target, bench::Sampler weir,
                   std::vector<bench::Peer> peers, std::string note = {}) {
    return {.name = std::move(name),
            .unit = "ns",
            .better = bench::Better::lower,
            .target = target,
            .weir = std::move(weir),
            .peers = std::move(peers),
            .repetitions = {15, 31},
            .note = std::move(note)};
}

bench::Case ping_pong(int threads) {
    return versus("ping_pong_" + std::to_string(threads), 1, sampler(0, weir_ping_pong, threads),
                  {{"CAF", sampler(0, caf_ping_pong, threads)},
                   {"TBB flow graph", sampler(0, tbb_ping_pong, threads)},
                   {"TBB flow graph, lightweight", sampler(0, tbb_lightweight_ping_pong, threads)}},
                  threads > 1 ? ""
                              : "The time for a message between two actors. With the lightweight "
                                "policy TBB runs every other handler inside the send. Weir times "
                                "every call, and the peers time none.");
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run_suite(
        "interceptor", argc, argv,
        {ping_pong(1), ping_pong(2),
         versus(
             "pipeline_8", 1, sampler(stages - 1, weir_pipeline),
             {{"CAF", sampler(stages - 1, caf_pipeline)},
              {"TBB flow graph, lightweight", sampler(stages - 1, tbb_pipeline)}},
             "The time for one item to pass eight actors, fed by the calling thread. "
             "TBB's lightweight policy runs a free node inside the send, which Weir never does."),
         versus("fan_in", 1.5, sampler(0, weir_fan_in),
                {{"CAF", sampler(0, caf_fan_in)},
                 {"TBB flow graph, lightweight", sampler(0, tbb_fan_in)}},
                "Four threads post to one actor. Weir's mailbox holds 16,384; the peers' have no "
                "limit.")});
}
