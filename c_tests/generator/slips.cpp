// What a host easily gets wrong must not hang, lose a request, or give a wrong answer.
#include <algorithm>
#include <atomic>
#include <stdexcept>

#include "rig.hpp"

using namespace test;

namespace {

/// With so few slots a start takes that of a cached prefix, which needs operations.
weir::GeneratorOptions few_slots() {
    weir::GeneratorOptions options = ample(3);
    options.block_size = 1;
    return options;
}

void fill_every_slot(Rig& rig) {
    for (weir::Token first = 1; first <= 3; ++first) {
        rig.ask(tokens(40, first), {2});
    }
}

}  // namespace

TEST(generator_without_a_drop_callback_is_refused) {
    auto options = WEIR_INIT(weir_generator_options);
    options.cache_blocks = 1;
    weir_generator* generator = nullptr;
    CHECK_STATUS(weir_generator_create(&options, &generator), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("on_drop");
}

BOTH_KINDS(sequence_that_stays_paused_expires_and_lets_a_drain_end) {
    Rig rig(options);
    const Client& gone = rig.submit(tokens(5, 1), {9});
    const Client& slow = rig.submit(tokens(5, 2), {9});
    rig.step();
    const Client& unseen = rig.submit(tokens(5, 3), {9});
    for (const Client* client : {&gone, &slow, &unseen}) {
        CHECK_OK(rig.generator.pause(client->ticket));
    }
    CHECK_STATUS(rig.generator.close(weir::CloseMode::drain, weir::no_wait), WEIR_TIMEOUT);
    rig.advance(59s);
    // Only a resume starts the time anew.
    CHECK_OK(rig.generator.pause(gone.ticket));
    CHECK_OK(rig.generator.resume(slow.ticket));
    CHECK_OK(rig.generator.pause(slow.ticket));
    CHECK(!rig.step() && !unseen.reason);
    rig.advance(1s);
    rig.run();
    CHECK(gone.reason == Status::expired && unseen.reason == Status::expired && !slow.reason);
    CHECK_OK(rig.generator.resume(slow.ticket));
    rig.advance(1h);
    rig.finish();
    CHECK(slow.reason == Status::max_length);
    CHECK_OK(rig.generator.close(weir::CloseMode::drain, weir::no_wait));
}

TEST(pause_inside_a_step_expires_after_that_step) {
    weir::GeneratorOptions options = ample();
    options.pause_timeout = 10s;
    for (const nanoseconds step_time : {2s, 20s}) {
        Rig rig(options);
        const Client& client = rig.submit(tokens(5, 1), {9, 0, 0, 1s});
        auto step = rig.begin();
        CHECK_OK(rig.generator.pause(client.ticket));
        rig.advance(step_time);
        rig.end(std::move(*step));
        rig.run();
        CHECK_EQ(client.reason.has_value(), step_time > 10s);
        rig.advance(8s);
        rig.finish();
        CHECK(client.reason == Status::expired && client.answer.size() == 1);
    }
}

TEST(pause_expires_on_the_real_clock) {
    weir::GeneratorOptions options = ample();
    options.host_clock = false;
    options.pause_timeout = 1ms;
    std::atomic<Status> reason{Status::ok};
    weir::Generator<int> generator(options, [&](auto /*request*/, Status why) { reason = why; });
    CHECK_OK(generator.pause(*generator.submit(std::make_unique<int>(), tokens(5, 1))));
    CHECK_OK(generator.close());
    CHECK(reason == Status::expired);
}

TEST(ending_that_the_engine_did_not_take_goes_to_the_drop_callback) {
    Rig rig(ample());
    const Client& client = rig.submit(tokens(5, 1), {1});
    rig.step();
    CHECK(rig.generator.next()->work().empty());
    CHECK(client.reason == Status::max_length && client.was_dropped);
}

TEST(step_that_has_no_work_has_no_operations) {
    Rig rig(few_slots());
    const Client& client = rig.submit(tokens(5, 1), {9});
    rig.step();
    rig.generator.clear_cache();
    CHECK_OK(rig.generator.cancel(client.ticket));
    CHECK(rig.step() && rig.last.ending_count == 1 && rig.last.operation_count == 0);
    rig.ask(tokens(5, 2), {9});
    rig.finish();
}

TEST(exception_before_a_steps_operations_spoils_no_later_answer) {
    Rig rig(few_slots());
    fill_every_slot(rig);
    const Client& bystander = rig.submit(tokens(40, 3) + tokens(2, 7), {9});
    rig.step();
    CHECK_OK(rig.generator.pause(bystander.ticket));
    const Prompt prompt = tokens(30, 3) + tokens(5, 8);
    Client& victim = rig.submit(prompt, {9});
    try {
        const auto step = rig.generator.next();
        const auto operations = step->operations();
        CHECK(std::any_of(operations.begin(), operations.end(), [](weir::SlotOperation it) {
            return it.action == weir::SlotAction::share;
        }));
        throw std::runtime_error("a reply could not be sent");
    } catch (const std::runtime_error&) {
        victim.items.push_back(5);
    }
    CHECK_OK(rig.generator.resume(bystander.ticket));
    const Client& again = rig.submit(prompt, {9});
    rig.submit(tokens(40, 1), {9});
    rig.finish();
    CHECK(victim.reason == Status::host_error && again.reason == Status::max_length);
    CHECK(bystander.reason == Status::max_length);
}

TEST(item_without_its_token_costs_the_others_no_cache) {
    Rig rig(few_slots());
    fill_every_slot(rig);
    rig.submit(tokens(5, 4), {9});
    rig.submit(tokens(5, 5), {9});
    auto step = rig.generator.next();
    CHECK(step->work().size() == 2 && !step->operations().empty());
    step->append(step->work()[0], 1);
    CHECK_STATUS(step->release(), WEIR_INVALID_STATE);
    const weir_generator_stats stats = rig.stats();
    CHECK(stats.failed == 1 && stats.running == 1 && stats.cached_blocks > 0);
}
