// A carrier's waits: that they keep their time, their callback forms, and word of a failure.
#include "support.hpp"

namespace {

using namespace std::chrono_literals;
using weir::CloseMode;
using weir::PostResult;
using weir::RunResult;

constexpr int nap_ms = 20;

/// A serving source 0, and a sink 1 that notes the numbers that it gets.
Graph serving(std::uint64_t buffer, Numbers& served) {
    Graph graph;
    graph.source(Node(0).serves()).edge(0, 1, buffer);
    graph.sink(1, [&served](Firing& it) { served.push_back(it.input().as<std::int64_t>()); });
    return graph;
}

}  // namespace

// Each slow call takes at least 20 ms, so counting them measures time however loaded the machine
// is.
TEST(wait_without_threads_begins_no_firing_after_its_timeout) {
    int fired = 0;
    Graph graph;
    graph.source(0).compute(1, [&](Firing&) { ++fired, test_sleep_ms(nap_ms); }).sink(2);
    Carrier carrier(graph.chain(iota(3), 64));
    CHECK_OK(carrier.start(200));
    for (int round = 0; round < 3; ++round) {
        CHECK_STATUS(carrier.wait(40ms).status, WEIR_TIMEOUT);
        CHECK(std::exchange(fired, 0) <= 2);
        CHECK_STATUS(carrier.wait(weir::no_wait).status, WEIR_TIMEOUT);
        CHECK(std::exchange(fired, 0) <= 1);
        CHECK_OK(carrier.poll(weir::forever));
        CHECK(std::exchange(fired, 0) <= 1);
    }
}

TEST(turn_that_is_cut_short_loses_nothing_and_keeps_the_order) {
    Numbers handled;
    Registry registry;
    registry.add_handler("slow", [&](Interceptor&, Message& message) {
        if (message.type != WEIR_MESSAGE_DATA) return;
        handled.push_back(message.micro_batch);
        test_sleep_ms(2);
    });
    Carrier carrier(Graph().add(Node(0).type("slow")), {0, &registry});
    CHECK_OK(carrier.start());
    poll_dry(carrier);
    for (int i = 0; i < 20; ++i) {
        CHECK_OK(carrier.post({0, {}, WEIR_MESSAGE_DATA, i}, weir::no_wait));
    }
    for (int polls = 1; polls <= 20; ++polls) {
        CHECK_OK(carrier.poll(weir::no_wait));
        CHECK(handled == iota(polls));
        CHECK_EQ(carrier.stats().messages, 20 - polls);
    }
}

TEST(wait_leaves_slow_releases_of_an_aborted_run_to_the_next) {
    static int released;
    released = 0;
    const auto slow_body = [] {
        weir_body body{&released, 1, [](void*) { ++released, test_sleep_ms(nap_ms); }, nullptr};
        return Body(body);
    };
    // The join never fires. So two items wait at its input, and two more in its source's mailbox.
    Graph graph;
    graph.source(Node(0).serves()).source(Node(1).serves()).compute(2);
    Carrier carrier(graph.edge(0, 2, 4).edge(1, 2, 4));
    weir::RunOptions options;
    options.release_scope = [](std::int64_t, void*) { ++released, test_sleep_ms(nap_ms); };
    CHECK_OK(carrier.start(options));
    for (int i = 0; i < 4; ++i) {
        if (i == 2) poll_dry(carrier);
        CHECK(carrier.submit(0, slow_body(), weir::no_wait));
    }
    carrier.stop(CloseMode::abort);
    for (Status status = Status::timeout; status != Status::cancelled;) {
        const int before = released;
        status = carrier.wait(1ms).status;
        CHECK(released - before <= 1);
    }
    CHECK_EQ(released, 4 + 2);
}

TEST(submit_on_the_only_thread_runs_the_handlers_that_make_room) {
    Numbers served;
    Carrier carrier(serving(2, served));
    CHECK_OK(carrier.start());
    for (std::int64_t i = 0; i < 100; ++i) {
        CHECK_EQ(*carrier.submit(0, Body::of(i), weir::forever), i);
    }
    carrier.stop();
    CHECK_COMPLETE(carrier.wait());
    CHECK(served == iota(100));
}

TEST(submit_on_another_thread_leaves_the_handlers_to_the_loop) {
    Numbers served;
    Carrier carrier(serving(1, served));
    CHECK_OK(carrier.start());
    std::thread([&] {
        CHECK(carrier.submit(0, Body::of(std::int64_t{0}), weir::no_wait));
        CHECK_STATUS(carrier.submit(0, Body(), 10ms).status(), WEIR_FULL);
    }).join();
    CHECK_EQ(carrier.stats().handled, 0);
}

