// Sizes as people write them.
#pragma once

#include <cstddef>
#include <string>

namespace http {

/// Reads "1048576", "64M", "64 MiB", "64mb" or "1.5g". Units are powers of 1024, as in Docker.
/// Throws std::invalid_argument for anything else, and for less than one byte.
std::size_t parse_byte_size(const std::string& text);

/// "512 bytes", "64 MiB", "1.5 GiB".
std::string format_byte_size(std::size_t bytes);

}  // namespace http
