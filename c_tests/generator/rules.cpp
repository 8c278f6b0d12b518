// Rules that the scenarios leave out, and an engine's mistakes.
#include "rig.hpp"

using namespace test;

BOTH_KINDS(arrival_order_lets_nobody_pass) {
    options.order = weir::PromptOrder::arrival;
    options.max_step_tokens = 100;
    Rig rig(options);
    const Client& lengthy = rig.submit(tokens(950, 1), {1});
    const Client& brief = rig.submit(tokens(10, 2), {1});
    while (lengthy.answer.empty()) {
        CHECK(brief.items.empty());
        rig.step();
    }
    rig.finish();
}

BOTH_KINDS(burst_passes_a_long_prompt_only_within_the_pass_limit) {
    options.pass_limit = 4;
    options.max_step_tokens = 100;
    Rig rig(options);
    const Client& lengthy = rig.submit(tokens(1000, 1), {1});
    for (int i = 0; i < 500; ++i) {
        rig.submit(tokens(20, 2 + i), {1});
    }
    while (lengthy.items.empty()) {
        rig.step();
    }
    CHECK(rig.stats().prompt_tokens > 1000 && rig.stats().prompt_tokens <= 4000);
    rig.finish();
}

BOTH_KINDS(default_pass_limit_follows_the_longest_queue) {
    options.max_step_tokens = 100;
    // A lone prompt is its own mean, so it lets half the limit times its tokens pass.
    for (const auto& [queue, limit] : {std::pair{0U, 16U}, {60U, 60U}, {200U, 128U}}) {
        Rig rig(options);
        weir::Token next = 1;
        for (unsigned i = 0; i < queue; ++i) {
            rig.submit(tokens(1, next++), {1});
        }
        while (rig.stats().reached_max_length < queue) {
            rig.step();
        }
        const Client& lengthy = rig.submit(tokens(200, next++), {1});
        for (; lengthy.items.empty(); rig.step()) {
            while (rig.stats().waiting < 12) {
                rig.submit(tokens(10, next++), {1});
            }
        }
        const auto passed = rig.stats().prompt_tokens - queue;
        CHECK(passed > limit * 80 && passed <= limit * 100 + 100);
        rig.finish();
    }
}

BOTH_KINDS(urgent_arrival_displaces_when_as_many_run_as_may) {
    options.max_running = 2;
    options.level_count = 2;
    Rig rig(options);
    rig.submit(tokens(20, 1), {50});
    rig.submit(tokens(20, 2), {50});
    rig.step();
    const Client& urgent = rig.submit(tokens(20, 3), {1, 0, 0, {}, 1});
    rig.step();
    CHECK(urgent.answer.size() == 1 && rig.stats().preemptions == 1);
    rig.finish();
}

BOTH_KINDS(urgent_arrival_displaces_nobody_in_vain) {
    options.cache_blocks = 10;
    options.level_count = 2;
    options.growth_margin = -1;
    Rig rig(options);
    rig.submit(tokens(100, 1), {10, 0, 0, {}, 1});
    rig.submit(tokens(20, 2), {10});
    rig.step();
    rig.submit(tokens(100, 3), {1, 0, 0, {}, 1});
    rig.finish();
    CHECK_EQ(rig.stats().preemptions, 0);
}

BOTH_KINDS(paused_sequence_holds_up_no_waiter) {
    options.pause_timeout = weir::forever;
    options.max_running = 1;
    Rig rig(options);
    const Client& slow = rig.submit(tokens(32, 1), {5});
    rig.step();
    CHECK_OK(rig.generator.pause(slow.ticket));
    CHECK(rig.ask(tokens(20, 2), {5}).reason == Status::max_length);
    rig.advance(1h);
    CHECK_OK(rig.generator.resume(slow.ticket));
    rig.finish();
    CHECK(rig.stats().recomputed_tokens == 0 && rig.stats().token_gap_ns.sum == 0);
}

BOTH_KINDS(started_prompt_skips_what_another_has_computed_meanwhile) {
    options.max_step_tokens = 64;
    Rig rig(options);
    rig.submit(tokens(640, 1) + tokens(4000, 2), {1});
    rig.step();
    rig.submit(tokens(640, 1) + tokens(10, 3), {1});
    rig.finish();
    CHECK(rig.stats().prompt_tokens == 640 + 4000 + 10 && rig.stats().preemptions == 0);
}

TEST(cached_prefixes_give_up_their_slots_oldest_first) {
    Rig rig(ample(2));
    for (const int first : {1, 2, 3}) {
        rig.ask(tokens(40, first), {1});
    }
    CHECK_EQ(rig.stats().used_slots, 2);
    CHECK_EQ(rig.ask(tokens(40, 2), {1}).cached_tokens, 32);
    CHECK_EQ(rig.ask(tokens(40, 1), {1}).cached_tokens, 0);
    rig.finish();
}

BOTH_KINDS(cleared_cache_shares_nothing_from_before) {
    Rig rig(options);
    rig.ask(tokens(50, 1), {1});
    rig.submit(tokens(50, 2), {5});
    rig.step();
    rig.generator.clear_cache();
    CHECK_EQ(rig.stats().cached_blocks, 0);
    for (const int first : {2, 1}) {
        CHECK_EQ(rig.ask(tokens(50, first), {1}).cached_tokens, 0);
        CHECK_EQ(rig.ask(tokens(50, first), {1}).cached_tokens, 48);
    }
    rig.finish();
}

