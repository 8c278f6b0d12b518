#include "decode.hpp"

#include "weir/v1/coordinator.pb.h"

namespace weir::rpc {
namespace {

void require(bool holds, const char* complaint) {
    if (!holds) throw Malformed{complaint};
}

template <class Message>
Message parse(Input& input) {
    Message message;
    require(message.ParseFromZeroCopyStream(&input), "the message is malformed");
    return message;
}

const std::string& checked_key(const std::string& key) {
    require(key.size() >= 16 && key.size() <= 64, "session must have 16 to 64 bytes");
    return key;
}

const std::string& checked_name(const std::string& name) {
    require(!name.empty() && name.size() <= 1024 && name.find('\0') == std::string::npos,
            "a name must have 1 to 1024 bytes, none of them 0");
    return name;
}

RequestPtr new_request(const v1::RequestId& id, Request::Verb verb, std::uint64_t number) {
    require(id.sequence() > 0, "id.sequence must be above 0");
    auto request = std::make_shared<Request>();
    request->key = checked_key(id.session());
    request->sequence = id.sequence();
    request->verb = verb;
    request->number = number;
    return request;
}

RequestPtr to_request(v1::CallRequest message) {
    auto request = new_request(message.id(), Request::Verb::call, message.round());
    request->name = checked_name(message.phase());
    request->call.request = std::move(*message.mutable_body());
    return request;
}

RequestPtr to_request(const v1::ArriveRequest& message) {
    auto request = new_request(message.id(), Request::Verb::arrive, message.round());
    request->name = checked_name(message.phase());
    return request;
}

RequestPtr to_request(const v1::ReadRequest& message) {
    auto request = new_request(message.id(), Request::Verb::read, message.after_version());
    request->name = checked_name(message.name());
    return request;
}

RequestPtr to_request(const v1::MonitorArriveRequest& message) {
    require(v1::RoundKind_IsValid(message.kind()), "kind is not a RoundKind");
    auto request = new_request(message.id(), Request::Verb::monitor_arrive, message.round());
    request->round_kind = static_cast<RoundKind>(message.kind());
    return request;
}

RequestPtr to_request(v1::Request& message) {
    if (message.has_call()) return to_request(std::move(*message.mutable_call()));
    if (message.has_arrive()) return to_request(message.arrive());
    if (message.has_read()) return to_request(message.read());
    require(message.has_monitor_arrive(), "verb is not set, or is unknown to this server");
    return to_request(message.monitor_arrive());
}

}  // namespace

Application decode_join(Input& input) {
    const auto message = parse<v1::JoinRequest>(input);
    require(message.member() != no_member, "member must not be 2^64 - 1");
    return {message.member(), checked_key(message.session())};
}

std::string decode_session(Input& input) {
    return checked_key(parse<v1::SessionRequest>(input).session());
}

RequestPtr decode_request(Request::Verb verb, Input& input) {
    if (verb == Request::Verb::call) return to_request(parse<v1::CallRequest>(input));
    if (verb == Request::Verb::arrive) return to_request(parse<v1::ArriveRequest>(input));
    if (verb == Request::Verb::read) return to_request(parse<v1::ReadRequest>(input));
    return to_request(parse<v1::MonitorArriveRequest>(input));
}

RequestPtr decode_streamed(Input& input) {
    auto message = parse<v1::Request>(input);
    auto request = to_request(message);
    const std::uint64_t timeout_ns = message.timeout_ns();
    if (timeout_ns != 0 && timeout_ns <= static_cast<std::uint64_t>(longest_timeout.count())) {
        request->answer_within(std::chrono::nanoseconds(timeout_ns));
    }
    return request;
}

}  // namespace weir::rpc
