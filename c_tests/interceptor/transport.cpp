// Several carriers in one process, joined by transports.
#include "support.hpp"

namespace {

/// A source on rank 0 and a sink on rank 1. Rank 2 has no node.
Graph two_stages() {
    Graph graph;
    graph.source(0).sink(Node(1).rank(1)).edge(0, 1, 2);
    return graph;
}

}  // namespace

TEST(bodies_of_any_size_arrive_whole_and_in_order) {
    const std::size_t sizes[] = {0, 1, 8, 24, 25, 4096, 64 << 20, 3};
    const auto text = [](std::size_t size) { return std::string(size, char('a' + size % 26)); };
    std::size_t received = 0;
    Registry registry;
    registry.add_handler("check", [&](Interceptor&, Message& message) {
        if (message.type == WEIR_MESSAGE_START) return;
        CHECK(message.type == 99 && message.source == 7 && message.micro_batch == -5);
        CHECK(message.body.text() == text(sizes[received++]));
    });
    Cluster cluster(Graph().add(Node(0).type("check").rank(1)), 2, &registry);
    cluster.start();
    for (const std::size_t size : sizes) {
        const std::string bytes = text(size);
        weir_body few{bytes.data(), size, nullptr, nullptr};
        Body body = size <= WEIR_INLINE_BYTES ? Body(few) : Body::text(bytes);
        CHECK_OK(cluster.carriers[0].post({0, std::move(body), 99, -5, 7}, weir::forever));
    }
    cluster.carriers[0].stop();
    CHECK_COMPLETE(cluster.wait());
    CHECK_EQ(received, std::size(sizes));
}

TEST(ranks_start_each_run_at_different_times) {
    Cluster cluster(two_stages(), 3);
    for (int run = 0; run < 30; ++run) {
        Carrier& late = cluster.carriers[run % 3];
        for (Carrier& carrier : cluster.carriers) {
            if (&carrier != &late) CHECK_OK(carrier.start(5));
        }
        Carrier& early = cluster.carriers[(run + 1) % 3];
        CHECK_STATUS(early.wait(std::chrono::milliseconds(2)).status, WEIR_TIMEOUT);
        CHECK_OK(late.start(5));
        CHECK_COMPLETE(cluster.wait());
    }
}

TEST(abort_reaches_every_rank_even_one_that_has_not_started) {
    Cluster cluster(two_stages(), 3);
    for (int run = 0; run < 3; ++run) {
        CHECK_OK(cluster.carriers[2].start(INT64_MAX));
        cluster.carriers[2].stop(weir::CloseMode::abort);
        CHECK_STATUS(cluster.carriers[2].wait().status, WEIR_CANCELLED);
    }
    for (const int rank : {0, 1}) {
        for (int run = 0; run < 3; ++run) {
            const weir::RunResult result = cluster.carriers[rank].run(INT64_MAX);
            CHECK(result.status == Status::cancelled && result.rank == 2);
        }
    }
    // Nothing of the aborted runs spills into this one.
    CHECK_COMPLETE(cluster.run(4));
}

TEST(failed_send_ends_the_run_on_every_rank) {
    Cluster cluster(two_stages(), 3);
    cluster.start(INT64_MAX);
    cluster.refusals = 1;
    const weir::RunResult result = cluster.wait();
    CHECK_STATUS(result.status, WEIR_HOST_ERROR);
    CHECK_CONTAINS(result.message.c_str(), "failed: the cable is out");
    CHECK_COMPLETE(cluster.run(4));
}

TEST(broken_transport_ends_this_run_and_later_ones) {
    Cluster cluster(two_stages(), 3);
    cluster.start(INT64_MAX);
    cluster.transports[2].fail("peer 9 has died");
    CHECK_EQ(cluster.wait().message, "the transport of rank 2 failed: peer 9 has died");
    for (Carrier& carrier : cluster.carriers) {
        CHECK_CONTAINS(carrier.run(1).message.c_str(), "peer 9 has died");
    }
}

TEST(end_of_a_run_goes_round_a_broken_link) {
    for (const std::uint32_t ranks : {3, 7}) {
        Cluster cluster(two_stages(), ranks, nullptr, 1);
        cluster.cut_from_first = ranks - 1;
        cluster.start(INT64_MAX);
        cluster.carriers[0].stop(weir::CloseMode::abort);
        CHECK_STATUS(cluster.wait().status, WEIR_CANCELLED);

        cluster.start(INT64_MAX);
        cluster.transports.back().fail("no answer from rank 0");
        CHECK_CONTAINS(cluster.wait().message.c_str(), "failed: no answer from rank 0");
    }
}

TEST(nobody_waits_for_a_rank_that_has_closed) {
    for (const bool in_mid_run : {true, false}) {
        Cluster cluster(two_stages(), 3);
        CHECK_COMPLETE(cluster.run(4));
        if (in_mid_run) cluster.start(INT64_MAX);
        cluster.carriers.pop_back();
        for (Carrier& carrier : cluster.carriers) {
            const weir::RunResult result = in_mid_run ? carrier.wait() : carrier.run(4);
            CHECK_STATUS(result.status, WEIR_CLOSED);
            CHECK_EQ(result.message, "rank 2 closed its carrier");
        }
    }
}

