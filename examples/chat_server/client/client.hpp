// Streams an answer from any server with OpenAI's API, and notes when each part came.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "http/client/client.hpp"

namespace chat::client {

using Clock = std::chrono::steady_clock;

inline double seconds(Clock::duration length) {
    return std::chrono::duration<double>(length).count();
}

struct Stream {
    Clock::time_point sent = Clock::now();
    /// Of each event that had text.
    std::vector<Clock::time_point> arrivals;
    std::size_t prompt_tokens = 0;
    std::size_t cached_tokens = 0;
    std::size_t completion_tokens = 0;

    /// In seconds.
    [[nodiscard]] double first_token() const { return seconds(arrivals.at(0) - sent); }
    [[nodiscard]] std::vector<double> gaps() const;
};

using OnText = std::function<void(std::string_view)>;

// Both ask for the likeliest tokens, and throw std::runtime_error if the server refuses or fails.

Stream ask(http::Client& connection, const std::string& question, const OnText& on_text);

/// Continues `prompt` for exactly so many tokens. Fills `stream` as it goes, so that a caller who
/// hangs up keeps what came.
void complete(http::Client& connection, const std::string& prompt, std::size_t tokens,
              Stream& stream, const OnText& on_text = {});

/// Makes prompts of common words in a random order. Each word is one token in most vocabularies.
class Prompts {
public:
    explicit Prompts(unsigned seed) : random_(seed) {}

    std::string next(std::size_t words);

private:
    std::mt19937 random_;
};

}  // namespace chat::client
