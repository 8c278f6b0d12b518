#include "grpc_round.hpp"

#include <grpcpp/create_channel.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <thread>

#include <weir/grpc.hpp>

#include "weir/v1/coordinator.grpc.pb.h"

namespace {

constexpr int client_count = 4;

int rounds_for(const bench::Effort& effort) {
    return effort.pick(200, 400);
}

/// Each client has a thread that calls `step(client, round)`. Gives the microseconds for a round.
template <class Step>
double us_per_round(int rounds, Step step) {
    const bench::Stopwatch watch;
    {
        std::vector<std::jthread> threads;
        for (int client = 0; client < client_count; ++client) {
            threads.emplace_back([=] {
                for (int round = 0; round < rounds; ++round) {
                    step(client, round);
                }
            });
        }
    }
    return watch.us() / rounds;
}

/// The monitor's rounds: each is one call that returns when all have made it.
class Rounds {
public:
    Rounds() : server_(options()) {
        const std::string address = "127.0.0.1:" + std::to_string(server_.start());
        for (int id = 0; id < client_count; ++id) {
            bench::check(bool(clients_.emplace_back(address, id).join(weir::forever)), "a join");
        }
        signal_when_ready();
    }

    double sample(const bench::Effort& effort) {
        const std::uint64_t first = server_.monitor().stats().round;
        return us_per_round(rounds_for(effort), [&](int client, int round) {
            const auto kind = round % 2 == 0 ? weir::RoundKind::receive : weir::RoundKind::send;
            const auto reply = clients_[client].arrive_and_wait(kind, weir::forever);
            bench::check(reply && reply.member_count == client_count, "a round of all clients");
            bench::check_equal(reply.number, first + round, "the round's number");
        });
    }

private:
    static weir::GrpcServerOptions options() {
        weir::GrpcServerOptions options;
        options.monitor.emplace().members = weir::Members::first(client_count);
        return options;
    }

    void signal_when_ready() {
        (void)monitor_.wait_ready_async(weir::forever, [this](const weir::Round& round) {
            if (round && monitor_.signal() == weir::Status::ok) signal_when_ready();
        });
    }

    weir::GrpcServer server_;
    weir::Monitor& monitor_ = server_.monitor();
    std::vector<weir::GrpcClient> clients_;
};

using Protocol = weir::v1::Coordinator;
using weir::v1::Reply;
using weir::v1::SessionRequest;

/// Answers an empty message with an empty one, through gRPC's callback API.
class EmptyService final : public Protocol::WithCallbackMethod_Heartbeat<Protocol::Service> {
public:
    grpc::ServerUnaryReactor* Heartbeat(grpc::CallbackServerContext* context, const SessionRequest*,
                                        Reply*) override {
        ++calls;
        auto* reactor = context->DefaultReactor();
        reactor->Finish(grpc::Status::OK);
        return reactor;
    }

    std::atomic<std::uint64_t> calls{0};
};

class EmptyCalls {
public:
    EmptyCalls() {
        int port = 0;
        server_ = grpc::ServerBuilder()
                      .AddListeningPort("127.0.0.1:0", grpc::InsecureServerCredentials(), &port)
                      .RegisterService(&service_)
                      .BuildAndStart();
        bench::check(server_ != nullptr, "a server on loopback");
        grpc::ChannelArguments own_connection;
        own_connection.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
        own_connection.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
        for (int client = 0; client < client_count; ++client) {
            stubs_.push_back(Protocol::NewStub(
                grpc::CreateCustomChannel("127.0.0.1:" + std::to_string(port),
                                          grpc::InsecureChannelCredentials(), own_connection)));
        }
    }

    double sample(const bench::Effort& effort) {
        const int rounds = rounds_for(effort);
        const double time = us_per_round(rounds, [&](int client, int) {
            grpc::ClientContext context;
            Reply reply;
            bench::check(stubs_[client]->Heartbeat(&context, {}, &reply).ok(), "a reply");
        });
        bench::check_equal(service_.calls.exchange(0), std::uint64_t{client_count} * rounds,
                           "calls");
        return time;
    }

private:
    EmptyService service_;
    std::unique_ptr<grpc::Server> server_;
    std::vector<std::unique_ptr<Protocol::Stub>> stubs_;
};

}  // namespace

bench::Case grpc_round() {
    return {.name = "grpc_round",
            .unit = "us",
            .better = bench::Better::lower,
            .target = 0.8,
            .weir = bench::fixture<Rounds>(),
            .peers = {{"4 empty gRPC calls", bench::fixture<EmptyCalls>()}},
            .repetitions = {21, 41},
            .note =
                "Each client is a thread with its own TCP connection on loopback. The empty "
                "calls do not wait for each other."};
}
