// The client's stream, against a server that is not Weir's.
#include <grpcpp/grpcpp.h>

#include "client_stream.hpp"
#include "support.hpp"

namespace {

namespace v1 = weir::v1;

/// Answers each request with its timeout, and with `message`.
struct Echo final : v1::Coordinator::Service {
    grpc::Status Requests(grpc::ServerContext* /*context*/,
                          grpc::ServerReaderWriter<v1::Reply, v1::Request>* stream) override {
        for (v1::Request request; stream->Read(&request);) {
            v1::Reply reply;
            reply.set_version(request.timeout_ns());
            reply.set_message(message);
            stream->Write(reply);
        }
        return grpc::Status::OK;
    }

    std::unique_ptr<grpc::Server> serve() {
        grpc::ServerBuilder builder;
        builder.AddListeningPort(address, grpc::InsecureServerCredentials()).RegisterService(this);
        return builder.BuildAndStart();
    }

    std::string message;
    TemporaryFolder folder;
    std::string address = "unix:" + folder / "socket";
    std::shared_ptr<grpc::Channel> channel =
        grpc::CreateChannel(address, grpc::InsecureChannelCredentials());
    v1::Coordinator::Stub stub{channel};
};

gpr_timespec in_seconds(int seconds) {
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC), gpr_time_from_seconds(seconds, GPR_TIMESPAN));
}

}  // namespace

TEST(a_reply_that_does_not_parse_is_an_error_and_no_hang) {
    Echo echo;
    echo.message = "\xff is not UTF-8";
    const auto server = echo.serve();
    weir::rpc::ClientStream stream(echo.stub);
    v1::Request request;
    v1::Reply reply;
    const auto status = stream.exchange(request, in_seconds(60), &reply);
    CHECK_EQ(status.error_message(), "the server gave no valid reply");
}

TEST(a_requests_timeout_leaves_out_the_time_to_connect) {
    Echo echo;
    const gpr_timespec deadline = in_seconds(60);
    auto told_ns = std::async(std::launch::async, [&] {
        weir::rpc::ClientStream stream(echo.stub);
        stream.context().set_wait_for_ready(true);
        v1::Request request;
        v1::Reply reply;
        CHECK(stream.exchange(request, deadline, &reply).ok());
        return reply.version();
    });
    WAIT_UNTIL(echo.channel->GetState(false) == GRPC_CHANNEL_TRANSIENT_FAILURE);
    const gpr_timespec left = gpr_time_sub(deadline, gpr_now(GPR_CLOCK_MONOTONIC));
    const auto server = echo.serve();
    const auto timeout_ns = static_cast<std::int64_t>(told_ns.get());
    CHECK(timeout_ns > 0 && timeout_ns <= left.tv_sec * GPR_NS_PER_SEC + left.tv_nsec);
}
