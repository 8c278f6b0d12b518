// The generator's rules, one scenario each. `Rig::finish` also checks every answer.
#include <algorithm>
#include <thread>

#include "rig.hpp"

using namespace test;
using Sizes = std::vector<std::size_t>;

namespace {

weir::SequenceOptions of_tenant(std::uint32_t new_tokens, std::uint64_t tenant) {
    return {new_tokens, tenant};
}

weir::SequenceOptions at_level(std::uint32_t new_tokens, std::uint32_t level) {
    return {new_tokens, 0, 0, {}, level};
}

weir::SequenceOptions due_in(std::uint32_t new_tokens, weir::Timeout timeout) {
    return {new_tokens, 0, 0, timeout};
}

void start_generating(Rig& rig, int count, std::uint32_t new_tokens) {
    for (int i = 0; i < count; ++i) {
        rig.submit(tokens(4, 50 + i), {new_tokens});
    }
    while (rig.clients.back().answer.empty()) {
        CHECK(rig.step());
    }
}

}  // namespace

BOTH_KINDS(long_prompt_runs_in_chunks) {
    options.max_step_tokens = 1024;
    Rig rig(options);
    const Client& client = rig.submit(tokens(2500, 1), {1});
    for (const std::size_t answered : {0, 0, 1}) {
        CHECK(rig.step());
        CHECK_EQ(client.answer.size(), answered);
    }
    rig.finish();
    CHECK_EQ(client.items, (Sizes{1024, 1024, 452}));
}

BOTH_KINDS(generation_goes_before_prompts) {
    options.max_step_tokens = 64;
    Rig rig(options);
    start_generating(rig, 3, 10);
    rig.submit(tokens(200, 1), {1});
    for (const std::size_t chunk : {61, 61, 61, 17}) {
        auto step = rig.begin();
        Sizes items;
        for (const auto& work : step->work()) {
            items.push_back(work.token_count);
        }
        CHECK_EQ(items, (Sizes{1, 1, 1, chunk}));
        rig.end(std::move(*step));
    }
    rig.finish();
}

BOTH_KINDS(short_prompt_passes_a_long_one) {
    options.max_step_tokens = 512;
    Rig rig(options);
    rig.submit(tokens(8000, 1), {1});
    rig.step();
    const Client& brief = rig.submit(tokens(10, 2), {1});
    rig.step();
    CHECK_EQ(brief.answer.size(), 1);
    rig.finish();
}

BOTH_KINDS(long_prompt_is_not_starved) {
    options.max_step_tokens = 512;
    Rig rig(options);
    const Client& lengthy = rig.submit(tokens(8000, 1), {1});
    rig.step();
    for (weir::Token next = 2; lengthy.answer.empty(); rig.step()) {
        while (rig.stats().waiting < 8) {
            rig.submit(tokens(128, next++), {1});
        }
        CHECK(rig.stats().prompt_tokens <= 8000 + 16 * 8000);
    }
    CHECK(rig.stats().prompt_tokens > 4 * 8000);
    rig.finish();
}

BOTH_KINDS(gap_target_cuts_chunks) {
    options.gap_target = 200ms;
    Rig rig(options);
    rig.cost = [](const weir_step_info& step) { return 10ms + 5ms * step.token_count; };
    start_generating(rig, 2, 100);
    rig.step();
    const Client& reader = rig.submit(tokens(1500, 1), {1});
    for (int steps = 0; reader.answer.empty(); ++steps) {
        const nanoseconds start = rig.now;
        rig.step();
        CHECK_EQ(rig.last.generation_tokens, 2);
        CHECK(rig.now - start <= 220ms);
        CHECK(steps < 8 || rig.last.prompt_tokens >= 30 || !reader.answer.empty());
    }
    rig.finish();
}

// While each step has both, a slow spell can make the estimate blame generation for the prompts'
// time.
BOTH_KINDS(gap_target_holds_again_after_a_slow_spell) {
    options.gap_target = 200ms;
    Rig rig(options);
    int slowdown = 1;
    rig.cost = [&slowdown](const weir_step_info& step) {
        return slowdown * (10ms + 30ms * step.generation_tokens + 2ms * step.prompt_tokens);
    };
    start_generating(rig, 2, 100);
    rig.step();
    rig.step();
    const Client& reader = rig.submit(tokens(6000, 1), {1});
    std::uint32_t read_late = 0;
    for (int steps = 0; steps < 90; ++steps) {
        slowdown = steps >= 18 && steps < 26 ? 2 : 1;
        const nanoseconds start = rig.now;
        rig.step();
        if (steps >= 50) {
            CHECK(rig.now - start <= 220ms);
            read_late += rig.last.prompt_tokens;
        }
    }
    // The target has room for 65 in each of those 40 steps.
    CHECK(reader.answer.empty() && read_late >= 40 * 40);
    rig.finish();
}

