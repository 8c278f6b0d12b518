// A generator on the host's clock, with the checking engine behind it and clients in front.
#pragma once

#include <chrono>
#include <deque>
#include <functional>
#include <numeric>
#include <optional>
#include <vector>

#include "engine.hpp"
#include "harness.h"

namespace test {

using namespace std::chrono_literals;
using std::chrono::nanoseconds;
using weir::Status;

/// What became of one sequence.
struct Client {
    Prompt prompt;
    std::uint64_t seed = 0;
    weir::Ticket ticket = 0;
    /// The engine finishes it after so many tokens.
    std::size_t stop_at = SIZE_MAX;

    Prompt answer{};
    std::vector<nanoseconds> token_times{};
    /// The size of each of its work items.
    std::vector<std::size_t> items{};
    std::size_t prompt_tokens_computed = 0;
    bool is_in_step = false;
    std::optional<Status> reason{};
    bool was_dropped = false;
    std::size_t cached_tokens = 0;
};

/// `count` tokens that no other `first` shares.
inline Prompt tokens(std::size_t count, weir::Token first) {
    Prompt prompt(count);
    std::iota(prompt.begin(), prompt.end(), first * 100'000);
    return prompt;
}

inline Prompt operator+(Prompt left, const Prompt& right) {
    left.insert(left.end(), right.begin(), right.end());
    return left;
}

/// The scenarios' defaults: blocks of 16, ample memory and no gap target.
inline weir::GeneratorOptions ample(std::uint32_t slots = 0) {
    weir::GeneratorOptions options;
    options.cache_blocks = 4096;
    options.block_size = 16;
    options.slot_count = slots;
    options.gap_target = weir::forever;
    options.host_clock = true;
    return options;
}

class Rig {
public:
    struct Request {
        Client* client;
    };
    using Step = weir::Step<Request>;
    using Work = weir::Work<Request>;

    explicit Rig(const weir::GeneratorOptions& options);

    /// Null if it is refused.
    Client* try_submit(const Prompt& prompt, const weir::SequenceOptions& options);
    Client& submit(const Prompt& prompt, const weir::SequenceOptions& options);
    /// Submits it, and runs all there is.
    Client& ask(const Prompt& prompt, const weir::SequenceOptions& options);

    /// Takes a step, and deals with its endings and operations.
    std::optional<Step> begin();
    /// Runs a step's work, moves the clock on by its cost, and releases it.
    void end(Step step, bool fails = false);
    /// Does both, and returns false if there was no step.
    bool step();
    /// Returns how many of the steps had work.
    int run();
    void advance(nanoseconds time);

    /// Runs all there is, and checks that every answer is right and no memory is held.
    void finish();

    weir_generator_stats stats() const { return generator.stats(); }

    std::deque<Client> clients;
    Engine engine;
    nanoseconds now{0};
    /// Of the latest step.
    weir_step_info last{};
    std::function<nanoseconds(const weir_step_info&)> cost;
    /// Gives the drafts to offer for a client that has just got a token.
    std::function<Prompt(const Client&)> draft;
    /// These plant faults, by changing what the engine is told.
    std::function<void(weir::SlotOperation&)> tamper_with_operation;
    std::function<void(weir_work&)> tamper_with_work;
    /// It is last, since its drop callback uses the clients.
    weir::Generator<Request> generator;

private:
    void answer(Step& step, const Work& work, Prompt sampled);

    weir::GeneratorOptions options_;
};

}  // namespace test

/// A test that runs once for a paged engine and once for a slotted one, with `options` at `ample`.
#define BOTH_KINDS(name)                                     \
    static void name##_with(weir::GeneratorOptions options); \
    TEST(name) {                                             \
        name##_with(test::ample());                          \
        name##_with(test::ample(256));                       \
    }                                                        \
    static void name##_with(weir::GeneratorOptions options)
