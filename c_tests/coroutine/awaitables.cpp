// Each wait as an awaitable. This program must reach the callback forms only through weir::co,
// since its last test goes by what it links.
#include <array>
#include <condition_variable>
#include <cstdio>
#include <deque>
#include <functional>
#include <mutex>
#include <set>
#include <thread>
#include <weir/coroutine.hpp>

#include "harness.h"

using namespace std::chrono_literals;
using weir::Status;
namespace co = weir::co;

namespace {

/// An event loop, which runs on the thread that calls `run`.
class Loop {
public:
    auto poster() {
        return [this](std::function<void()> work) {
            const std::lock_guard lock(mutex_);
            queue_.push_back(std::move(work));
            filled_.notify_one();
        };
    }

    void run_until(const bool& is_done) {
        while (!is_done) {
            std::unique_lock lock(mutex_);
            filled_.wait(lock, [&] { return !queue_.empty(); });
            const auto work = std::move(queue_.front());
            queue_.pop_front();
            lock.unlock();
            work();
        }
    }

private:
    std::mutex mutex_;
    std::condition_variable filled_;
    std::deque<std::function<void()>> queue_;
};

Loop loop;

/// A coroutine that starts at once, and that nobody awaits.
struct Task {
    struct promise_type {
        Task get_return_object() { return {}; }
        std::suspend_never initial_suspend() { return {}; }
        std::suspend_never final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() { test_fail(TEST_HERE, "%s", weir::last_error()); }
    };
};

template <class Wait>
Task await_into(Wait wait, std::stop_token stop, std::optional<typename Wait::Value>* result,
                bool* is_done) {
    const auto thread = std::this_thread::get_id();
    auto awaitable = std::move(wait).on(loop.poster(), stop);
    result->emplace(co_await awaitable);
    CHECK(std::this_thread::get_id() == thread);
    *is_done = true;
}

/// Awaits a wait on the loop. `meanwhile` runs on another thread, once the wait has begun.
template <class Wait>
auto awaited(
    Wait wait, const std::function<void()>& meanwhile = [] {}, const std::stop_token& stop = {}) {
    std::optional<typename Wait::Value> result;
    bool is_done = false;
    await_into(std::move(wait), stop, &result, &is_done);
    CHECK(!is_done);
    const std::jthread other(meanwhile);
    loop.run_until(is_done);
    return *std::move(result);  // NOLINT(bugprone-unchecked-optional-access): it is done.
}

template <class Wait>
auto stopped(Wait wait) {
    std::stop_source source;
    return awaited(
        std::move(wait), [&] { source.request_stop(); }, source.get_token());
}

std::unique_ptr<int> item(int value) {
    return std::make_unique<int>(value);
}

Task misuse(weir::Model<int>* model, bool* has_thrown) {
    weir::PayloadOptions options;
    options.level = 9;
    auto payload = item(1);
    auto awaitable = co::enqueue(*model, payload, options).on(loop.poster());
    try {
        static_cast<void>(co_await awaitable);
    } catch (const weir::Error&) {
        *has_thrown = payload != nullptr;
    }
}

void note_callback_form(void* names, const char* name) {
    if (std::string_view(name).ends_with("_async")) {
        static_cast<std::set<std::string>*>(names)->insert(name);
    }
}

}  // namespace

TEST(scheduler_waits) {
    weir::Scheduler scheduler;
    weir::Model<int> model(scheduler);
    weir::Instance<int> instance(model);
    model.set_queue_limit(0, 1);
    CHECK_EQ(stopped(co::dequeue(instance)).status(), Status::cancelled);
    CHECK_EQ(awaited(co::dequeue(instance, 1ms)).status(), Status::timeout);
    auto batch = awaited(co::dequeue(instance), [&] { CHECK(model.enqueue(item(1))); });
    CHECK_EQ((*batch)[0], 1);

    auto payload = item(2);
    const auto accepted = awaited(co::enqueue(model, payload));
    CHECK(accepted && !payload);
    payload = item(4);
    CHECK(stopped(co::enqueue(model, payload)).status() == Status::cancelled && *payload == 4);
    CHECK(awaited(co::enqueue(model, payload), [&] { CHECK_OK(model.cancel(*accepted)); }));

    weir::Selector<int> selector(scheduler);
    const weir::Instance<int> member(model, selector);
    CHECK_EQ((*awaited(co::dequeue(selector)))[0], 4);
    CHECK_EQ(stopped(co::close(instance)), Status::cancelled);
    CHECK_EQ(awaited(co::close(model, weir::CloseMode::drain, 1ms)), Status::timeout);
    CHECK_OK(awaited(co::close(scheduler), [&] { batch->release(); }));
    payload = item(5);
    CHECK(awaited(co::enqueue(model, payload)).status() == Status::closed && *payload == 5);
}

TEST(wait_that_was_stopped_before_does_not_begin) {
    weir::Scheduler scheduler;
    weir::Model<int> model(scheduler);
    const std::stop_source source;
    source.request_stop();
    auto payload = item(1);
    const auto ticket = awaited(
        co::enqueue(model, payload), [] {}, source.get_token());
    CHECK(ticket.status() == Status::cancelled && *payload == 1 && model.stats().accepted == 0);
}

TEST(close_that_was_stopped_before_still_closes) {
    weir::Scheduler scheduler;
    weir::Model<int> model(scheduler);
    const weir::Instance<int> instance(model);
    CHECK(model.enqueue(item(1)));
    const std::stop_source source;
    source.request_stop();
    const Status status = awaited(
        co::close(model), [] {}, source.get_token());
    CHECK_EQ(status, Status::cancelled);
    CHECK_EQ(model.enqueue(item(2)).status(), Status::closed);
}