BOTH_KINDS(slow_engine_still_reads_prompts) {
    options.gap_target = 200ms;
    Rig rig(options);
    rig.cost = [](const weir_step_info& step) {
        return 10ms + 195ms * step.generation_tokens + 5ms * step.prompt_tokens;
    };
    start_generating(rig, 2, 100);
    rig.step();
    const Client& reader = rig.submit(tokens(1500, 1), {1});
    for (int steps = 0; reader.answer.empty(); ++steps) {
        rig.step();
        const auto for_prompts = 5ms * rig.last.prompt_tokens;
        CHECK(steps < 8 || !reader.answer.empty() ||
              (for_prompts >= 380ms && for_prompts <= 420ms));
    }
    rig.finish();
}

BOTH_KINDS(full_cache_ends_nobody) {
    options.cache_blocks = 256;
    options.block_size = 1;
    Rig rig(options);
    for (int i = 0; i < 4; ++i) {
        rig.submit(tokens(2, i), {70});
    }
    rig.finish();
    for (const Client& client : rig.clients) {
        CHECK(client.reason == Status::max_length && client.answer.size() == 70);
    }
    CHECK(rig.stats().preemptions > 0);
}

BOTH_KINDS(prompt_waits_until_all_of_it_fits) {
    options.cache_blocks = 10;
    options.max_step_tokens = 32;
    Rig rig(options);
    const Client& first = rig.submit(tokens(81, 1), {15});
    while (first.answer.empty()) {
        rig.step();
    }
    CHECK_EQ(rig.stats().used_blocks, 6);
    const Client& second = rig.submit(tokens(100, 2), {1});
    while (first.answer.size() < 15) {
        rig.step();
        CHECK(second.items.empty());
    }
    rig.finish();
    CHECK_EQ(rig.stats().preemptions, 0);
}

BOTH_KINDS(optimism_beats_reserving) {
    options.cache_blocks = options.block_size = 10;
    for (const bool reserves : {false, true}) {
        options.reserve_whole_length = reserves;
        Rig rig(options);
        rig.submit(tokens(10, 1), {80});
        rig.submit(tokens(10, 2), {80});
        const int steps = rig.run();
        CHECK(reserves ? steps == 160 && rig.stats().preemptions == 0 : steps <= 119);
        rig.finish();
    }
}

BOTH_KINDS(victim_loses_only_its_tail) {
    options.cache_blocks = 6;
    options.block_size = 4;
    options.growth_margin = -1;
    Rig rig(options);
    rig.submit(tokens(12, 1), {4});
    const Client& victim = rig.submit(tokens(12, 2), {4});
    rig.finish();
    CHECK_EQ(rig.stats().recomputed_tokens, 4);
    CHECK_EQ(victim.items, (Sizes{12, 4 + 1, 1, 1}));
}

BOTH_KINDS(urgent_arrival_displaces) {
    options.cache_blocks = 8;
    options.level_count = 2;
    options.growth_margin = -1;
    Rig rig(options);
    rig.submit(tokens(50, 1), {14});
    const Client& victim = rig.submit(tokens(50, 2), {14});
    rig.step();
    const Client& waiter = rig.submit(tokens(5, 3), {1});
    const Client& urgent = rig.submit(tokens(30, 4), at_level(3, 1));
    rig.step();
    CHECK_EQ(urgent.answer.size(), 1);
    CHECK_EQ(rig.stats().preempted, 1);
    while (victim.answer.size() == 1) {
        CHECK(waiter.items.empty());
        rig.step();
    }
    rig.finish();
}

BOTH_KINDS(paused_sequence_yields_first) {
    options.cache_blocks = 8;
    options.growth_margin = -1;
    Rig rig(options);
    const Client& paused = rig.submit(tokens(70, 1), {10});
    const Client& other = rig.submit(tokens(30, 2), {40});
    rig.step();
    CHECK_OK(rig.generator.pause(paused.ticket));
    rig.run();
    CHECK(other.reason == Status::max_length && other.prompt_tokens_computed == 30);
    CHECK(paused.items.size() == 1 && rig.stats().preempted == 1 && rig.stats().paused == 1);
    CHECK_OK(rig.generator.resume(paused.ticket));
    rig.finish();
    CHECK_EQ(paused.answer.size(), 10);
}

