// Waits of both forms, callbacks and closing, on the real clock and from several threads.
#include <atomic>
#include <future>
#include <thread>

#include "rig.hpp"

using namespace test;

namespace {

void ignore(std::unique_ptr<int> /*request*/, Status /*reason*/) {}

struct Generator : weir::Generator<int> {
    explicit Generator(const weir::GeneratorOptions& options, OnDrop on_drop = ignore,
                       std::function<void()> on_ready = {})
        : weir::Generator<int>(options, std::move(on_drop), std::move(on_ready)) {}
};

weir::GeneratorOptions real_clock(std::uint32_t max_waiting = 0) {
    weir::GeneratorOptions options = ample();
    options.host_clock = false;
    options.max_waiting = max_waiting;
    return options;
}

weir::Result<weir::Ticket> submit(Generator& generator, int id, weir::SequenceOptions options = {3},
                                  weir::Timeout timeout = weir::no_wait) {
    return generator.submit(std::make_unique<int>(id), tokens(5, id), options, timeout);
}

/// Returns the requests that have work.
std::vector<int> run(weir::Step<int> step) {
    std::vector<int> ids;
    for (const auto& work : step.work()) {
        ids.push_back(work.request());
        if (work.sample_count > 0) step.append(work, 1);
    }
    CHECK_OK(step.release());
    return ids;
}

}  // namespace

TEST(blocked_submits_of_both_forms_get_room_in_order_of_arrival) {
    weir::GeneratorOptions options = real_clock(1);
    options.max_running = 1;
    Generator generator(options);
    CHECK(submit(generator, 0, {1}));
    std::vector<std::thread> threads;
    for (int id = 1; id <= 6; ++id) {
        if (id % 2 == 0) {
            threads.emplace_back([&, id] { CHECK(submit(generator, id, {1}, weir::forever)); });
        } else {
            CHECK(generator.submit_async(std::make_unique<int>(id), tokens(5, id), {1},
                                         weir::forever,
                                         [](auto ticket, auto back) { CHECK(ticket && !back); }));
        }
        WAIT_UNTIL(generator.stats().blocked_submits == static_cast<std::uint64_t>(id));
    }
    for (int id = 0; id <= 6; ++id) {
        CHECK(id == 6 || submit(generator, 99).status() == Status::full);
        CHECK_EQ(run(*generator.next()), std::vector<int>{id});
    }
    for (std::thread& thread : threads) {
        thread.join();
    }
}

TEST(refused_submit_leaves_the_request_with_the_caller) {
    Generator generator(real_clock(1));
    CHECK(submit(generator, 0));
    auto request = std::make_unique<int>(1);
    CHECK_STATUS(generator.submit(std::move(request), tokens(5, 1), {}, 1ms).status(), WEIR_FULL);
    CHECK_ERROR_HAS("limit of 1 waiting");
    CHECK(request != nullptr);  // NOLINT(bugprone-use-after-move): a refusal does not move
    // A sequence waits for room no longer than for its first token.
    CHECK_STATUS(submit(generator, 2, {1, 0, 0, 1ms}, weir::forever).status(), WEIR_FULL);
    for (const Status expected : {Status::full, Status::cancelled}) {
        std::atomic<bool> is_back{false};
        const auto done = [&](const weir::Result<weir::Ticket>& ticket, std::unique_ptr<int> back) {
            CHECK(ticket.status() == expected && *back == 3);
            is_back = true;
        };
        const weir::Timeout timeout = expected == Status::full ? 1ms : weir::forever;
        const auto ticket =
            generator.submit_async(std::make_unique<int>(3), tokens(5, 1), {}, timeout, done);
        if (expected == Status::cancelled) CHECK_OK(generator.cancel(*ticket));
        WAIT_UNTIL(is_back.load());
    }
    CHECK(generator.stats().refused == 4 && generator.stats().accepted == 1);
}

TEST(slow_drop_callback_delays_no_call_and_no_deadline) {
    std::promise<void> gate;
    const auto opened = gate.get_future().share();
    std::atomic<int> entered{0};
    Generator generator(real_clock(3), [&](auto /*request*/, Status /*reason*/) {
        ++entered;
        opened.wait();
    });
    CHECK(submit(generator, 0, {1, 0, 0, 1ms}));
    WAIT_UNTIL(entered == 1);
    // The first callback is now stuck, and these would all hang if they ran or awaited another.
    CHECK(submit(generator, 1, {1, 0, 0, 1ms}));
    WAIT_UNTIL(generator.stats().expired == 2);
    std::atomic<Status> outcome{Status::ok};
    CHECK(generator.next_async(1ms, [&](auto step) { outcome = step.status(); }));
    WAIT_UNTIL(outcome == Status::timeout);
    CHECK(submit(generator, 2) && submit(generator, 3) && submit(generator, 4));
    CHECK(submit(generator, 5, {1, 7}) && generator.stats().displaced == 1);
    CHECK_STATUS(generator.close(weir::CloseMode::abort, 1ms), WEIR_TIMEOUT);
    gate.set_value();
    CHECK_OK(generator.close());
    CHECK_EQ(entered.load(), 6);
}

