// The scheduler suite: Weir beside Triton, and beside itself under less load.

#include <cstdlib>
#include <iostream>
#include <string>

#include "clients.hpp"
#include "harness/suite.hpp"
#include "many_instances.hpp"
#include "single_thread.hpp"
#include "triton/server.hpp"
#include "weir_server.hpp"

namespace bench {
namespace {

constexpr const char* triton_note =
    "Triton's time includes its request and response objects, which Weir leaves to the host. So "
    "Weir's side allocates and frees a request each time, while Triton reuses its own.";

constexpr const char* round_trip_note =
    "Weir's worker spins briefly before it sleeps, and Triton's sleeps at once. Without its "
    "batcher "
    "Triton also runs without its rate limiter, while Weir keeps its batching and its pool.";

constexpr const char* unrelated_note =
    "The two models that share the pool hold it for 100 ms each. The ratio "
    "grows with that time.";

constexpr Repetitions short_turns{.quick = 21, .full = 41};

/// Puts both servers under the same load.
template <template <class> class Load, class... Args>
Case beside_triton(const std::string& name, const char* unit, Better better, double target,
                   const char* note, Args... args) {
    return {.name = name,
            .unit = unit,
            .better = better,
            .target = target,
            .weir = fixture<Load<WeirServer>>(args...),
            .peers = {{"Triton", fixture<Load<TritonServer>>(args...)}},
            .repetitions = short_turns,
            .note = note};
}

Case round_trip(const char* name, std::chrono::milliseconds pause, double target) {
    Case one = beside_triton<RoundTrip>(name, "µs", Better::lower, target, round_trip_note, pause);
    const Deployment quickest{.models = {{.needs_pool = false}}, .has_batcher = false};
    one.peers.push_back({"Triton, no batcher", fixture<RoundTrip<TritonServer>>(pause, quickest)});
    return one;
}

Case throughput(Caller models, double target) {
    return beside_triton<Throughput>("throughput_" + std::to_string(models), "requests/s",
                                     Better::higher, target, triton_note, models);
}

Case unrelated_delay() {
    Case one =
        beside_triton<UnrelatedDelay>("unrelated_delay", "µs", Better::lower, 100, unrelated_note);
    one.repetitions = {};
    return one;
}

Case beside_itself(const char* name, double target, Sampler weir, Peer peer) {
    return {.name = name,
            .unit = "ns",
            .better = Better::lower,
            .target = target,
            .weir = std::move(weir),
            .peers = {std::move(peer)},
            .repetitions = short_turns};
}

std::vector<Case> cases() {
    return {
        round_trip("round_trip", 0ms, 2),
        round_trip("round_trip_idle", 1ms, 1),
        throughput(1, 8),
        throughput(16, 5),
        throughput(128, 5),
        unrelated_delay(),
        beside_itself("many_models", 0.4, time_many_models(1000),
                      {"Weir, 10 models", time_many_models(10)}),
        beside_itself("many_instances", 0.33, fixture<ManyInstances>(512U),
                      {"Weir, 64 instances", fixture<ManyInstances>(64U)}),
        beside_itself("deep_queue", 0.5, time_deep_queue(100'000),
                      {"Weir, 100 waiting", time_deep_queue(100)}),
    };
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
    const int status = bench::run_suite("scheduler", argc, argv, bench::cases());
    std::cout.flush();
    // Triton's threads are still there; see TritonServer.
    std::_Exit(status);
}