BOTH_KINDS(shared_prefix_is_computed_once) {
    Rig rig(options);
    rig.ask(tokens(48, 1) + tokens(7, 2), {1});
    const Client& second = rig.ask(tokens(48, 1) + tokens(5, 3), {1});
    CHECK(second.prompt_tokens_computed == 5 && second.cached_tokens == 48);
    rig.finish();
}

BOTH_KINDS(whole_hit_still_computes_a_token) {
    for (const std::uint32_t block_size : {16, 1}) {
        options.block_size = block_size;
        Rig rig(options);
        rig.ask(tokens(48, 1), {1});
        CHECK_EQ(rig.ask(tokens(48, 1), {1}).prompt_tokens_computed, block_size);
        rig.finish();
    }
}

BOTH_KINDS(equal_prompts_together_share) {
    Rig rig(options);
    rig.submit(tokens(100, 1), {5});
    rig.submit(tokens(100, 1), {5});
    rig.finish();
    CHECK(rig.stats().prompt_tokens == 104 && rig.stats().reused_tokens == 96);
}

BOTH_KINDS(answer_is_cached_for_the_next_turn) {
    options.block_size = 1;
    Rig rig(options);
    const Client& first = rig.ask(tokens(30, 1), {20});
    CHECK_EQ(rig.ask(first.prompt + first.answer + tokens(10, 2), {1}).prompt_tokens_computed, 11);
    rig.finish();
}

BOTH_KINDS(eviction_takes_old_tails_first) {
    options.cache_blocks = 10;
    Rig rig(options);
    rig.ask(tokens(87, 1), {1});
    rig.ask(tokens(48, 2), {1});
    rig.ask(tokens(64, 3), {1});
    CHECK_EQ(rig.ask(tokens(87, 1), {1}).cached_tokens, 48);
    rig.finish();
}

BOTH_KINDS(tenants_share_no_cache_by_default) {
    Rig rig(options);
    rig.ask(tokens(50, 1), of_tenant(1, 7));
    CHECK_EQ(rig.ask(tokens(50, 1), of_tenant(1, 8)).cached_tokens, 0);
    // A group is not the tenant of the same number.
    CHECK_EQ(rig.ask(tokens(50, 1), {1, 7, 7}).cached_tokens, 0);
    CHECK_EQ(rig.ask(tokens(50, 1), {1, 8, 7}).cached_tokens, 48);
    rig.finish();
}

BOTH_KINDS(flooding_tenant_delays_nobody_else) {
    options.max_running = 4;
    for (const std::uint32_t limit : {0, 40}) {
        options.max_waiting = limit;
        Rig rig(options);
        for (int i = 0; i < 44; ++i) {
            rig.submit(tokens(20, i), of_tenant(10 + i, 1));
            if (i == 3) rig.step();
        }
        CHECK(limit == 0 || !rig.try_submit(tokens(20, 98), of_tenant(1, 1)));
        const Client& other = rig.submit(tokens(200, 99), of_tenant(1, 2));
        CHECK_EQ(rig.clients[43].reason == Status::full, limit != 0);
        while (other.items.empty()) {
            CHECK(rig.clients[4].items.empty());
            rig.step();
        }
        rig.finish();
    }
}

BOTH_KINDS(tenant_weights_share_tokens) {
    options.max_running = 8;
    Rig rig(options);
    rig.generator.set_tenant_weight(1, 2);
    for (int i = 0; i < 400; ++i) {
        rig.submit(tokens(20, i), of_tenant(40, 1));
        rig.submit(tokens(150, i), of_tenant(5, 2));
    }
    for (int i = 0; i < 1000; ++i) {
        rig.step();
    }
    double served[2] = {};
    for (std::size_t i = 0; i < rig.clients.size(); ++i) {
        const Client& client = rig.clients[i];
        served[i % 2] +=
            static_cast<double>(client.prompt_tokens_computed + 2 * client.answer.size());
    }
    CHECK(rig.clients[798].items.empty() && rig.clients[799].items.empty());
    CHECK(served[0] / served[1] > 1.8 && served[0] / served[1] < 2.2);
}

