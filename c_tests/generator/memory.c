// The generator's own memory, and its limits at the sizes of real use.
#include <stdlib.h>

#include "harness.h"

static size_t dropped;

static void count_drop(void* context, void* data, weir_status reason) {
    (void)context, (void)data, (void)reason;
    dropped++;
}

static weir_generator* create(uint32_t blocks, uint32_t slots) {
    weir_generator_options options = WEIR_INIT(weir_generator_options);
    options.cache_blocks = blocks;
    options.slot_count = slots;
    options.growth_margin = -1;
    options.host_clock = 1;
    options.on_drop = count_drop;
    weir_generator* generator = NULL;
    CHECK_OK(weir_generator_create(&options, &generator));
    return generator;
}

// Prompts of one `kind` are equal, as far as they go.
static weir_status submit(weir_generator* generator, int kind, size_t length, uint64_t tenant) {
    static weir_token prompt[1000000];
    for (size_t i = 0; i < length; i++) {
        prompt[i] = kind;
    }
    weir_sequence sequence = WEIR_INIT(weir_sequence);
    sequence.tokens = prompt;
    sequence.token_count = length;
    sequence.max_new_tokens = length == 1 ? 1 : 60;
    sequence.tenant = tenant;
    sequence.first_token_timeout_ns = WEIR_SECONDS(1000 + kind % 100);
    return weir_generator_submit(generator, &sequence, WEIR_NO_WAIT, NULL);
}

static bool run_step(weir_generator* generator) {
    weir_step* step = NULL;
    if (weir_generator_next(generator, WEIR_NO_WAIT, &step) != WEIR_OK) {
        return false;
    }
    weir_step_info info = WEIR_INIT(weir_step_info);
    CHECK_OK(weir_step_get_info(step, &info));
    for (size_t i = 0; i < info.work_count; i++) {
        weir_work work = WEIR_INIT(weir_work);
        CHECK_OK(weir_step_get_work(step, i, &work));
        if (work.sample_count > 0) {
            CHECK_OK(weir_step_append(step, i, work.tokens, 1));
            CHECK_OK(weir_step_offer_drafts(step, i, work.tokens, 1));
        }
    }
    CHECK_OK(weir_step_release(step));
    return true;
}

static weir_generator_stats run_all(weir_generator* generator) {
    while (run_step(generator)) {
    }
    weir_generator_stats stats = WEIR_INIT(weir_generator_stats);
    CHECK_OK(weir_generator_get_stats(generator, &stats));
    return stats;
}

static void submit_a_mix(weir_generator* generator) {
    for (int i = 0; i < 300; i++) {
        CHECK_OK(submit(generator, i % 7, 2 + (size_t)i * 37 % 200, (uint64_t)i % 3));
    }
}

COUNTING_TEST(warm_steps_allocate_nothing_whatever_they_admit_evict_or_preempt) {
    for (uint32_t slots = 0; slots <= 16; slots += 16) {
        weir_generator* generator = create(slots ? 800 : 50, slots);
        submit_a_mix(generator);
        const weir_generator_stats warm = run_all(generator);
        CHECK_OK(weir_generator_start_recording(generator, 0));
        submit_a_mix(generator);
        const int64_t calls = test_heap_calls();
        const weir_generator_stats stats = run_all(generator);
        CHECK_EQ(test_heap_calls(), calls);
        CHECK(stats.preemptions > warm.preemptions && stats.reused_tokens > warm.reused_tokens);
        weir_generator_destroy(generator);
    }
}

COUNTING_TEST(without_memory_a_submit_is_refused_and_the_accepted_still_finish) {
    weir_generator* generator = create(50, 0);
    submit_a_mix(generator);
    test_heap_refuse_above(0);
    CHECK_STATUS(submit(generator, 1, 10, 99), WEIR_OUT_OF_MEMORY);
    CHECK_STATUS(submit(generator, 1, 1000, 99), WEIR_TOO_LARGE);
    CHECK_STATUS(weir_generator_set_tenant_weight(generator, 1, 2), WEIR_OUT_OF_MEMORY);
    CHECK_STATUS(weir_generator_start_recording(generator, 0), WEIR_OUT_OF_MEMORY);
    CHECK_EQ(run_all(generator).reached_max_length, 300);
    CHECK_OK(weir_generator_close(generator, WEIR_DRAIN, WEIR_FOREVER));
    test_heap_refuse_above(SIZE_MAX);
    weir_generator_destroy(generator);
}

COUNTING_TEST(idle_tenants_leave_no_memory) {
    weir_generator* generator = create(50, 0);
    int64_t warm = 0;
    for (uint64_t tenant = 0; tenant < 20000; tenant++) {
        warm = tenant == 1000 ? test_heap_live_bytes() : warm;
        CHECK_OK(submit(generator, 1, 1, tenant));
        CHECK_EQ(run_all(generator).tenants, 0);
    }
    CHECK(test_heap_live_bytes() <= warm);
    weir_generator_destroy(generator);
}

UNSANITIZED_TEST(prompts_of_a_million_tokens_run_in_ten_million_blocks) {
    weir_generator* generator = create(10000000, 0);
    CHECK_OK(submit(generator, 1, 1000000, 0));
    CHECK_OK(submit(generator, 1, 1000000, 0));
    const weir_generator_stats stats = run_all(generator);
    CHECK(stats.reached_max_length == 2 && stats.reused_tokens == 1000000 - 16);
    weir_generator_destroy(generator);
}

UNSANITIZED_TEST(million_sequences_of_many_tenants_wait_and_end) {
    weir_generator* generator = create(1000, 0);
    test_cap_memory((size_t)640 << 20);
    for (int i = 0; i < 1000000; i++) {
        CHECK_OK(submit(generator, i, 1, (uint64_t)i % 1000));
    }
    for (int i = 0; i < 400; i++) {
        CHECK(run_step(generator));
    }
    CHECK_STATUS(weir_generator_close(generator, WEIR_ABORT, WEIR_NO_WAIT), WEIR_TIMEOUT);
    const uint64_t answered = run_all(generator).reached_max_length;
    CHECK(answered > 100000 && answered + dropped == 1000000);
    weir_generator_destroy(generator);
}
