// The generator's figures, dump, trace and recording, against loads that are known.
#include <algorithm>
#include <atomic>
#include <string>

#include <weir/observe.hpp>

#include "rig.hpp"

using namespace test;

namespace {

constexpr std::uint64_t secret = 987654321;

/// Steps take 10 ms and 100 tokens, and two sequences may run in 20 blocks.
weir::GeneratorOptions small() {
    weir::GeneratorOptions options = ample();
    options.name = "llm";
    options.cache_blocks = 20;
    options.max_step_tokens = 100;
    options.max_running = 2;
    options.growth_margin = -1;
    options.order = weir::PromptOrder::arrival;
    return options;
}

nanoseconds ten_ms(const weir_step_info& /*step*/) {
    return 10ms;
}

}  // namespace

TEST(wait_is_split_by_what_held_up_the_queue) {
    Rig rig(small());
    rig.cost = ten_ms;
    // It reads for two steps, and generates for three more.
    rig.submit(tokens(200, 1), {4});
    // It waits two steps for budget, and three for memory. Then it runs for two steps.
    rig.submit(tokens(130, 2), {1});
    rig.advance(1ms);
    rig.finish();
    rig.submit(tokens(10, 3), {3});
    rig.submit(tokens(10, 4), {3});
    // It waits three steps for one of those to end.
    rig.submit(tokens(10, 5), {1});
    rig.finish();
    const weir_generator_stats it = rig.stats();
    CHECK(it.wait_for_step_ns.sum == 2e6 && it.wait_for_budget_ns.sum == 20e6);
    CHECK(it.wait_for_memory_ns.sum == 30e6 && it.wait_for_running_ns.sum == 30e6);
    CHECK(it.wait_ns.sum == 82e6 && it.wait_ns.count == 5 && it.wait_for_step_ns.count == 5);
    CHECK(it.first_token_ns.sum == (21 + 71 + 10 + 10 + 40) * 1e6);
    CHECK(it.token_gap_ns.count == 7 && it.token_gap_ns.sum == 70e6);
    CHECK(it.steps == 11 && it.step_ns.sum == 110e6 && it.step_tokens.sum == 360 + 7);
    CHECK(it.prompt_tokens == 360 && it.generated_tokens == 12);
}

TEST(metrics_dump_and_trace_show_the_load_and_no_tenant) {
    auto trace = weir::Trace::start();
    Rig rig(small());
    rig.cost = ten_ms;
    rig.submit(tokens(90, 1), {50, secret});
    rig.submit(tokens(300, 2), {1, secret});
    rig.step();
    rig.step();
    auto step = rig.begin();
    rig.advance(4s);
    const std::string metrics = weir::export_metrics(), dump = weir::export_state();
    rig.end(std::move(*step));
    const std::string timeline = trace->export_json();
    for (const char* line : {R"(weir_generator_sequences{generator="llm",state="waiting"} 1)",
                             R"(weir_generator_tokens_total{generator="llm",kind="prompt"} 90)",
                             R"(weir_generator_cache_blocks{generator="llm",state="used"} 6)",
                             R"(weir_generator_first_token_seconds_sum{generator="llm"} 0.01)"}) {
        CHECK_CONTAINS(metrics.c_str(), line);
    }
    CHECK_CONTAINS(dump.c_str(), "generator llm: 1 waiting, 1 running");
    CHECK_CONTAINS(dump.c_str(), "the engine has been running a step for ");
    CHECK_CONTAINS(
        dump.c_str(),
        "for cache memory (the head of the queue; 300 tokens, level 1); held by sequence 1");
    for (const char* event : {R"("name":"step","args":{"tokens":90})", "queue waits for memory",
                              R"("name":"first token","args":{"longest_ns":10000000})",
                              R"("name":"used cache","args":{"blocks":6})"}) {
        CHECK_CONTAINS(timeline.c_str(), event);
    }
    CHECK((metrics + dump + timeline).find(std::to_string(secret)) == std::string::npos);
}