BOTH_KINDS(hopeless_sequence_is_dropped_early) {
    Rig rig(options);
    rig.cost = [](const weir_step_info& step) { return 1ms * step.token_count; };
    for (const std::size_t length : {100, 900, 300, 1500, 50}) {
        rig.ask(tokens(length, static_cast<weir::Token>(length)), {2});
    }
    const Client& hopeless = rig.submit(tokens(2000, 1), due_in(1, 1s));
    CHECK(hopeless.reason == Status::expired && hopeless.items.empty());
    CHECK(rig.ask(tokens(900, 2), due_in(1, 1s)).reason == Status::max_length);
    rig.finish();
}

BOTH_KINDS(started_answer_never_expires) {
    Rig rig(options);
    rig.cost = [](const weir_step_info&) { return 50ms; };
    Client& client = rig.submit(tokens(10, 1), due_in(0, 200ms));
    client.stop_at = 100;
    rig.finish();
    CHECK(client.reason == Status::ok && rig.now >= 5s);
}

BOTH_KINDS(rejected_drafts_return_their_memory) {
    options.block_size = 1;
    Rig rig(options);
    const Client& client = rig.submit(tokens(10, 1), {20});
    const Prompt truth = answer_alone(client.seed, client.prompt, 20);
    rig.draft = [&](const Client&) { return Prompt{truth[1], truth[2] + 1, truth[3]}; };
    rig.step();
    rig.draft = nullptr;
    auto step = rig.begin();
    CHECK(step->work()[0].token_count == 4 && step->work()[0].sample_count == 4);
    CHECK_EQ(rig.stats().used_blocks, 14);
    rig.end(std::move(*step));
    CHECK_EQ(client.answer.size(), 3);
    CHECK(rig.stats().used_blocks == 12 && rig.stats().cached_blocks == 0);
    CHECK(rig.stats().draft_tokens == 3 && rig.stats().accepted_drafts == 1);
    rig.finish();
}

BOTH_KINDS(cancel_during_a_step_ends_after_it) {
    Rig rig(options);
    const Client& client = rig.submit(tokens(10, 1), {20});
    auto step = rig.begin();
    std::thread([&] { CHECK_OK(rig.generator.cancel(client.ticket)); }).join();
    CHECK(!rig.begin() && !client.reason);
    rig.end(std::move(*step));
    CHECK(rig.step() && rig.last.ending_count == 1 && rig.last.work_count == 0);
    CHECK(client.reason == Status::cancelled && client.items.size() == 1);
    rig.finish();
}

BOTH_KINDS(steps_in_flight_share_no_sequence) {
    options.cache_blocks = 40;
    options.block_size = 4;
    options.max_step_sequences = 3;
    options.max_running = 6;
    options.growth_margin = -1;
    Rig rig(options);
    for (int i = 0; i < 8; ++i) {
        rig.submit(tokens(10, i), {40});
    }
    // Each step runs only once the next has been planned, so memory taken meanwhile would show.
    int overlaps = 0;
    for (auto older = rig.begin(); older;) {
        auto newer = rig.begin();
        overlaps += newer && newer->info().work_count > 0 && older->info().work_count > 0 ? 1 : 0;
        rig.end(std::move(*older));
        older = newer ? std::move(newer) : rig.begin();
    }
    CHECK(overlaps > 20 && rig.stats().preemptions > 0);
    rig.finish();
}

BOTH_KINDS(failed_step_poisons_no_cache) {
    Rig rig(options);
    const Client& first = rig.submit(tokens(64, 1), {5});
    rig.end(*rig.begin(), true);
    const Client& second = rig.ask(tokens(64, 1), {5});
    CHECK(first.reason == Status::host_error);
    CHECK(second.prompt_tokens_computed == 64 && second.answer.size() == 5);
    rig.finish();
}

BOTH_KINDS(impossible_prompt_is_refused) {
    options.cache_blocks = 10;
    Rig rig(options);
    rig.submit(tokens(10, 1), {5});
    const Prompt prompt = tokens(160, 2);
    auto sequence = WEIR_INIT(weir_sequence);
    sequence.tokens = prompt.data();
    const auto submit = [&](std::size_t length) {
        sequence.token_count = length;
        return weir_generator_submit(rig.generator.handle(), &sequence, WEIR_FOREVER, nullptr);
    };
    CHECK_STATUS(submit(160), WEIR_TOO_LARGE);
    CHECK_ERROR_HAS("160 tokens, above the limit of 159");
    CHECK_STATUS(submit(0), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("0 tokens, but must have from 1 to 159");
    const Client& longest = rig.ask(tokens(159, 3), {5});
    CHECK(longest.reason == Status::max_length && longest.answer.size() == 1);
    CHECK_EQ(rig.stats().refused, 2);
    rig.finish();
}