BOTH_KINDS(without_a_prefix_cache_a_victim_still_keeps_its_head) {
    options.cache_blocks = 6;
    options.block_size = 4;
    options.growth_margin = -1;
    options.no_prefix_cache = true;
    Rig rig(options);
    rig.submit(tokens(12, 1), {4});
    rig.submit(tokens(12, 1), {4});
    rig.finish();
    CHECK(rig.stats().reused_tokens == 0 && rig.stats().recomputed_tokens == 4);
    CHECK_EQ(rig.stats().free_blocks, 6);
}

BOTH_KINDS(drafts_never_preempt) {
    options.cache_blocks = 24;
    options.block_size = 1;
    options.growth_margin = -1;
    Rig rig(options);
    rig.draft = [](const Client&) { return Prompt(8, 9); };
    const Client& first = rig.submit(tokens(10, 1), {20});
    const Client& second = rig.submit(tokens(10, 2), {20});
    rig.step();
    rig.step();
    CHECK(first.items.back() == 3 && second.items.back() == 1 && rig.stats().preemptions == 0);
    rig.finish();
}

TEST(overloaded_engine_serves_what_it_can_in_time) {
    Rig rig(ample());
    rig.cost = [](const weir_step_info& step) { return 5ms + 100us * step.token_count; };
    // Each prompt takes about 50 ms, and they come twice as fast.
    for (int i = 0; i < 400; ++i) {
        while (rig.now < 25ms * i && rig.step()) {
        }
        rig.advance(std::max(0ns, 25ms * i - rig.now));
        rig.submit(tokens(500, i), {1, 0, 0, 500ms});
    }
    rig.finish();
    const weir_generator_stats stats = rig.stats();
    // There is time for about 200, and little of it goes to those that are dropped.
    CHECK(stats.reached_max_length > 180 && stats.expired > 150);
    CHECK(stats.prompt_tokens < 500 * (stats.reached_max_length + 20));
}

TEST(wrong_estimate_does_not_drop_every_prompt_for_ever) {
    Rig rig(ample());
    rig.cost = [](const weir_step_info& step) { return 100ms * step.token_count; };
    for (int i = 1; i < 6; ++i) {
        rig.ask(tokens(30 * i, i), {1});
    }
    rig.cost = [](const weir_step_info& step) { return 1ms * step.token_count; };
    for (int i = 0; i < 20; ++i) {
        const Client& client = rig.ask(tokens(100, 10 + i), {1, 0, 0, 1s});
        CHECK(i > 0 || client.reason == Status::expired);
        CHECK(i < 15 || client.reason == Status::max_length);
        rig.advance(1s);
    }
}

BOTH_KINDS(wrong_answers_get_a_status_and_change_nothing) {
    options.max_step_tokens = 30;
    Rig rig(options);
    rig.draft = [](const Client&) { return Prompt{7, 8}; };
    rig.submit(tokens(5, 1), {9});
    rig.step();
    rig.draft = nullptr;
    rig.submit(tokens(5, 2), {9});
    rig.submit(tokens(100, 3), {9});
    rig.step();
    auto step = rig.begin();
    weir_step* raw = step->handle();
    const weir::Token two[] = {1, 1};
    CHECK(step->work().size() == 3 && step->work()[2].sample_count == 0);
    CHECK_STATUS(weir_step_append(raw, 2, two, 1), WEIR_INVALID_STATE);
    CHECK_ERROR_HAS("samples no token");
    CHECK_STATUS(weir_step_finish(raw, 2), WEIR_INVALID_STATE);
    CHECK_STATUS(weir_step_append(raw, 3, two, 1), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_step_append(raw, 0, two, 0), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_step_append(raw, 0, two, 2), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_step_offer_drafts(raw, 0, two, 2), WEIR_INVALID_STATE);
    rig.end(std::move(*step));
    rig.finish();
}

TEST(append_is_checked_against_the_drafts_and_is_made_once) {
    Rig rig(ample());
    rig.draft = [](const Client&) { return Prompt{7, 8}; };
    rig.submit(tokens(5, 1), {9});
    rig.step();
    auto step = rig.begin();
    const weir::Token wrong[] = {7, 9, 1}, right[] = {7, 8, 1};
    CHECK_STATUS(weir_step_append(step->handle(), 0, wrong, 3), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("tokens[1]");
    CHECK_OK(weir_step_append(step->handle(), 0, right, 3));
    CHECK_STATUS(weir_step_append(step->handle(), 0, right, 1), WEIR_INVALID_STATE);
}

BOTH_KINDS(step_released_without_its_tokens_strands_nobody) {
    options.max_step_tokens = 64;
    Rig rig(options);
    Client& brief = rig.submit(tokens(20, 1), {3});
    Client& lengthy = rig.submit(tokens(200, 2), {3});
    CHECK_STATUS(rig.begin()->release(), WEIR_INVALID_STATE);
    CHECK_ERROR_HAS("work item 0 got no token");
    brief.is_in_step = lengthy.is_in_step = false;
    CHECK_EQ(rig.ask(tokens(20, 1), {3}).cached_tokens, 0);
    rig.finish();
    CHECK(brief.reason == Status::host_error && lengthy.reason == Status::max_length);
}