TEST(nobody_waits_for_a_rank_that_never_got_a_carrier) {
    weir::Transport first(0, 2, [](auto, weir::Packet&) {});
    Carrier carrier(two_stages(), {1, nullptr, &first});
    CHECK_OK(carrier.start(4));
    {
        const weir::Transport second(1, 2, [&](auto, auto& it) { first.deliver(std::move(it)); });
    }
    CHECK_EQ(carrier.wait().message, "the transport of rank 1 failed: it was destroyed");
}

TEST(close_overtakes_an_abort_without_hiding_it) {
    std::atomic<int> sends{0};
    weir::Transport first(0, 2, [](auto, weir::Packet&) {});
    // The abort's own packet is held up until the link has gone down, after the farewell.
    weir::Transport second(1, 2, [&](auto, weir::Packet& packet) {
        if (sends++ > 0) return first.deliver(std::move(packet));
        WAIT_UNTIL(sends < 0);
    });
    Carrier waiting(two_stages(), {0, nullptr, &first}),
        leaving(two_stages(), {0, nullptr, &second});
    CHECK_OK(waiting.start(4));
    CHECK_OK(leaving.start(4));
    std::thread aborter([&] { leaving.stop(weir::CloseMode::abort); });
    WAIT_UNTIL(sends == 1);
    leaving.close();
    sends = -1;
    aborter.join();
    poll_dry(waiting);
    CHECK_STATUS(waiting.wait(weir::no_wait).status, WEIR_CANCELLED);
}

TEST(close_that_overtakes_another_tells_the_other_ranks_itself) {
    std::atomic<int> sends{0};
    weir::Transport first(0, 2, [](auto, weir::Packet&) {});
    // The first farewell is held up until the link has gone down. The second closes once more.
    weir::Transport second(1, 2, [&](auto, weir::Packet& packet) {
        if (sends++ > 0) {
            second.fail("again");
            return first.deliver(std::move(packet));
        }
        WAIT_UNTIL(sends < 0);
    });
    Carrier waiting(two_stages(), {0, nullptr, &first});
    Carrier leaving(two_stages(), {0, nullptr, &second});
    CHECK_OK(waiting.start(4));
    std::thread closer([&] { leaving.close(); });
    WAIT_UNTIL(sends == 1);
    leaving.close();
    CHECK_EQ(sends.exchange(-1), 2);
    closer.join();
    poll_dry(waiting);
    CHECK_STATUS(waiting.wait(weir::no_wait).status, WEIR_CLOSED);
}

TEST(destroy_waits_for_a_callback_on_the_transports_thread) {
    for (const std::uint32_t threads : {0, 1}) {
        std::atomic<int> sends{0};
        std::atomic<bool> has_sent{false}, has_ended{false};
        // The first send lingers until the destroy is well under way.
        weir::Transport transport(0, 2, [&](auto, weir::Packet&) {
            if (sends++ > 0) return;
            WAIT_UNTIL(sends > 1);
            std::this_thread::sleep_for(std::chrono::milliseconds(20));
            has_sent = true;
        });
        std::thread courier;
        {
            Carrier carrier(Graph(), {threads, nullptr, &transport});
            weir::RunOptions options;
            options.on_end = [&](const weir::RunResult&) { has_ended = true; };
            CHECK_OK(carrier.start(options));
            courier = std::thread([&] { transport.fail("the peer has died"); });
            WAIT_UNTIL(sends == 1);
        }
        CHECK(has_sent && has_ended);
        courier.join();
    }
}

TEST(ranks_that_disagree_are_told_so) {
    Cluster cluster(two_stages(), 2);
    CHECK_OK(cluster.carriers[0].start(4));
    CHECK_OK(cluster.carriers[1].start(5));
    for (Carrier& carrier : cluster.carriers) {
        CHECK_CONTAINS(carrier.wait().message.c_str(), "ranks 0 and 1 differ in their graph");
    }
}

// No queue and no thread: a send is the other side's delivery, and the host runs both loops.
TEST(transport_may_deliver_from_inside_send_and_before_there_is_a_carrier) {
    Buffers buffers;
    std::vector<const void*> sent, received;
    Graph graph;
    graph.source(0, [&](Firing& firing) {
        Body body = buffers.make();
        sent.push_back(body.data());
        firing.output(std::move(body));
    });
    graph.sink(Node(1).rank(1), [&](Firing& it) { received.push_back(it.input().data()); });
    graph.edge(0, 1, 2);
    std::deque<weir::Transport> ends;
    for (const std::uint32_t rank : {0, 1}) {
        ends.emplace_back(rank, 2,
                          [&](auto to, weir::Packet& it) { ends[to].deliver(std::move(it)); });
    }
    Carrier first(graph, {0, nullptr, &ends[0]});
    CHECK_OK(first.start(10));
    poll_dry(first);
    CHECK_EQ(buffers.live(), 2);

    Carrier second(graph, {0, nullptr, &ends[1]});
    CHECK_OK(second.start(10));
    while (first.poll(weir::no_wait) == Status::ok || second.poll(weir::no_wait) == Status::ok) {
    }
    CHECK_COMPLETE(first.wait(weir::no_wait));
    CHECK_COMPLETE(second.wait(weir::no_wait));
    CHECK(sent.size() == 10 && received == sent && buffers.live() == 0);
}
