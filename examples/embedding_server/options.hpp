// The server's own flags. ../http adds those that every server has.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "http/flags.hpp"

namespace server {

/// `flags_of` says what each means.
struct Options {
    Options();

    std::string model_dir;
    std::uint32_t instances = 1;
    std::uint32_t threads = 0;
    std::uint32_t max_batch = 32;
    std::uint32_t max_batch_tokens = 1024;
    std::uint32_t max_delay_ms = 0;
    bool length_buckets = true;
    std::uint32_t queue_limit = 4096;
    std::uint32_t max_requests = 128;
    std::uint32_t timeout_ms = 60'000;
    std::uint32_t bulk_timeout_ms = 600'000;
    std::uint32_t deadline_ms = 0;
    std::uint32_t bulk_deadline_ms = 0;
    std::size_t memory_limit = 0;
    bool memory_retry = true;
};

std::vector<http::Flag> flags_of(Options& options);

/// Fills in what depends on the machine or on other flags. Throws std::invalid_argument if two
/// flags conflict.
Options completed(Options options);

}  // namespace server
