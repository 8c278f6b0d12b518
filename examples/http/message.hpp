// A request and a response, as a handler sees them.
#pragma once

#include <cstdint>
#include <map>
#include <string>

namespace http {

constexpr const char* json_type = "application/json; charset=utf-8";

/// It has no other headers, so that no handler can keep or show the client's key.
struct Request {
    std::string method;
    /// Without the query, and with its percent escapes decoded.
    std::string path;
    std::map<std::string, std::string> query;
    std::string content_type;
    /// Whole and decompressed.
    std::string body;
    /// The same for all requests with one bearer key, and 0 for those with none. It is below 2^53,
    /// so JSON holds it exactly. It may be shown, since the key cannot be worked out from it.
    std::uint64_t tenant = 0;
};

struct Response {
    std::string body;
    std::string content_type = json_type;
    int status = 200;
};

}  // namespace http
