// The server's end of the streams of requests.
#pragma once

#include <grpcpp/support/server_callback.h>

#include <memory>
#include <mutex>
#include <unordered_map>

#include "server_call.hpp"

namespace weir::rpc {

/// Must outlive gRPC's server.
class ServerStreams {
public:
    using Reactor = grpc::ServerBidiReactor<Bytes, Bytes>;

    /// Serves a new stream, or ends it with `admission` if that is an error.
    Reactor* open(Service& service, const Context& context, const grpc::Status& admission);

    /// Ends every stream, now or after the reply that it owes, and those that open later. gRPC's
    /// shutdown would wait for the idle ones.
    void end_all();

private:
    class Stream;

    void forget(const Stream& stream);

    std::mutex mutex_;
    std::unordered_map<const Stream*, std::shared_ptr<Stream>> streams_;
    bool has_ended_ = false;
};

}  // namespace weir::rpc
