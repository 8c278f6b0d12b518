// From the bytes that a client sent to checked values. Each function throws Malformed otherwise.
#pragma once

#include <string>

#include "request.hpp"

namespace google::protobuf::io {
class ZeroCopyInputStream;
}

namespace weir::rpc {

using Input = google::protobuf::io::ZeroCopyInputStream;

struct Malformed {
    const char* complaint;
};

struct Application {
    MemberId member;
    std::string key;
};

Application decode_join(Input& input);
/// Gives the session's key.
std::string decode_session(Input& input);
RequestPtr decode_request(Request::Verb verb, Input& input);
/// A stream's message, which names its verb and its timeout.
RequestPtr decode_streamed(Input& input);

}  // namespace weir::rpc
