// The chat server with its defaults, against llama-server of the same build of llama.cpp. Both get
// the same model, threads, cache and prompts over HTTP, and the length of every answer is checked.
#include <string>
#include <vector>

#include "client/loads.hpp"
#include "common/cores.hpp"
#include "harness/suite.hpp"
#include "http/client/server_process.hpp"

namespace {

using namespace chat::client;
using Flags = std::vector<std::string>;
using Load = bench::Sample (*)(int port, Prompts&, const bench::Effort&);

const std::string threads = std::to_string(common::usable_cores());
const std::string cache_tokens = "8192";

/// Each sample has a new server, so that none finds the cache or the queue that another left.
bench::Sampler side(Load load, const std::string& program, const Flags& flags) {
    return [=, turn = 0U](const bench::Effort& effort) mutable {
        const http::ServerProcess server(program, flags);
        Prompts prompts(++turn);
        warm_up(server.port(), prompts);
        return load(server.port(), prompts, effort);
    };
}

bench::Sampler weir_side(Load load) {
    return side(load, "chat_server", {"--threads", threads, "--context", cache_tokens});
}

/// With `--kv-unified` all of its slots share one cache, as Weir's sequences do.
bench::Sampler llama_side(Load load, int slots, Flags flags = {}) {
    flags.insert(flags.end(),
                 {"--model", "q8.gguf", "--threads", threads, "--ctx-size", cache_tokens,
                  "--parallel", std::to_string(slots), "--kv-unified", "--flash-attn", "on"});
    return side(load, "llama_server", flags);
}

bench::Sample tokens(int port, Prompts& prompts, const bench::Effort& effort) {
    return tokens_per_second(port, prompts, effort.pick(1, 2));
}

bench::Sample second_tenant(int port, Prompts& prompts, const bench::Effort& /*effort*/) {
    return second_tenant_wait(port, prompts);
}

bench::Sample longest_gap(int port, Prompts& prompts, const bench::Effort& /*effort*/) {
    const LongPrompt result = long_prompt(port, prompts);
    bench::Sample sample(result.longest_gap);
    sample.series = result.token_times;
    return sample;
}

bench::Sample gap_and_reading(int port, Prompts& prompts, const bench::Effort& /*effort*/) {
    const LongPrompt result = long_prompt(port, prompts);
    bench::Sample sample({result.longest_gap, result.first_token});
    sample.series = result.token_times;
    return sample;
}

bench::Sample shared(int port, Prompts& prompts, const bench::Effort& /*effort*/) {
    return shared_prompt(port, prompts).last_first_token;
}

}  // namespace

int main(int argc, char** argv) {
    // A sample takes up to a minute.
    const bench::Repetitions few{.quick = 1, .full = 3, .warm_up = false};
    const Flags small_batches{"-b", "64", "-ub", "64"};
    // The chat server has such a cache. llama-server's default is faster only for long prompts.
    const Flags q8_cache{"--cache-type-k", "q8_0", "--cache-type-v", "q8_0"};
    return bench::run_suite(
        "chat", argc, argv,
        {{.name = "tokens",
          .unit = "tokens/s",
          .better = bench::Better::higher,
          .target = 0.95,
          .weir = weir_side(tokens),
          .peers = {{"llama-server", llama_side(tokens, 8)},
                    {"llama-server, 8-bit cache", llama_side(tokens, 8, q8_cache)}},
          .repetitions = few,
          .note = "8 clients send unrelated prompts of 32 tokens, for 48 tokens each."},
         {.name = "second_tenant",
          .unit = "s",
          .better = bench::Better::lower,
          .target = 5,
          .weir = weir_side(second_tenant),
          .peers = {{"llama-server", llama_side(second_tenant, 64)},
                    {"llama-server, 8-bit cache", llama_side(second_tenant, 64, q8_cache)}},
          .repetitions = few,
          .note = "The time to another tenant's first token, while one has 40 requests in. Prompts "
                  "have 64 tokens. llama-server has a slot for each, so none waits for an answer "
                  "to end."},
         {.name = "longest_gap",
          .unit = "s",
          .better = bench::Better::lower,
          .target = 10,
          .weir = weir_side(longest_gap),
          .peers = {{"llama-server", llama_side(longest_gap, 8)}},
          .repetitions = few,
          .note = "The longest gap between the tokens of two answers, while a prompt of 1,500 "
                  "tokens arrives."},
         {.name = "long_prompt",
          .unit = "s",
          .better = bench::Better::lower,
          .target = std::nullopt,
          .weir = weir_side(gap_and_reading),
          .peers = {{"llama-server -b 64 -ub 64", llama_side(gap_and_reading, 8, small_batches)}},
          .repetitions = few,
          .note = "The same load, against the small batches that a user can find by tuning. "
                  "Short gaps have a price: the long prompt's own first token comes later.",
          .parts = {"_gap", "_first_token"}},
         {.name = "shared_prompt",
          .unit = "s",
          .better = bench::Better::lower,
          .target = 3,
          .weir = weir_side(shared),
          .peers = {{"llama-server", llama_side(shared, 8)}},
          .repetitions = few,
          .note = "The time to the last first token of 8 requests that come at once, and share 400 "
                  "of their 408 tokens."}});
}
