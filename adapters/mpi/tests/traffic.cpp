// What arrives, how much is in flight, and what an idle rank costs.
#include <ctime>

#include "support.hpp"

namespace {

/// Its period is a prime, so bytes that land in the wrong place show.
std::string pattern(std::size_t size) {
    std::string bytes;
    for (int i = 0; i < 251; ++i) {
        bytes += static_cast<char>(i + size);
    }
    while (bytes.size() < size) {
        bytes += bytes;
    }
    bytes.resize(size);
    return bytes;
}

std::int64_t cpu_ns() {
    timespec used{};
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
    return WEIR_MS(1000) * used.tv_sec + used.tv_nsec;
}

}  // namespace

TEST(bodies_of_any_size_arrive_whole_and_in_order) {
    const World world;
    // Around each limit of the wire's format, and small ones straight after large ones.
    const std::size_t sizes[] = {0, 1,    24, 25, 3944, 3945, 4000, 7, 64 << 20, (16 << 20) + 1,
                                 0, large};
    for (const Mode mode : {threaded, polled}) {
        std::size_t received = 0;
        Registry registry;
        registry.add_handler("both_ways", [&](Interceptor& self, Message& message) {
            if (message.type == WEIR_MESSAGE_START) {
                for (const std::size_t size : sizes) {
                    CHECK_OK(self.send({1 - self.id(), Body::text(pattern(size))}));
                }
                return;
            }
            CHECK_EQ(message.body.size(), sizes[received++]);
            CHECK(message.body.text() == pattern(message.body.size()));
            if (received == std::size(sizes)) self.stop_carrier();
        });
        Graph graph;
        graph.add(world.node(0).type("both_ways")).add(world.node(1).type("both_ways"));
        Rank(graph, mode, &registry).expect_complete();
        CHECK_EQ(received, std::size(sizes));
    }
}

TEST(credit_bounds_what_is_in_flight_and_no_send_blocks) {
    const World world;
    int accepted = 0;
    int received = 0;
    Registry registry;
    registry.add_handler("flood", [&](Interceptor& self, Message& message) {
        received += message.type == WEIR_MESSAGE_DATA;
        while (self.id() == 0 && self.send({1, counted(large)}) == Status::ok) {
            ++accepted;
        }
    });
    Graph graph;
    graph.add(world.node(0).type("flood")).add(world.node(1).type("flood").mailbox_capacity(8));
    Rank rank(graph, polled, &registry);
    CHECK_OK(rank.carrier.start());
    // Rank 1 receives nothing before the barrier, so a send that waited for it would never return.
    if (world.rank == 0) {
        CHECK_STATUS(rank.wait(std::chrono::milliseconds(20)).status, WEIR_TIMEOUT);
        CHECK(accepted == 8 && live_bodies == 8);
        CHECK_STATUS(rank.carrier.post({1}, weir::no_wait), WEIR_FULL);
        rank.carrier.stop();
    }
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_OK(rank.wait().status);
    CHECK_EQ(world.rank == 0 ? accepted : received, 8);
    CHECK_EQ(live_bodies.load(), 0);
}

TEST(hosts_own_messages_are_left_alone) {
    const World world;
    MPI_Comm pair = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, world.rank / 2, -world.rank, &pair);
    const int place = 1 - world.rank % 2;
    int heard = -1;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Irecv(&heard, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, pair, &request);

    // Each pair has a pipeline of its own.
    int sum = 0;
    Graph graph;
    graph.source(0, [&](Firing& firing) { firing.output(Body::of(world.rank)); });
    graph.sink(Node(1).rank(1), [&](Firing& firing) { sum += firing.input().as<int>(); });
    Rank rank(graph.edge(0, 1, 2), threaded, nullptr, pair);
    rank.expect_complete(10);
    CHECK_EQ(sum, place == 1 ? 10 * (world.rank + 1) : 0);

    MPI_Send(&world.rank, 1, MPI_INT, 1 - place, 0, pair);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_EQ(heard, world.rank ^ 1);
    MPI_Comm_free(&pair);
    rank.expect_complete(10);
}

// A rank that spun would use all the CPU time that it can get.
TEST(idle_ranks_back_off) {
    const World world;
    for (const MpiProgress progress : {MpiProgress::own_thread, MpiProgress::polled}) {
        weir::MpiTransport transport(MPI_COMM_WORLD, {progress, std::chrono::milliseconds(20)});
        Graph graph;
        graph.source(world.node(0).serves()).sink(world.node(1)).edge(0, 1, 1);
        weir::Carrier carrier(graph, {0, nullptr, &transport});
        CHECK_OK(carrier.start());
        const std::int64_t before = cpu_ns();
        CHECK_STATUS(transport.wait(carrier, std::chrono::seconds(1)).status, WEIR_TIMEOUT);
        CHECK(cpu_ns() - before < WEIR_MS(100));
        MPI_Barrier(MPI_COMM_WORLD);
        if (world.rank == 0) carrier.stop();
        CHECK_OK(transport.wait(carrier).status);
    }
}

COUNTING_TEST(nothing_leaks) {
    const World world;
    const auto abort_in_mid_run = [&] {
        Graph graph = endless_chain(world);
        graph.sink(Node(9).rank(1), [](Firing& firing) {
            return firing.micro_batch() == 3 ? weir::failure("enough") : Status::ok;
        });
        CHECK_STATUS(Rank(graph.edge(0, 9, 4), polled).run().status, WEIR_HOST_ERROR);
    };
    constexpr int rounds = 40;
    std::int64_t before = 0;
    // The first half fills MPI's own pools.
    for (int round = 0; round < 2 * rounds; ++round) {
        if (round == rounds) before = test_heap_live_bytes();
        abort_in_mid_run();
    }
    // An adapter is more than 4,000 bytes.
    CHECK(test_heap_live_bytes() - before < rounds * 2000);
    CHECK_EQ(live_bodies.load(), 0);
}
