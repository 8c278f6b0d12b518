// What a server's owner needs to size a machine: latency under load, CPU, memory, and how costs
// grow. None of these cases has a target.

#include <string>
#include <utility>
#include <vector>

#include "cpu.hpp"
#include "harness/suite.hpp"
#include "latency.hpp"
#include "memory.hpp"
#include "single_thread.hpp"
#include "threads.hpp"
#include "triton/server.hpp"
#include "weir_server.hpp"

namespace bench {
namespace {

constexpr Repetitions few{.quick = 1, .full = 3, .warm_up = false};

/// Each sample has a process to itself, since Triton's threads and memory never go away.
Case apart(std::string name, const char* unit, const Sampler& weir, std::vector<Peer> peers,
           Repetitions repetitions = {.warm_up = false}) {
    for (Peer& peer : peers) {
        peer.sample = in_new_process(peer.sample);
    }
    return {.name = std::move(name),
            .unit = unit,
            .better = Better::lower,
            .target = std::nullopt,
            .weir = in_new_process(weir),
            .peers = std::move(peers),
            .repetitions = repetitions};
}

Sampler warmed(Sampler sample) {
    return [sample = std::move(sample)](const Effort& effort) {
        sample(effort);
        return sample(effort);
    };
}

Case latency_at(unsigned per_second, std::chrono::microseconds max_delay) {
    Case one =
        apart("latency_" + std::to_string(max_delay.count()) + "us_" + std::to_string(per_second),
              "µs", latency<WeirServer>(per_second, max_delay),
              {{"Triton", latency<TritonServer>(per_second, max_delay)}});
    one.parts = {"_p50", "_p99", "_p99.9"};
    one.note = "Named by the batch delay and the requests offered each second.";
    return one;
}

std::vector<Case> cases() {
    std::vector<Case> cases;
    for (const unsigned thousands : {10, 30, 100, 300, 1'000, 3'000, 10'000}) {
        cases.push_back(latency_at(thousands * 1000, 0us));
    }
    for (const unsigned thousands : {100, 300, 1'000, 3'000, 10'000, 30'000}) {
        cases.push_back(latency_at(thousands * 1000, 100us));
    }
    cases.insert(cases.end(),
                 {apart("cpu_per_request", "µs", cpu_per_request<WeirServer>,
                        {{"Triton", cpu_per_request<TritonServer>}}),
                  apart("cpu_idle", "µs/s", idle_cpu_per_second<WeirServer>,
                        {{"Triton", idle_cpu_per_second<TritonServer>},
                         {"an empty process", cpu_per_second_asleep}},
                        few),
                  apart("memory_model", "bytes", bytes_per_model<WeirServer>,
                        {{"Triton", bytes_per_model<TritonServer>}}, few),
                  apart("memory_payload", "bytes", bytes_per_weir_payload(),
                        {{"Triton", bytes_per_triton_payload}}, few),
                  apart("memory_member", "bytes", bytes_per_member(10'000),
                        {{"Weir, 100 members", bytes_per_member(100)}}, few),
                  apart("memory_interceptor", "bytes", bytes_per_interceptor(10'000),
                        {{"Weir, 100 interceptors", bytes_per_interceptor(100)}}, few)});
    for (const unsigned times : {10, 100}) {
        const std::string ending = "_x" + std::to_string(times);
        cases.insert(cases.end(),
                     {apart("models" + ending, "ns", warmed(time_many_models(10 * times)),
                            {{"Weir, 10 models", warmed(time_many_models(10))}}),
                      apart("threads" + ending, "ns", time_threads(2 * times, 1),
                            {{"Weir, 2 threads", time_threads(2, 1)}}),
                      apart("depth" + ending, "ns", warmed(time_deep_queue(100 * times)),
                            {{"Weir, 100 waiting", warmed(time_deep_queue(100))}})});
    }
    cases.push_back(apart("separate_models", "ns", time_threads(2, 2),
                          {{"Weir, 1 thread", time_threads(1, 1)}}));
    return cases;
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
    return bench::run_suite("sizing", argc, argv, bench::cases());
}
