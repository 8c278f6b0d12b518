// Transports that a carrier without threads asks for its packets. All of it runs on one thread.
#include <random>

#include "support.hpp"

namespace {

/// Two ranks without threads. A packet waits in its receiver's inbox until it is asked for, or
/// until `deliver_one` hands it over.
class Pair {
public:
    Pair(const Graph& graph, const Registry* registry) {
        for (const std::uint32_t rank : {0, 1}) {
            const auto send = [this](std::uint32_t to, weir::Packet& packet) {
                inboxes_[to].push_back(std::move(packet));
            };
            const auto receive = [this, rank](weir::Packet& packet) {
                while_asked(rank);
                if (inboxes_[rank].empty() || !is_willing()) return false;
                packet = take(rank);
                ++fetched;
                return true;
            };
            transports_.emplace_back(rank, 2, send, receive);
            carriers.emplace_back(graph, weir::CarrierOptions{0, registry, &transports_[rank]});
        }
    }

    void deliver_one(std::uint32_t rank) {
        if (!inboxes_[rank].empty()) transports_[rank].deliver(take(rank));
    }

    std::size_t waiting(std::uint32_t rank) const { return inboxes_[rank].size(); }

    void start(std::uint64_t micro_batches = 0) {
        for (Carrier& carrier : carriers) {
            CHECK_OK(carrier.start(micro_batches));
        }
    }

    /// Works until the run has ended on both ranks, and gives the outcome on the first.
    weir::RunResult finish() {
        const auto is_running = [&](std::uint32_t rank) {
            deliver_one(rank);
            return carriers[rank].wait(weir::no_wait).status == Status::timeout;
        };
        for (bool goes_on = true; goes_on;) {
            goes_on = is_running(0);
            goes_on |= is_running(1);
        }
        return carriers[0].wait();
    }

    std::function<bool()> is_willing = [] { return true; };
    std::function<void(std::uint32_t)> while_asked = [](std::uint32_t) {};
    int fetched = 0;

private:
    weir::Packet take(std::uint32_t rank) {
        weir::Packet packet = std::move(inboxes_[rank].front());
        inboxes_[rank].pop_front();
        return packet;
    }

    std::deque<weir::Packet> inboxes_[2];
    std::deque<weir::Transport> transports_;

public:
    std::vector<Carrier> carriers;
};

/// How a run ends on a rank whose `receive` is this.
weir::RunResult run_receiving(weir_receive_fn receive, void* context = nullptr, int work_ms = 0) {
    auto options = WEIR_INIT(weir_transport_options);
    options.rank_count = 2;
    options.send = [](void*, std::uint32_t, weir_packet*) -> weir_status { return WEIR_OK; };
    options.receive = receive;
    options.context = context;
    struct Adopted : weir::Transport {
        explicit Adopted(weir_transport* raw) : Transport(raw) {}
    };
    weir_transport* raw = nullptr;
    CHECK_OK(weir_transport_create(&options, &raw));
    const Adopted transport(raw);
    Registry registry;
    registry.add_handler("idle", [=](Interceptor&, Message&) { test_sleep_ms(work_ms); });
    return Carrier(Graph().add(Node(0).type("idle")), {0, &registry, &transport}).run();
}

}  // namespace

TEST(answer_is_handled_in_the_poll_that_sent_the_question) {
    std::int64_t latest = 0;
    Registry registry;
    registry.add_handler("player", [&](Interceptor& self, Message& message) {
        if (message.type == WEIR_MESSAGE_START) return;
        latest = message.body.as<std::int64_t>();
        if (latest < 100) CHECK_OK(self.send({1 - self.id(), Body::of(latest + 1)}));
    });
    // With room for one, each answer needs the credit for the one before.
    const auto player = [](std::uint32_t id) {
        return Node(id).type("player").rank(id).mailbox_capacity(1);
    };
    Pair pair(Graph().add(player(0)).add(player(1)), &registry);
    pair.while_asked = [&](std::uint32_t rank) {
        if (rank != 0) return;
        while (pair.waiting(1) > 0) {
            pair.deliver_one(1);
        }
        poll_dry(pair.carriers[1]);
    };
    pair.start();
    CHECK_OK(pair.carriers[0].post({0, Body::of(std::int64_t{1})}, weir::no_wait));
    // A poll ends with its time slice, so on a loaded machine not every poll gets that far.
    std::int64_t most_in_a_poll = 0;
    while (latest < 100) {
        const std::int64_t before = latest;
        if (pair.carriers[0].poll(weir::no_wait) != Status::ok) {
            pair.while_asked(0);
            pair.deliver_one(0);
        }
        most_in_a_poll = std::max(most_in_a_poll, latest - before);
    }
    CHECK(most_in_a_poll > 2 && pair.fetched > 0);
    pair.carriers[0].stop();
    CHECK_COMPLETE(pair.finish());
    CHECK_EQ(latest, 100);
}

