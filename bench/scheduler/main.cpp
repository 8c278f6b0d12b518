// The scheduler suite: Weir beside Triton, beside a locked deque, and beside itself under less
// load.

#include <cstdlib>
#include <iostream>
#include <string>

#include "clients.hpp"
#include "harness/suite.hpp"
#include "single_thread.hpp"
#include "triton/server.hpp"
#include "weir_server.hpp"

namespace bench {
namespace {

constexpr const char* triton_note =
    "Triton's time includes its request and response objects, which Weir leaves to the host. So "
    "Weir's side allocates and frees a request each time, while Triton reuses its own.";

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
    return beside_triton<RoundTrip>(name, "µs", Better::lower, target, triton_note, pause);
}

Case throughput(Caller models) {
    return beside_triton<Throughput>("throughput_" + std::to_string(models), "requests/s",
                                     Better::higher, 10, triton_note, models);
}

Case unrelated_delay() {
    Case one =
        beside_triton<UnrelatedDelay>("unrelated_delay", "µs", Better::lower, 100, unrelated_note);
    one.repetitions = {};
    return one;
}

Case single_thread(const char* name, std::optional<double> target, Sampler weir, Peer peer) {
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
        round_trip("round_trip", 0ms, 10),
        round_trip("round_trip_idle", 1ms, 1),
        throughput(1),
        throughput(16),
        throughput(128),
        unrelated_delay(),
        single_thread("one_thread", 0.33, time_one_model(), {"locked deque", time_locked_deque}),
        single_thread("one_thread_keyed", std::nullopt, time_one_model(1),
                      {"locked deque", time_locked_deque}),
        single_thread("many_models", 0.5, time_many_models(1000),
                      {"Weir, 10 models", time_many_models(10)}),
        single_thread("deep_queue", 0.5, time_deep_queue(100'000),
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