TEST(misuse_throws_in_the_coroutine) {
    weir::Scheduler scheduler;
    weir::Model<int> model(scheduler);
    bool has_thrown = false;
    misuse(&model, &has_thrown);
    CHECK(has_thrown);
}

TEST(stop_that_races_an_item_loses_none) {
    weir::Queue<int> queue(1);
    for (int round = 0; round < 500; round++) {
        const std::stop_source source;
        std::jthread stopper;
        const auto race = [&] {
            stopper = std::jthread([&] { source.request_stop(); });
            CHECK_OK(queue.push(item(round)));
        };
        const auto popped = awaited(co::pop(queue), race, source.get_token());
        CHECK_EQ(popped ? **popped : **queue.pop(weir::no_wait), round);
    }
}

TEST(generator_waits) {
    weir::GeneratorOptions options;
    options.cache_blocks = 64;
    options.max_waiting = 1;
    weir::Generator<int> generator(options, [](auto /*request*/, weir::Status /*reason*/) {});
    std::vector<weir::Token> prompt{1, 2, 3};
    CHECK_EQ(stopped(co::next(generator)).status(), Status::cancelled);
    auto request = item(1);
    auto wait = co::submit(generator, request, prompt);
    prompt[0] = 9;
    const auto accepted = awaited(std::move(wait));
    CHECK(accepted && !request);
    request = item(2);
    CHECK(!stopped(co::submit(generator, request, prompt)) && *request == 2);
    auto step = awaited(co::next(generator));
    CHECK(step->work()[0].ticket == *accepted && step->work()[0].tokens[0] == 1);
    step->finish(step->work()[0]);
    CHECK_OK(step->release());
    CHECK_OK(awaited(co::close(generator), [&] { CHECK(generator.next()); }));
}

TEST(allocator_waits) {
    weir::AllocatorOptions options;
    options.limit = 64;
    const weir::Allocator allocator(options);
    auto held = allocator.allocate(64);
    CHECK_EQ(stopped(co::request(allocator, {64}, weir::forever)).status(), Status::cancelled);
    CHECK(awaited(co::request(allocator, {64}, weir::forever),
                  [&] { const auto freed = std::move(held); }));
}

TEST(barrier_waits) {
    weir::Barrier barrier(2);
    CHECK_EQ(stopped(co::arrive_and_wait(barrier, 0, 1, weir::forever)).status, Status::cancelled);
    CHECK(awaited(co::wait(barrier, 0, 1, weir::forever), [&] { CHECK(barrier.arrive(1)); }));

    weir::Monitor monitor(weir::MonitorOptions{"", weir::Members::first(1), weir::RoundKind::send});
    CHECK_EQ(stopped(co::wait_ready(monitor, weir::forever)).status, Status::cancelled);
    const auto update = [&] {
        CHECK(monitor.wait_ready(weir::forever) && monitor.signal() == Status::ok);
    };
    CHECK(awaited(
        co::arrive_and_wait(monitor, weir::RoundKind::send, 0, weir::this_round, weir::forever),
        update));
}

TEST(coordinator_waits) {
    weir::Coordinator<int> coordinator(weir::Members::first(1));
    coordinator.add_phase("add", {false}, [](weir::MemberId, int& number) { number++; });
    CHECK(awaited(co::wait_members(coordinator, 2, weir::forever),
                  [&] { CHECK(coordinator.join(1)); }));
    int number = 1;
    CHECK(awaited(co::dispatch(coordinator, "add", 0, number, weir::forever)) && number == 2);
    coordinator.add_phase("meet");
    CHECK_EQ(stopped(co::wait(coordinator, weir::Until::open, "meet", weir::forever)).status,
             Status::cancelled);
    CHECK_EQ(awaited(co::arrive(coordinator, "meet", 0, 1ms)).status, Status::timeout);
    const auto publish = [&] { CHECK(coordinator.publish("x", std::make_shared<int>(7))); };
    CHECK_EQ(awaited(co::wait_variable(coordinator, "x", 0, weir::forever), publish)->as<int>(), 7);
}

TEST(queue_waits) {
    weir::Queue<int> queue(1);
    auto first = item(1), second = item(2);
    CHECK(awaited(co::push(queue, first)) == Status::ok && !first);
    CHECK(stopped(co::push(queue, second)) == Status::cancelled && *second == 2);
    CHECK_EQ(**awaited(co::pop(queue)), 1);
    CHECK_EQ(awaited(co::pop(queue), [&] { queue.close(); }).status(), Status::closed);
}

TEST(carrier_waits) {
    weir::Graph graph;
    graph.source(weir::Node(0).serves()).sink(1, [](weir::Firing&) {}).edge(0, 1, 1);
    weir::Registry registry;
    registry.add_handler("own", [](weir::Interceptor&, weir::Message&) {});
    weir::Carrier carrier(graph.add(weir::Node(2).type("own")), {1, &registry});
    CHECK_OK(carrier.start());
    CHECK(awaited(co::submit(carrier, 0, weir::Body::of(1), weir::forever)));
    CHECK_EQ(stopped(co::wait(carrier)).status, Status::cancelled);
    CHECK(awaited(co::wait(carrier), [&] { carrier.stop(); }));
    const auto late = awaited(co::post(carrier, {2, weir::Body::of(7)}, weir::forever));
    CHECK(!late && late.body.as<int>() == 7);
}

TEST(every_callback_form_has_an_awaitable) {
    std::set<std::string> used, exported;
    test_visit_imports_of_program(note_callback_form, &used);
    test_visit_exports_of_weir(note_callback_form, &exported);
    CHECK(!exported.empty());
    std::string missing;
    for (const std::string& name : exported) {
        missing += used.contains(name) ? "" : name + " ";
    }
    CHECK_STR_EQ(missing.c_str(), "");
}
