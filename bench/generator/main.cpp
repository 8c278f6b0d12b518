// What the generator costs an engine, beside vLLM's scheduler. time_vllm.py does the same work
// there.

#include <string>
#include <vector>

#include <weir/generator.hpp>

#include "harness/suite.hpp"
#include "vllm_peer/process.hpp"

namespace {

using bench::check;

constexpr std::uint32_t short_prompt = 64, long_prompt = 8000;
/// So many blocks hold 256 sequences to the end of a round.
constexpr std::uint32_t blocks_for_256 = 10'000;

struct Request {};

/// An engine whose forward pass takes no time. No two of its prompts share a token.
class Engine {
public:
    Engine(std::uint32_t sequences, std::uint32_t blocks)
        : generator({.cache_blocks = blocks, .max_running = sequences},
                    [](auto /*request*/, weir::Status /*reason*/) {}) {}

    std::vector<weir::Token> new_prompt(std::uint32_t length) {
        std::vector<weir::Token> prompt(length, ++serial_);
        return prompt;
    }

    void submit(const std::vector<weir::Token>& prompt, std::uint32_t max_new_tokens) {
        check(bool(generator.submit(std::make_unique<Request>(), prompt, {max_new_tokens})),
              "a sequence is accepted");
    }

    weir_step_info run(weir::Step<Request> step, bool finishes = false) {
        for (const auto& work : step.work()) {
            bench::keep(work.blocks);
            if (work.sample_count == 0) continue;
            finishes ? step.finish(work) : step.append(work, 1);
        }
        const weir_step_info info = step.info();
        check(step.release() == weir::Status::ok, "a step has all its answers");
        return info;
    }

    weir_step_info step(bool finishes = false) {
        return run(*generator.next(weir::no_wait), finishes);
    }

    weir::Generator<Request> generator;

private:
    weir::Token serial_ = 1;
};

/// In each round, `sequences` start, generate together, and finish.
class Steps {
public:
    /// The cache fills as it does in use, so that its blocks are evicted in no tidy order.
    Steps(std::uint32_t sequences, std::uint32_t blocks, std::uint32_t waiting)
        : engine_(sequences, blocks), sequences_(sequences), waiting_(waiting) {
        while (engine_.generator.stats().free_blocks > sequences) {
            round();
        }
    }

    double sample(const bench::Effort& /*effort*/) {
        return (round() + round() + round() + round()) / 4;
    }

private:
    double round() {
        constexpr int steps = 480;
        for (auto count = engine_.generator.stats().waiting; count < sequences_ + waiting_;
             ++count) {
            engine_.submit(engine_.new_prompt(short_prompt), 1000);
        }
        while (engine_.step().generation_tokens < sequences_) {
        }
        const bench::Stopwatch watch;
        for (int i = 0; i < steps; ++i) {
            check(engine_.step().token_count == sequences_, "each sequence generates in each step");
        }
        const double us = watch.us() / steps;
        engine_.step(true);
        bench::check_equal(engine_.generator.stats().waiting, waiting_, "the count of waiters");
        return us;
    }

    Engine engine_;
    std::uint32_t sequences_;
    std::uint32_t waiting_;
};

class Admissions {
public:
    double sample(const bench::Effort& /*effort*/) {
        constexpr int count = 200;
        double us = 0;
        for (int i = 0; i < count; ++i) {
            const auto prompt = engine_.new_prompt(long_prompt);
            const bench::Stopwatch watch;
            engine_.submit(prompt, 1);
            auto step = engine_.generator.next(weir::no_wait);
            us += watch.us();
            // The first few chunks are short, until the generator has learned what they cost.
            const std::uint32_t chunk = engine_.run(std::move(*step)).token_count;
            check(chunk == 2048 || i == 0, "the prompt's first chunk fills the step");
            while (engine_.step().work_count > 0) {
            }
        }
        return us / count;
    }

private:
    Engine engine_{256, blocks_for_256};
};

/// Samples by asking time_vllm.py.
bench::Peer vllm(const std::string& request, const std::vector<std::uint32_t>& numbers) {
    std::string line = request;
    for (const std::uint32_t number : numbers) {
        line += ' ' + std::to_string(number);
    }
    return {"vLLM's scheduler", [line](const bench::Effort& /*effort*/) {
                static bench::VllmProcess process(VLLM_SCRIPT);
                return std::stod(process.ask(line));
            }};
}

bench::Case step_case(std::uint32_t sequences) {
    const std::uint32_t blocks = blocks_for_256 * sequences / 256;
    return {.name = "step_" + std::to_string(sequences),
            .unit = "µs",
            .better = bench::Better::lower,
            .target = 200,
            .weir = bench::fixture<Steps>(sequences, blocks, 0),
            .peers = {vllm("steps", {sequences, blocks, short_prompt, 48})},
            .note =
                "Planning a step in which every sequence generates, and taking its tokens. "
                "vLLM can overlap this work with the GPU's."};
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run_suite(
        "generator", argc, argv,
        {step_case(256),
         step_case(1024),
         {.name = "admit_8000",
          .unit = "µs",
          .better = bench::Better::lower,
          .target = 50,
          .weir = bench::fixture<Admissions>(),
          .peers = {vllm("admissions", {blocks_for_256, long_prompt, 20})},
          .note = "Submitting a new prompt of 8,000 tokens and planning its first chunk, with the "
                  "prefix cache on and full."},
         {.name = "long_queue",
          .unit = "µs",
          .better = bench::Better::lower,
          .target = 0.5,
          .weir = bench::fixture<Steps>(256, 1'000'000, 10'000),
          .peers = {{"Weir with none waiting and 10,000 blocks",
                     bench::fixture<Steps>(256, blocks_for_256, 0)}},
          .repetitions = {.quick = 15, .full = 51},
          .note =
              "`step_256` with 10,000 sequences waiting and a full cache of a million blocks."}});
}
