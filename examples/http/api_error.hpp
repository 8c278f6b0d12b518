// A failure that a client is told about, in the shape that OpenAI's clients expect.
#pragma once

#include <stdexcept>
#include <string>

#include "http/message.hpp"

namespace http {

/// A kind of failure: its HTTP status, and the `code` of OpenAI's error object.
struct Failure {
    int status;
    const char* code;
};

/// The kinds that any server has. Each server adds its own.
namespace failure {
constexpr Failure invalid_http{400, "invalid_http"};
constexpr Failure invalid_json{400, "invalid_json"};
constexpr Failure invalid_request{400, "invalid_request"};
constexpr Failure model_not_found{404, "model_not_found"};
constexpr Failure unknown_url{404, "unknown_url"};
constexpr Failure request_timeout{408, "request_timeout"};
constexpr Failure no_trace{409, "trace_unavailable"};
constexpr Failure body_too_large{413, "body_too_large"};
constexpr Failure unknown_encoding{415, "invalid_http"};
constexpr Failure queue_full{429, "queue_full"};
constexpr Failure too_many_requests{429, "too_many_requests"};
constexpr Failure head_too_large{431, "invalid_http"};
constexpr Failure internal{500, "internal_error"};
constexpr Failure expired{503, "request_expired"};
}  // namespace failure

class ApiError : public std::runtime_error {
public:
    /// `param` names the field of the request at fault, if one is.
    ApiError(Failure kind, const std::string& message, std::string param = {})
        : std::runtime_error(message), kind_(kind), param_(std::move(param)) {}

    [[nodiscard]] Response response() const;

private:
    Failure kind_;
    std::string param_;
};

}  // namespace http