TEST(waiting_post_gets_in_as_soon_as_a_slow_handler_makes_room) {
    constexpr int capacity = 1000;
    Channel<int> steps;
    std::atomic<int> begun{0};
    Registry registry;
    registry.add_handler("slow", [&](Interceptor& self, Message&) {
        ++begun;
        if (!self.is_stopping()) steps.take(), test_sleep_ms(2);
    });
    Carrier carrier(Graph().add(Node(0).type("slow").mailbox_capacity(capacity)), {1, &registry});
    CHECK_OK(carrier.start());
    WAIT_UNTIL(begun == 1);
    for (int round = 1; round <= 3; ++round) {
        while (carrier.post({0}, weir::no_wait) == Status::ok) {
        }
        std::thread poster([&] { CHECK_OK(carrier.post({0}, weir::forever)); });
        WAIT_UNTIL(carrier.stats().waiters == 1);
        steps.put(0);
        poster.join();
        WAIT_UNTIL(begun == round + 1);
    }
    carrier.stop();
    steps.put(0);
    CHECK_COMPLETE(carrier.wait());
}

TEST(submissions_that_wait_by_callback_get_in_in_their_order) {
    Numbers served, numbers;
    Buffers buffers;
    Carrier carrier(serving(2, served));
    CHECK_OK(carrier.start());
    std::vector<weir::Ticket> tickets;
    std::int64_t cancelled = -1;
    for (std::int64_t i = 0; i < 6; ++i) {
        tickets.push_back(
            *carrier.submit_async(0, buffers.make(i), weir::forever, [&](PostResult it) {
                if (it) return numbers.push_back(it.micro_batch);
                CHECK_STATUS(it.status, WEIR_CANCELLED);
                cancelled = it.body.as<std::int64_t>();
            }));
    }
    CHECK(numbers == iota(2) && carrier.stats().waiters == 4);
    CHECK_STATUS(carrier.cancel(tickets[1]), WEIR_NOT_FOUND);
    CHECK_OK(carrier.cancel(tickets[3]));
    CHECK(cancelled == 3 && buffers.live() == 5);

    Body refused = buffers.make(9);
    const auto never = [](const PostResult&) { CHECK(false); };
    CHECK_STATUS(carrier.submit_async(0, std::move(refused), weir::no_wait, never).status(),
                 WEIR_FULL);
    // NOLINTNEXTLINE(bugprone-use-after-move): a refused body stays the caller's.
    CHECK_EQ(std::exchange(refused, {}).as<std::int64_t>(), 9);
    poll_dry(carrier);
    CHECK(numbers == iota(5) && served == Numbers{0, 1, 2, 4, 5} && buffers.live() == 0);
}

TEST(post_that_waits_by_callback_gets_its_body_back_however_it_fails) {
    Numbers served;
    Channel<PostResult> results;
    Carrier carrier(serving(1, served));
    const auto wait_for_room = [&](weir::Timeout timeout) {
        CHECK(carrier.submit_async(0, Body::of(std::int64_t{7}), timeout,
                                   [&](PostResult it) { results.put(std::move(it)); }));
    };
    const auto check_refused = [&](Status status) {
        const PostResult result = results.take();
        CHECK(result.status == status && result.body.as<std::int64_t>() == 7);
    };
    for (const CloseMode how : {CloseMode::drain, CloseMode::abort}) {
        CHECK_OK(carrier.start());
        CHECK(carrier.submit(0, Body::of(std::int64_t{0}), weir::no_wait));
        wait_for_room(weir::forever);
        wait_for_room(1ms);
        check_refused(Status::full);
        carrier.stop(how);
        check_refused(Status::closed);
        CHECK(carrier.wait().is_of_run);
    }
}

TEST(chain_of_callbacks_feeds_a_mailbox_on_any_rank) {
    constexpr std::int64_t count = 2000;
    for (const Spread node : every_spread) {
        Numbers handled;
        Buffers buffers;
        Registry registry;
        registry.add_handler("note", [&](Interceptor&, Message& message) {
            if (message.type == WEIR_MESSAGE_DATA)
                handled.push_back(message.body.as<std::int64_t>());
        });
        Cluster cluster(Graph().add(node(1).type("note").mailbox_capacity(3)), node.ranks,
                        &registry);
        Carrier& carrier = cluster.carriers[0];
        Channel<bool> fed;
        std::function<void(std::int64_t)> feed = [&](std::int64_t next) {
            const auto go_on = [&, next](const PostResult& result) {
                CHECK(result && result.body.size() == 0);
                next + 1 < count ? feed(next + 1) : fed.put(true);
            };
            CHECK(carrier.post_async({1, buffers.make(next)}, weir::forever, go_on));
        };
        cluster.start();
        feed(0);
        fed.take();
        carrier.stop();
        CHECK_COMPLETE(cluster.wait());
        CHECK(handled == iota(count));
        WAIT_UNTIL(buffers.live() == 0);
    }
}