TEST(drain_finishes_what_was_accepted_and_then_closes_the_engine) {
    Generator generator(real_clock());
    int lengths = 0;
    std::thread engine([&] {
        while (auto step = generator.next()) {
            while (const auto ending = step->take_ending()) {
                lengths += ending->reason == Status::max_length && ending->new_tokens == 3 ? 1 : 0;
            }
            run(std::move(*step));
        }
    });
    for (int id = 0; id < 500; ++id) {
        CHECK(submit(generator, id));
    }
    CHECK_OK(generator.close());
    CHECK_EQ(lengths, 500);
    CHECK_STATUS(submit(generator, 0).status(), WEIR_CLOSED);
    engine.join();
}

TEST(abort_ends_those_that_the_engine_has_seen_in_a_step_and_drops_the_rest) {
    Rig rig(ample());
    const Client& idle = rig.submit(tokens(5, 1), {9});
    rig.step();
    CHECK_OK(rig.generator.pause(idle.ticket));
    const Client& busy = rig.submit(tokens(5, 2), {9});
    const Client& done = rig.submit(tokens(5, 3), {1});
    auto step = rig.begin();
    const Client& unseen = rig.submit(tokens(5, 4), {9});
    std::optional<Status> closed;
    CHECK(rig.generator.close_async(weir::CloseMode::abort, weir::forever,
                                    [&](Status status) { closed = status; }));
    CHECK(unseen.reason == Status::closed && !idle.reason);
    rig.end(std::move(*step));
    CHECK(!closed);
    rig.finish();
    CHECK(idle.reason == Status::closed && busy.reason == Status::closed);
    CHECK(done.reason == Status::max_length && closed == Status::ok);
    CHECK_STATUS(rig.generator.next().status(), WEIR_CLOSED);
}

TEST(destroy_hands_every_ending_to_the_drop_callback_and_steps_stay_valid) {
    std::vector<int> dropped;
    std::optional<Generator> generator(
        std::in_place, real_clock(),
        [&](auto request, Status /*reason*/) { dropped.push_back(*request); });
    CHECK(submit(*generator, 1, {1}));
    auto first = generator->next();
    CHECK(submit(*generator, 2));
    auto second = generator->next();
    run(std::move(*first));
    CHECK(submit(*generator, 3));
    generator.reset();
    CHECK_EQ(dropped, (std::vector<int>{3, 1}));
    CHECK_EQ(run(std::move(*second)), std::vector<int>{2});
    CHECK_EQ(dropped, (std::vector<int>{3, 1, 2}));
}

TEST(event_loop_is_told_once_until_it_has_found_nothing) {
    int told = 0;
    Generator generator(real_clock(), ignore, [&] { ++told; });
    const weir::Ticket ticket = *submit(generator, 1, {100});
    CHECK(submit(generator, 2, {1}) && told == 1);
    run(*generator.next());
    CHECK_OK(generator.pause(ticket));
    run(*generator.next());
    CHECK(!generator.next(weir::no_wait) && told == 1);
    CHECK_OK(generator.resume(ticket));
    CHECK_EQ(told, 2);
    CHECK_OK(generator.cancel(ticket));
    run(*generator.next());
    CHECK(!generator.next(weir::no_wait) && generator.close() == Status::ok && told == 3);
}

TEST(next_in_its_callback_form_gets_a_step_or_is_cancelled) {
    Generator generator(real_clock());
    std::vector<Status> outcomes;
    const auto done = [&](weir::Result<weir::Step<int>> step) {
        outcomes.push_back(step.status());
        if (step) CHECK_EQ(run(std::move(*step)), std::vector<int>{4});
    };
    const weir::Ticket first = *generator.next_async(weir::forever, done);
    CHECK(generator.next_async(weir::forever, done));
    CHECK_OK(generator.cancel(first));
    CHECK_STATUS(generator.cancel(first), WEIR_NOT_FOUND);
    CHECK(submit(generator, 4));
    CHECK_EQ(outcomes, (std::vector<Status>{Status::cancelled, Status::ok}));
}

TEST(hosts_clock_starts_no_thread_and_times_the_callback_forms) {
    const int threads = test_thread_count();
    Rig rig(ample());
    const Client& client = rig.submit(tokens(5, 1), {1, 0, 0, 10s});
    CHECK_OK(rig.generator.pause(client.ticket));
    std::optional<Status> outcome;
    CHECK(rig.generator.next_async(20s, [&](auto step) { outcome = step.status(); }));
    rig.advance(9s);
    CHECK(!client.reason);
    rig.advance(1s);
    CHECK(client.reason == Status::expired && !outcome);
    rig.advance(10s);
    CHECK(outcome == Status::timeout && test_thread_count() == threads);
    CHECK_STATUS(weir_generator_set_time(rig.generator.handle(), 5), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_generator_set_time(Generator(real_clock()).handle(), 5), WEIR_INVALID_STATE);
}

TEST(exception_in_the_engine_fails_its_step) {
    Rig rig(ample());
    const Client& client = rig.submit(tokens(5000, 1), {1});
    try {
        const auto step = rig.generator.next();
        throw std::runtime_error("the device is gone");
    } catch (const std::runtime_error&) {
        CHECK(rig.stats().failed == 1 && rig.stats().cached_blocks == 0 && !client.reason);
    }
}