TEST(fetched_and_delivered_messages_keep_their_order_and_return_their_credit) {
    constexpr std::int64_t receivers = 3, count = 300;
    for (unsigned seed = 0; seed < 20; ++seed) {
        Buffers buffers;
        Numbers sent(receivers), received(receivers);
        Registry registry;
        registry.add_handler("check", [&](Interceptor& self, Message& message) {
            if (message.type == WEIR_MESSAGE_START) return;
            CHECK_EQ(message.body.as<std::int64_t>(), received[self.id()]++);
        });
        Graph graph;
        for (std::int64_t id = 0; id < receivers; ++id) {
            graph.add(Node(id).type("check").rank(1).mailbox_capacity(4));
        }
        std::minstd_rand random(seed + 1);
        Pair pair(graph, &registry);
        pair.is_willing = [&] { return random() % 8 != 0; };
        // A delivery from inside the callback leaves mail that the next packet must not pass.
        pair.while_asked = [&](std::uint32_t rank) {
            if (random() % 4 == 0) pair.deliver_one(rank);
        };
        pair.start();
        while (received != Numbers(receivers, count)) {
            for (auto posts = random() % 12; posts > 0; --posts) {
                const auto id = static_cast<std::int64_t>(random() % receivers);
                if (sent[id] == count) continue;
                Body body = random() % 2 == 0 ? buffers.make(sent[id]) : Body::of(sent[id]);
                sent[id] +=
                    pair.carriers[0].post({id, std::move(body)}, weir::no_wait) == Status::ok;
            }
            const std::uint32_t rank = random() % 2;
            pair.deliver_one(rank);
            (void)pair.carriers[rank].poll(weir::no_wait);
        }
        pair.carriers[0].stop();
        CHECK_COMPLETE(pair.finish());
        CHECK(pair.fetched > 100 && buffers.live() == 0);
    }
}

TEST(pipeline_runs_again_and_again_on_fetched_packets) {
    Numbers seen;
    Graph graph;
    graph.source(0).compute(Node(1).rank(1), [](Firing&) {});
    graph.sink(2, [&](Firing& firing) { seen.push_back(firing.micro_batch()); });
    Pair pair(graph.edge(0, 1, 3).edge(1, 2, 3), nullptr);
    for (int run = 0; run < 5; ++run) {
        seen.clear();
        pair.start(50);
        CHECK_COMPLETE(pair.finish());
        CHECK(seen == iota(50));
    }
    CHECK(pair.fetched > 100);
}

TEST(receive_that_fails_ends_the_run) {
    const weir::RunResult result = run_receiving(
        [](void*, weir_packet*) { return weir_fail(WEIR_SYSTEM_ERROR, "the cable is out"); });
    CHECK(result.status == Status::host_error && result.cause == Status::system_error);
    CHECK_EQ(result.message, "the transport of rank 0 failed: the cable is out");
}

TEST(carrier_asks_for_packets_after_a_handler_that_outlasts_its_time_slice) {
    const auto refuse = [](void*, weir_packet*) { return weir_fail(WEIR_SYSTEM_ERROR, "asked"); };
    CHECK_CONTAINS(run_receiving(refuse, nullptr, 5).message.c_str(), "asked");
}

TEST(malformed_packet_from_receive_ends_the_run_and_is_released) {
    struct Case {
        const void* data;
        const char* complaint;
        int releases;
    };
    for (Case one : {Case{"x", "header is not one", 0}, Case{nullptr, "body.data is NULL", 0}}) {
        const auto receive = [](void* context, weir_packet* packet) -> weir_status {
            const auto release = [](void* it) { ++static_cast<Case*>(it)->releases; };
            packet->body = {static_cast<Case*>(context)->data, 1, release, context};
            return WEIR_OK;
        };
        CHECK_CONTAINS(run_receiving(receive, &one).message.c_str(), one.complaint);
        CHECK_EQ(one.releases, 1);
    }
}

TEST(carrier_with_threads_never_asks_for_packets) {
    std::atomic<bool> was_asked{false};
    const auto receive = [&](weir::Packet&) {
        was_asked = true;
        return false;
    };
    const weir::Transport transport(
        0, 1, [](auto, weir::Packet&) {}, receive);
    Graph graph;
    graph.source(0).sink(1).edge(0, 1, 1);
    CHECK_COMPLETE(Carrier(graph, {1, nullptr, &transport}).run(20));
    CHECK(!was_asked);
}
