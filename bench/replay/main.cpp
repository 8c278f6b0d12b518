// The generator's policy beside vLLM's, on public traces. weir-replay runs Weir's side, and
// replay_vllm.py drives vLLM's scheduler through the same model of an engine. Both clocks are
// virtual, so each run is made once, and gives the same figures on every machine.

#include <cstdio>
#include <cstdlib>
#include <map>
#include <string>

#include <nlohmann/json.hpp>

#include "harness/suite.hpp"
#include "vllm_peer/process.hpp"

namespace {

using bench::Better;
using bench::check;
using nlohmann::json;

struct Trace {
    const char* name;
    const char* extension;
    int requests;
};

constexpr Trace conv{"azure_conv", ".csv", 19'366}, code{"azure_code", ".csv", 8'819},
    mooncake{"mooncake_conversation", ".jsonl", 12'031};

struct Run {
    Trace trace;
    /// vLLM needs minutes for a whole trace, so --quick replays only so many of its requests.
    int quick_requests;
    const char* speed = "1";
    const char* deadline = "none";
    int cache_tokens = 32'768;

    [[nodiscard]] json describe(const bench::Effort& effort) const {
        const char* folder = std::getenv("WEIR_TRACE_DIR");
        check(folder != nullptr, "WEIR_TRACE_DIR names the traces' folder, as ./run bench sees to");
        return {{"trace", std::string(folder) + '/' + trace.name + trace.extension},
                {"limit", effort.pick(quick_requests, trace.requests)},
                {"speed", speed},
                {"deadline", deadline},
                {"cache_tokens", cache_tokens}};
    }
};

json run_weir(const json& run) {
    // The paths reach the shell in variables, so that no character of theirs means anything to it.
    setenv("WEIR_REPLAY", REPLAY_PROGRAM, 1);
    setenv("WEIR_TRACE", run["trace"].get<std::string>().c_str(), 1);
    std::string command = R"("$WEIR_REPLAY" "$WEIR_TRACE" --json - --cache-tokens )";
    command += run["cache_tokens"].dump();
    for (const std::string name : {"limit", "speed", "deadline"}) {
        command += " --" + name + ' ' + run[name].dump();
    }
    std::FILE* output = popen(command.c_str(), "r");
    check(output != nullptr, "weir-replay starts");
    json result = json::parse(output, nullptr, false);
    check(pclose(output) == 0 && result.is_object(), "weir-replay succeeds");
    check(result["refused"] == 0 && result["cut_short"] == 0, "Weir has room for every request");
    return result;
}

/// Several cases read the figures of one run.
const json& once(json (*side)(const json&), const json& run) {
    static std::map<decltype(side), std::map<json, json>> results;
    json& result = results[side][run];
    if (result.is_null()) {
        result = side(run);
    }
    return result;
}

json run_vllm(const json& run) {
    static bench::VllmProcess process(VLLM_SCRIPT);
    json result = json::parse(process.ask(run.dump()));
    const json& weir = once(run_weir, run);
    check(result["requests"] == run["limit"] && weir["requests"] == run["limit"] &&
              result["prompt_tokens"] == weir["prompt_tokens"],
          "both sides get the same requests");
    check(run["deadline"] != "none" || result["generated_tokens"] == weir["generated_tokens"],
          "both sides generate every token");
    return result;
}

struct Figure {
    /// Its place in a run's JSON.
    const char* pointer;
    const char* unit;
    Better better;
};

bench::Case compare(const char* name, Figure figure, Run run, double target,
                    const char* note = "") {
    const auto sampler = [=](json (*side)(const json&)) {
        return [=](const bench::Effort& effort) {
            const json& result = once(side, run.describe(effort));
            return result.at(json::json_pointer(figure.pointer)).get<double>();
        };
    };
    return {.name = name,
            .unit = figure.unit,
            .better = figure.better,
            .target = target,
            .weir = sampler(run_weir),
            .peers = {{std::string("vLLM's scheduler on ") + run.trace.name, sampler(run_vllm)}},
            .repetitions = {.quick = 1, .full = 1, .warm_up = false},
            .note = note};
}

}  // namespace

int main(int argc, char** argv) {
    constexpr Figure rate{"/tokens_per_second", "tokens/s", Better::higher},
        recomputed{"/recomputed_tokens", "tokens", Better::lower},
        median{"/first_token/p50", "s", Better::lower},
        longest{"/first_token/max", "s", Better::lower},
        in_time{"/in_time", "requests", Better::higher},
        reused{"/reused_tokens", "tokens", Better::higher};
    constexpr Run at_once{conv, 2000, "inf"}, usual_conv{conv, 4000, "0.7"},
        usual_code{code, code.requests}, hurried_conv{conv, 4000, "1.5", "2"},
        hurried_code{code, code.requests, "2", "2"}, shared{mooncake, 1500, "1", "none", 1 << 20};
    return bench::run_suite(
        "replay", argc, argv,
        {compare("throughput", rate, at_once, 0.98,
                 "All requests arrive at once. With `--quick`, only the first 2,000."),
         compare("recomputed", recomputed, at_once, 5,
                 "Tokens computed again after a preemption, in the run of `throughput`."),
         compare("first_token_p50", median, usual_conv, 1.5,
                 "azure_conv at 0.7 times its speed, and azure_code at its own. With `--quick`, "
                 "only the first 4,000 requests of azure_conv."),
         compare("first_token_p50", median, usual_code, 1.5),
         compare("first_token_max", longest, usual_conv, 0.8,
                 "The longest time to a first token in the same runs."),
         compare("first_token_max", longest, usual_code, 0.8),
         compare("goodput_conv", in_time, hurried_conv, 1.3,
                 "Requests whose first token comes within 2 s, at 1.5 times the trace's speed. "
                 "vLLM's are aborted at that deadline. With `--quick`, only the first 4,000."),
         compare("goodput_code", in_time, hurried_code, 2, "The same at twice the trace's speed."),
         compare("reused", reused, shared, 0.99,
                 "Prompt tokens found in a cache of 1M tokens. With `--quick`, only the first "
                 "1,500 requests.")});
}
