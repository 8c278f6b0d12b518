// What a single call and a stream have in common on the server: bytes in, and bytes out.
#pragma once

#include <grpcpp/server_context.h>
#include <grpcpp/support/byte_buffer.h>
#include <grpcpp/support/proto_buffer_reader.h>

#include <new>

#include "decode.hpp"
#include "service.hpp"
#include "weir/v1/coordinator.pb.h"

namespace weir::rpc {

using Context = grpc::CallbackServerContext;
using Bytes = grpc::ByteBuffer;

/// Runs `body(message)`, and turns its complaint about the message into an error.
template <class Body>
grpc::Status read_message(Bytes input, Body body) {
    try {
        grpc::ProtoBufferReader message(&input);
        if (!message.status().ok()) throw Malformed{"the message is malformed"};
        body(message);
        return grpc::Status::OK;
    } catch (const Malformed& malformed) {
        return {grpc::INVALID_ARGUMENT, malformed.complaint};
    } catch (const std::bad_alloc&) {
        // gRPC would swallow it, and leave a stream waiting for ever.
        return {grpc::INTERNAL, "the server is out of memory"};
    }
}

/// Holds `request` to the deadline of its call. Throws Malformed if `service` must not take it.
RequestPtr prepared(RequestPtr request, const Service& service, const Context& context);

/// `message` has whatever the answer does not.
grpc::Status encode(const Answer& answer, Bytes* output, v1::Reply message = {});

}  // namespace weir::rpc
