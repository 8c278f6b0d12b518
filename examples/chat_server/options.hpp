// The server's flags. `flags_of` says what each field means.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "common/cores.hpp"
#include "http/flags.hpp"

namespace chat {

struct Options {
    std::string model;
    std::string weights;
    std::uint32_t context = 8192;
    std::uint32_t threads = common::usable_cores();
    std::uint32_t max_running = 256;
    std::uint32_t queue_limit = 256;
    /// llama.cpp reads 32 tokens or more at twice the rate of fewer, and two cores need 300 ms for
    /// so many. So this is above the generator's default.
    std::uint32_t gap_ms = 400;
    std::uint32_t first_token_ms = 0;
};

/// As many sequences as llama.cpp can tell apart.
constexpr std::uint32_t slot_count = 256;

std::vector<http::Flag> flags_of(Options& options);

/// Throws std::invalid_argument if the flags name two models.
std::filesystem::path model_file(const Options& options);
std::string model_name(const Options& options);

}  // namespace chat
