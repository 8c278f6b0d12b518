#include "server_call.hpp"

#include <grpcpp/impl/codegen/proto_utils.h>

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
    bool is_own_buffer = false;
    return grpc::SerializationTraits<v1::Reply>::Serialize(message, output, &is_own_buffer);
}

}  // namespace weir::rpc
