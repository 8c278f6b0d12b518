#include "grpc_round.hpp"

#include <grpcpp/create_channel.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>

#include <atomic>
#include <deque>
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
using weir::v1::Request;
using weir::v1::SessionRequest;

/// Answers each empty message of a stream with an empty one.
class EmptyStream final : public grpc::ServerBidiReactor<Request, Reply> {
public:
    explicit EmptyStream(std::atomic<std::uint64_t>& answered) : answered_(answered) {
        StartRead(&request_);
    }

    void OnReadDone(bool has_message) override {
        if (!has_message) return Finish(grpc::Status::OK);
        ++answered_;
        StartWrite(&reply_);
    }
    void OnWriteDone(bool) override { StartRead(&request_); }
    void OnDone() override { delete this; }

private:
    std::atomic<std::uint64_t>& answered_;
    Request request_;
    Reply reply_;
};

/// Answers an empty message with an empty one, through gRPC's callback API.
class EmptyService final : public Protocol::WithCallbackMethod_Heartbeat<
                               Protocol::WithCallbackMethod_Requests<Protocol::Service>> {
public:
    grpc::ServerUnaryReactor* Heartbeat(grpc::CallbackServerContext* context, const SessionRequest*,
                                        Reply*) override {
        ++answered;
        auto* reactor = context->DefaultReactor();
        reactor->Finish(grpc::Status::OK);
        return reactor;
    }

    grpc::ServerBidiReactor<Request, Reply>* Requests(grpc::CallbackServerContext*) override {
        return new EmptyStream(answered);
    }

    std::atomic<std::uint64_t> answered{0};
};

class CallingClient {
public:
    explicit CallingClient(const std::shared_ptr<grpc::Channel>& channel) : stub_(channel) {}

    bool exchange() {
        grpc::ClientContext context;
        Reply reply;
        return stub_.Heartbeat(&context, {}, &reply).ok();
    }

private:
    Protocol::Stub stub_;
};

class StreamingClient {
public:
    explicit StreamingClient(const std::shared_ptr<grpc::Channel>& channel) : stub_(channel) {}
    ~StreamingClient() {
        stream_->WritesDone();
        stream_->Finish();
    }

    bool exchange() {
        Reply reply;
        return stream_->Write({}) && stream_->Read(&reply);
    }

private:
    Protocol::Stub stub_;
    grpc::ClientContext context_;
    std::unique_ptr<grpc::ClientReaderWriter<Request, Reply>> stream_ = stub_.Requests(&context_);
};

template <class Client>
class EmptyMessages {
public:
    EmptyMessages() {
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
            clients_.emplace_back(grpc::CreateCustomChannel("127.0.0.1:" + std::to_string(port),
                                                            grpc::InsecureChannelCredentials(),
                                                            own_connection));
        }
    }

    double sample(const bench::Effort& effort) {
        const int rounds = rounds_for(effort);
        const double time = us_per_round(
            rounds, [&](int client, int) { bench::check(clients_[client].exchange(), "a reply"); });
        bench::check_equal(service_.answered.exchange(0), std::uint64_t{client_count} * rounds,
                           "messages");
        return time;
    }

private:
    EmptyService service_;
    std::unique_ptr<grpc::Server> server_;
    std::deque<Client> clients_;
};

}  // namespace

bench::Case grpc_round() {
    return {.name = "grpc_round",
            .unit = "us",
            .better = bench::Better::lower,
            .target = 1,
            .weir = bench::fixture<Rounds>(),
            .peers = {{"4 empty gRPC calls", bench::fixture<EmptyMessages<CallingClient>>()}},
            .repetitions = {21, 41},
            .note =
                "Each client is a thread with its own TCP connection on loopback. The empty "
                "calls do not wait for each other. Weir's clients keep a stream open instead of "
                "starting calls."};
}

bench::Case grpc_round_floor() {
    return {.name = "grpc_round_floor",
            .unit = "us",
            .better = bench::Better::lower,
            .target = std::nullopt,
            .weir = bench::fixture<Rounds>(),
            .peers = {{"4 empty exchanges on streams",
                       bench::fixture<EmptyMessages<StreamingClient>>()}},
            .repetitions = {11, 41},
            .note = "The peer keeps its streams open too."};
}
