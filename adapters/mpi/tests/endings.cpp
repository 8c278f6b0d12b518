// Stops, failures, and every order of shutting down.
#include <csignal>
#include <optional>

#include "support.hpp"

namespace {

/// How many more calls of MPI_Isend work before one fails. Negative: all.
std::atomic<int> sends_before_failure{-1};

}  // namespace

// MPI's profiling interface lets a program stand in for any function.
extern "C" int MPI_Isend(const void* data, int count, MPI_Datatype type, int rank, int tag,
                         MPI_Comm communicator, MPI_Request* request) {
    if (sends_before_failure >= 0 && sends_before_failure-- == 0) return MPI_ERR_INTERN;
    return PMPI_Isend(data, count, type, rank, tag, communicator, request);
}

TEST(stop_on_one_rank_ends_the_run_on_all) {
    const World world;
    for (const Mode mode : every_mode) {
        Rank rank(endless_chain(world), mode);
        for (const int stopper : {0, world.size - 1}) {
            for (const auto how : {weir::CloseMode::abort, weir::CloseMode::drain}) {
                CHECK_OK(rank.carrier.start());
                if (world.rank == stopper) {
                    CHECK_STATUS(rank.wait(std::chrono::milliseconds(5)).status, WEIR_TIMEOUT);
                    rank.carrier.stop(how);
                }
                const RunResult result = rank.wait();
                CHECK_STATUS(result.status,
                             how == weir::CloseMode::abort ? WEIR_CANCELLED : WEIR_OK);
                CHECK_EQ(result.rank, result ? 0 : stopper);
                // A wait has told the others all they need, even if it is the last for a while.
                MPI_Barrier(MPI_COMM_WORLD);
            }
        }
    }
    CHECK_EQ(live_bodies.load(), 0);
}

TEST(run_can_be_driven_without_blocking) {
    const World world;
    Graph graph;
    graph.source(world.node(0)).sink(world.node(1)).edge(0, 1, 1);
    for (const Mode mode : every_mode) {
        Rank rank(graph, mode);
        for (int run = 0; run < 20; ++run) {
            CHECK_OK(rank.carrier.start(2));
            Status status = Status::timeout;
            WAIT_UNTIL((status = rank.wait(weir::no_wait).status) != Status::timeout);
            CHECK_OK(status);
            MPI_Barrier(MPI_COMM_WORLD);
        }
    }
}

TEST(rank_that_leaves_ends_the_run_on_all) {
    const World world;
    enum Way { without_a_carrier, carrier_first, adapter_first };
    for (const Mode mode : every_mode) {
        for (const Way way : {without_a_carrier, carrier_first, adapter_first}) {
            if (world.rank != 2) {
                const RunResult result = Rank(endless_chain(world), mode).run();
                CHECK_CONTAINS(result.message.c_str(), "rank 2");
                CHECK_CONTAINS(result.message.c_str(), "closed");
            } else if (way == without_a_carrier) {
                CHECK_OK(weir::MpiTransport(MPI_COMM_WORLD, {mode.progress}).close());
            } else {
                Rank rank(endless_chain(world), mode);
                CHECK_OK(rank.carrier.start());
                CHECK_STATUS(rank.wait(std::chrono::milliseconds(5)).status, WEIR_TIMEOUT);
                if (way == carrier_first) rank.carrier.close();
                CHECK_OK(rank.transport.close());
                CHECK(!rank.wait());
            }
            CHECK_EQ(live_bodies.load(), 0);
        }
    }
}

TEST(failure_of_mpi_ends_the_run_on_all) {
    const World world;
    for (const Mode mode : every_mode) {
        // An item is a body and a frame, and its answer a frame: each of the three fails once.
        for (const int good_sends : {9, 10, 11}) {
            Graph graph = endless_chain(world);
            graph.sink(Node(9).rank(2), [next = 0](Firing& firing) mutable {
                CHECK_EQ(firing.micro_batch(), next++);
            });
            sends_before_failure = world.rank == 1 ? good_sends : -1;
            Rank rank(graph.edge(1, 9, 4), mode);
            const RunResult result = rank.run();
            CHECK_STATUS(result.status, WEIR_HOST_ERROR);
            CHECK_CONTAINS(result.message.c_str(), "on rank 1, MPI_Isend: ");
            if (world.rank == 1) {
                CHECK_STATUS(weir_mpi_close(rank.transport.adapter(), WEIR_FOREVER),
                             WEIR_SYSTEM_ERROR);
            }
        }
    }
}

TEST(close_names_a_rank_that_does_not_answer) {
    const World world;
    weir::MpiTransport transport(MPI_COMM_WORLD, {MpiProgress::polled});
    if (world.rank == 0) {
        const std::int64_t before = test_now_ns();
        CHECK_STATUS(transport.close(std::chrono::milliseconds(20)), WEIR_TIMEOUT);
        CHECK_ERROR_HAS("no answer from rank 1");
        CHECK(test_now_ns() - before >= WEIR_MS(20));
        CHECK_STATUS(transport.poll(weir::no_wait), WEIR_CLOSED);
    }
    MPI_Barrier(MPI_COMM_WORLD);
    // A poll is answer enough.
    MPI_Request closed = MPI_REQUEST_NULL;
    if (world.rank == 0) CHECK_OK(transport.close());
    MPI_Ibarrier(MPI_COMM_WORLD, &closed);
    for (int is_done = 0; is_done == 0; MPI_Test(&closed, &is_done, MPI_STATUS_IGNORE)) {
        transport.poll(std::chrono::milliseconds(1));
    }
    CHECK_OK(transport.close(weir::forever));
}

TEST(adapter_may_be_destroyed_by_a_handler) {
    const World world;
    std::optional<weir::MpiTransport> transport;
    transport.emplace(MPI_COMM_WORLD, weir::MpiOptions{MpiProgress::polled});
    Graph graph = endless_chain(world);
    graph.sink(Node(9).rank(1), [&](Firing&) {
        CHECK_STATUS(transport->poll(weir::no_wait), WEIR_INVALID_STATE);
        CHECK_STATUS(transport->close(), WEIR_INVALID_STATE);
        transport.reset();
    });
    weir::Carrier carrier(graph.edge(0, 9, 4), {0, nullptr, &*transport});
    CHECK_OK(carrier.start());
    CHECK_STATUS(weir_mpi_wait(transport->adapter(), carrier.handle(), WEIR_FOREVER, nullptr),
                 WEIR_HOST_ERROR);
    CHECK_ERROR_HAS("the transport of rank 1 failed: its MPI adapter was closed");
}

TEST(finalize_may_come_first) {
    std::optional<Rank> rank;
    {
        const World world;
        rank.emplace(endless_chain(world), threaded);
        CHECK_OK(rank->carrier.start());
        CHECK_STATUS(rank->wait(std::chrono::milliseconds(5)).status, WEIR_TIMEOUT);
        MPI_Barrier(MPI_COMM_WORLD);
    }
    CHECK_CONTAINS(rank->wait().message.c_str(), "its MPI adapter was closed");
    rank.reset();
    CHECK_EQ(live_bodies.load(), 0);
}

// MPI has no word for a dead rank: mpirun ends the others, and ctest looks for its report.
TEST(killed_rank_ends_the_job) {
    const World world;
    Graph graph = endless_chain(world);
    graph.sink(Node(9).rank(3), [](Firing&) { CHECK_EQ(std::raise(SIGKILL), 0); });
    Rank(graph.edge(0, 9, 1), threaded).expect_complete();
}