TEST(watchdog_reports_a_step_that_is_not_released) {
    weir::GeneratorOptions options = small();
    options.host_clock = false;
    Rig rig(options);
    rig.submit(tokens(5, 1), {1});
    const auto step = rig.begin();
    std::atomic<bool> told{false};
    const weir::Watchdog watchdog({weir::StateFormat::text, 5ms}, [&](const weir_stall& stall) {
        CHECK_CONTAINS(stall.message, "generator llm: the engine has been running a step for ");
        told = stall.kind == WEIR_STALL_BATCH;
    });
    WAIT_UNTIL(told.load());
}

TEST(recording_shows_which_prefixes_were_equal_but_no_token) {
    for (const std::uint32_t block_size : {16, 1}) {
        weir::GeneratorOptions options = ample();
        options.block_size = block_size;
        Rig rig(options);
        rig.cost = ten_ms;
        rig.submit(tokens(1, 9), {1});
        rig.advance(1s);
        auto earlier = rig.begin();
        rig.advance(1s);
        CHECK_OK(rig.generator.start_recording());
        CHECK_STATUS(rig.generator.start_recording(), WEIR_ALREADY_EXISTS);
        rig.end(std::move(*earlier));
        const Client& first = rig.ask(tokens(31, 1), {2, secret, 0, 5s});
        rig.ask(first.prompt + Prompt{first.answer[0]} + tokens(16, 2), {1, secret});
        CHECK_OK(rig.generator.cancel(rig.submit(tokens(16, 1), {1, 5}).ticket));
        const std::string text = rig.generator.stop_recording();
        CHECK_CONTAINS(text.c_str(),
                       R"({"format":"weir-generator-recording","version":1,"prefix_tokens":16,)");
        CHECK_CONTAINS(text.c_str(), R"("order":"short_first","reserve_whole_length":false,)");
        CHECK_STR_EQ(text.c_str() + text.find(R"("lost_events")"), R"("lost_events":0}
{"event":"arrival","time_ns":10000000,"id":0,"prompt_tokens":31,"max_new_tokens":2,"tenant":0,"level":1,"timeout_ns":5000000000,"prefix_ids":[0]}
{"event":"step","time_ns":10000000,"duration_ns":10000000,"sequences":1,"prompt_tokens":31,"generation_tokens":0,"read_tokens":0}
{"event":"first_token","time_ns":20000000,"id":0}
{"event":"step","time_ns":20000000,"duration_ns":10000000,"sequences":1,"prompt_tokens":0,"generation_tokens":1,"read_tokens":31}
{"event":"ending","time_ns":30000000,"id":0,"reason":"length","new_tokens":2,"cached_tokens":0,"prefix_ids":[1]}
{"event":"arrival","time_ns":30000000,"id":1,"prompt_tokens":48,"max_new_tokens":1,"tenant":0,"level":1,"timeout_ns":0,"prefix_ids":[0,1,2]}
{"event":"step","time_ns":30000000,"duration_ns":10000000,"sequences":1,"prompt_tokens":16,"generation_tokens":0,"read_tokens":32}
{"event":"first_token","time_ns":40000000,"id":1}
{"event":"ending","time_ns":40000000,"id":1,"reason":"length","new_tokens":1,"cached_tokens":32}
{"event":"arrival","time_ns":40000000,"id":2,"prompt_tokens":16,"max_new_tokens":1,"tenant":1,"level":1,"timeout_ns":0,"prefix_ids":[3]}
{"event":"ending","time_ns":40000000,"id":2,"reason":"cancelled","new_tokens":0,"cached_tokens":0}
)");
    }
}

TEST(full_recording_counts_what_it_lost_and_has_no_holes) {
    Rig rig(ample());
    CHECK_OK(rig.generator.start_recording(400));
    rig.ask(tokens(10, 1), {1});
    rig.ask(tokens(1000, 2), {1});
    const std::string text = rig.generator.stop_recording();
    CHECK_CONTAINS(text.c_str(), R"("lost_events":4})");
    CHECK_EQ(std::count(text.begin(), text.end(), '\n'), 5);
    weir_text* none = nullptr;
    CHECK_STATUS(weir_generator_stop_recording(rig.generator.handle(), &none), WEIR_INVALID_STATE);
}
