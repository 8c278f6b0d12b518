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
    RequestPtr request;
    if (verb == Request::Verb::call) {
        auto message = parse<v1::CallRequest>(input);
        request = new_request(message.id(), verb, message.round());
        request->name = checked_name(message.phase());
        request->call.request = std::move(*message.mutable_body());
    } else if (verb == Request::Verb::arrive) {
        const auto message = parse<v1::ArriveRequest>(input);
        request = new_request(message.id(), verb, message.round());
        request->name = checked_name(message.phase());
    } else if (verb == Request::Verb::read) {
        const auto message = parse<v1::ReadRequest>(input);
        request = new_request(message.id(), verb, message.after_version());
        request->name = checked_name(message.name());
    } else {
        const auto message = parse<v1::MonitorArriveRequest>(input);
        require(v1::RoundKind_IsValid(message.kind()), "kind is not a RoundKind");
        request = new_request(message.id(), verb, message.round());
        request->round_kind = static_cast<RoundKind>(message.kind());
    }
    return request;
}

}  // namespace weir::rpc