TEST(handler_may_wait_for_room_by_callback) {
    std::optional<Carrier> carrier;
    int handled = 0;
    Registry registry;
    registry.add_handler("it", [&](Interceptor& self, Message& message) {
        if (message.type == WEIR_MESSAGE_DATA && ++handled == 5) self.stop_carrier();
        for (int i = 0; message.type == WEIR_MESSAGE_START && i < 5; ++i) {
            CHECK(carrier->post_async({0}, weir::forever, [](const PostResult& it) { CHECK(it); }));
        }
    });
    carrier.emplace(Graph().add(Node(0).type("it").mailbox_capacity(1)),
                    weir::CarrierOptions{0, &registry});
    CHECK_COMPLETE(carrier->run());
    CHECK_EQ(handled, 5);
}

TEST(wait_by_callback_tells_its_own_failure_from_the_runs) {
    for (const std::uint32_t threads : {0, 2}) {
        Numbers served;
        Channel<RunResult> results;
        Carrier carrier(serving(1, served), {threads});
        const auto wait = [&](weir::Timeout timeout) {
            return carrier.wait_async(timeout, [&](const RunResult& it) { results.put(it); });
        };
        const auto check_next = [&](Status status, bool is_of_run) {
            const RunResult result = results.take();
            CHECK_STATUS(result.status, status);
            CHECK_EQ(result.is_of_run, is_of_run);
            CHECK_EQ(result.message.empty(), status == Status::ok);
        };
        CHECK_STATUS(wait(weir::forever).status(), WEIR_INVALID_STATE);
        for (const CloseMode how : {CloseMode::drain, CloseMode::abort}) {
            const Status outcome = how == CloseMode::drain ? Status::ok : Status::cancelled;
            CHECK_OK(carrier.start());
            CHECK_STATUS(wait(weir::no_wait).status(), WEIR_TIMEOUT);
            CHECK(wait(1ms));
            check_next(Status::timeout, false);
            CHECK_OK(carrier.cancel(*wait(weir::forever)));
            check_next(Status::cancelled, false);

            CHECK(wait(weir::forever));
            carrier.stop(how);
            if (threads == 0) poll_dry(carrier);
            check_next(outcome, true);
            CHECK(wait(weir::no_wait));
            check_next(outcome, true);
        }
        CHECK_OK(carrier.start());
        CHECK(wait(weir::forever));
        carrier.close();
        check_next(Status::closed, false);
    }
}

TEST(failure_is_told_at_once_while_the_source_is_blocked) {
    for (const Spread node : every_spread) {
        Channel<bool> input;
        std::atomic<bool> is_reading{false};
        Graph graph;
        graph.source(node(0), [&](Firing& firing) {
            if (firing.number() == 1) is_reading = true, input.take();
        });
        graph.sink(node(1).name("write"), [&](Firing&) {
            WAIT_UNTIL(is_reading);
            return weir::failure("no disk");
        });
        Cluster cluster(graph.edge(0, 1, 8), node.ranks);
        Channel<std::string> told;
        weir::RunOptions options{9};
        options.on_failure = [&](const RunResult& it) { told.put(it.message); };
        options.on_end = [&](const RunResult&) { told.put("ended"); };
        for (Carrier& carrier : cluster.carriers) {
            CHECK_OK(
                carrier.start(&carrier == &cluster.carriers[0] ? options : weir::RunOptions{9}));
        }
        CHECK_EQ(told.take(), "node 1 (write) failed at micro-batch 0: no disk");
        CHECK(cluster.carriers[0].stats().running);
        input.put(true);
        CHECK_EQ(told.take(), "ended");
        CHECK_STATUS(cluster.wait().status, WEIR_HOST_ERROR);
    }
}

TEST(feeder_learns_why_a_run_takes_no_more) {
    int failures = 0;
    Graph graph;
    graph.source(Node(0).serves()).sink(1, [](Firing&) { return weir::failure("no disk"); });
    Carrier carrier(graph.edge(0, 1, 1), {1});
    weir::RunOptions options;
    options.on_failure = [&](const RunResult&) { ++failures; };
    CHECK_OK(carrier.start(options));
    carrier.stop();
    CHECK_COMPLETE(carrier.wait());
    CHECK_EQ(failures, 0);

    CHECK_OK(carrier.start(options));
    CHECK(carrier.submit(0, Body(), weir::forever));
    CHECK_STATUS(carrier.submit(0, Body(), weir::forever).status(), WEIR_CLOSED);
    CHECK_ERROR_HAS("the run has failed: node 1 failed at micro-batch 0: no disk");
    CHECK_STATUS(carrier.wait().status, WEIR_HOST_ERROR);
    CHECK_EQ(failures, 1);
}
