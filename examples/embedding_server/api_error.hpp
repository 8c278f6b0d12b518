// A failure that a client is told about.
#pragma once

#include <stdexcept>
#include <string>

namespace server {

/// A kind of failure: its HTTP status, and the `code` of OpenAI's error object.
struct Failure {
    int status;
    const char* code;
};

namespace failure {
constexpr Failure invalid_json{400, "invalid_json"};
constexpr Failure invalid_request{400, "invalid_request"};
constexpr Failure text_exceeds_memory{400, "text_exceeds_memory"};
constexpr Failure model_not_found{404, "model_not_found"};
constexpr Failure unknown_url{404, "unknown_url"};
constexpr Failure no_trace{409, "trace_unavailable"};
constexpr Failure body_too_large{413, "body_too_large"};
constexpr Failure queue_full{429, "queue_full"};
constexpr Failure too_many_requests{429, "too_many_requests"};
constexpr Failure internal{500, "internal_error"};
constexpr Failure expired{503, "request_expired"};
constexpr Failure out_of_memory{503, "out_of_memory"};
}  // namespace failure

class ApiError : public std::runtime_error {
public:
    /// `param` is a literal that names the field of the request at fault, if one is.
    ApiError(Failure kind, const std::string& message, const char* param = nullptr)
        : std::runtime_error(message), kind_(kind), param_(param) {}

    [[nodiscard]] Failure kind() const { return kind_; }
    [[nodiscard]] const char* param() const { return param_; }

private:
    Failure kind_;
    const char* param_;
};

}  // namespace server
