// mpi_ping_pong weir|bare TRIPS, on two ranks. Prints the nanoseconds for a round trip.
#include <array>
#include <iostream>
#include <string>

#include <weir/mpi.hpp>

#include "harness/measure.hpp"

namespace {

/// 64 bytes. Each rank adds one to both ends.
struct Ball {
    std::array<std::uint64_t, 8> words = {};

    void hit() { ++words.front(), ++words.back(); }

    void check_after(std::uint64_t trips) const {
        bench::check_equal(words.front(), 2 * trips, "hits of the first word");
        bench::check_equal(words.back(), 2 * trips, "hits of the last word");
    }
};

class Bare {
public:
    explicit Bare(int rank) : rank_(rank) {}

    void play(std::uint64_t trips) const {
        Ball ball;
        const auto send = [&] {
            MPI_Send(&ball, sizeof ball, MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD);
        };
        for (std::uint64_t trip = 0; trip < trips; ++trip) {
            if (rank_ == 0) send();
            MPI_Recv(&ball, sizeof ball, MPI_BYTE, 1 - rank_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            ball.hit();
            if (rank_ == 1) send();
        }
        if (rank_ == 0) ball.check_after(trips);
    }

private:
    int rank_;
};

struct Player {
    weir::Status handle(weir::Interceptor& self, weir::Message& message) {
        if (message.type == WEIR_MESSAGE_START) {
            trips = self.micro_batches();
            returns = 0;
            return self.id() == 0 ? self.send({1, weir::Body::of(Ball())}) : weir::Status::ok;
        }
        Ball& ball = message.body.as<Ball>();
        ball.hit();
        if (++returns == trips && message.destination == 0) {
            ball.check_after(trips);
            self.stop_carrier();
            return weir::Status::ok;
        }
        message.destination = message.source;
        return self.send(message);
    }

    std::uint64_t trips = 0;
    std::uint64_t returns = 0;
};
WEIR_REGISTER_INTERCEPTOR_CLASS(player, Player);

class Interceptors {
public:
    void play(std::uint64_t trips) {
        const bool has_started = carrier_.start(trips) == weir::Status::ok;
        bench::check(has_started && transport_.wait(carrier_), "the run is complete");
    }

private:
    static weir::Node player(std::uint32_t id) { return weir::Node(id).type("player").rank(id); }

    weir::MpiTransport transport_{MPI_COMM_WORLD, {weir::MpiProgress::polled}};
    weir::Carrier carrier_{weir::Graph().add(player(0)).add(player(1)), {0, nullptr, &transport_}};
};

template <class Side>
double ns_per_trip(Side&& side, std::uint64_t trips) {
    side.play(trips / 10 + 1);
    MPI_Barrier(MPI_COMM_WORLD);
    const bench::Stopwatch watch;
    side.play(trips);
    return watch.ns() / static_cast<double>(trips);
}

}  // namespace

int main(int argc, char** argv) {
    bench::check(argc == 3, "the arguments are a side and a number of trips");
    MPI_Init(&argc, &argv);
    int rank = 0;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    const std::uint64_t trips = std::stoull(argv[2]);
    const double ns = std::string(argv[1]) == "bare" ? ns_per_trip(Bare(rank), trips)
                                                     : ns_per_trip(Interceptors(), trips);
    if (rank == 0) std::cout << ns << '\n';
    MPI_Finalize();
}
