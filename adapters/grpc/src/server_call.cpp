#include "server_call.hpp"

#include <grpcpp/support/slice.h>

#include <cstdint>

namespace weir::rpc {

RequestPtr prepared(RequestPtr request, const Service& service, const Context& context) {
    // An arrival outlasts its wait, so only one that names its round is safe to repeat.
    if (request->verb == Request::Verb::monitor_arrive && request->number == this_round &&
        service.monitor) {
        throw Malformed{"round must be above 0"};
    }
    if (context.deadline() != std::chrono::system_clock::time_point::max()) {
        request->answer_within(context.deadline() - std::chrono::system_clock::now());
    }
    return request;
}

grpc::Status encode(const Answer& answer, Bytes* output, v1::Reply message) {
    if (!answer) return {grpc::ABORTED, "the call was interrupted; send it again"};
    message.set_status(static_cast<v1::Status>(answer->status));
    message.set_message(answer->message);
    message.set_round(answer->number);
    message.set_member_count(answer->member_count);
    message.set_membership_changed(answer->membership_changed);
    message.mutable_missing()->Add(answer->missing.begin(), answer->missing.end());
    message.set_unlisted_count(answer->unlisted_count);
    message.set_body(answer->body);
    message.set_version(answer->version);
    // The slice is new and not yet shared, so it may be written to.
    const grpc::Slice bytes(message.ByteSizeLong());
    if (!message.SerializeToArray(const_cast<std::uint8_t*>(bytes.begin()),
                                  static_cast<int>(bytes.size()))) {
        return {grpc::INTERNAL, "the reply cannot be encoded"};
    }
    Bytes(&bytes, 1).Swap(output);
    return grpc::Status::OK;
}

}  // namespace weir::rpc
