// JSON in and out. It is slow to compile, so a server includes it only where it needs it.
#pragma once

#include <cstddef>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>

#include "http/api_error.hpp"
#include "http/message.hpp"

namespace http {

/// With `float` numbers, which print in half the digits of the same value as a double.
using Json = nlohmann::basic_json<std::map, std::vector, std::string, bool, std::int64_t,
                                  std::uint64_t, float>;

/// Replaces bad UTF-8, which an error message may quote.
std::string to_text(const Json& json);

/// Reads a request's body, or throws an ApiError that names the cause. A body of nothing but
/// brackets would take a hundred times its size, so past `max_values` it throws `too_many`.
Json parse_object(const Request& request, std::size_t max_values, const ApiError& too_many);

}  // namespace http
