// The server's command line.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace server {

/// `usage()` says what each means.
struct Options {
    Options();

    std::string host = "127.0.0.1";
    std::uint32_t port = 8080;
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
    std::size_t max_body = std::size_t{8} << 20U;
    std::size_t memory_limit = 0;
    bool memory_retry = true;
    std::uint32_t watchdog_ms = 30'000;
    bool help = false;
};

/// Throws std::invalid_argument with the flag, its value and what is wrong with it.
Options parse_options(int argc, char** argv);

std::string usage();

}  // namespace server
