// The client's end of a stream of requests.
#pragma once

#include <grpc/support/time.h>
#include <grpcpp/client_context.h>
#include <grpcpp/completion_queue.h>

#include <memory>

#include "weir/v1/coordinator.grpc.pb.h"

namespace weir::rpc {

/// For one thread at a time, which does gRPC's work while it waits. It uses the asynchronous API
/// because the blocking one has a deadline only for the whole stream.
class ClientStream {
public:
    explicit ClientStream(v1::Coordinator::Stub& stub) : stub_(stub) {}
    ClientStream(const ClientStream&) = delete;
    ClientStream& operator=(const ClientStream&) = delete;
    ~ClientStream();

    /// Takes metadata until the first exchange. Any thread may cancel it.
    grpc::ClientContext& context() { return context_; }

    /// Sends `request`, with the time that is left once there is a connection, and waits for its
    /// reply. After an error the stream is of no more use.
    grpc::Status exchange(v1::Request& request, gpr_timespec deadline, v1::Reply* reply);

private:
    /// Whether that many operations all succeeded. Cancels the stream at the deadline.
    bool await(int operations, gpr_timespec deadline);
    grpc::Status finish(gpr_timespec deadline);

    v1::Coordinator::Stub& stub_;
    grpc::CompletionQueue completions_;
    grpc::ClientContext context_;
    std::unique_ptr<grpc::ClientAsyncReaderWriter<v1::Request, v1::Reply>> call_;
    /// Whether it has given a reply, and no error since.
    bool is_in_use_ = false;
};

}  // namespace weir::rpc
