// The loads that the demo shows, and that the benchmark puts on both this server and its peer.
// Each throws if an answer fails or has the wrong length. Times are in seconds.
#pragma once

#include <cstddef>
#include <vector>

#include "client/client.hpp"

namespace chat::client {

/// Lets a new server page in its weights and learn what its steps cost.
void warm_up(int port, Prompts& prompts);

/// Each of 8 clients sends so many unrelated prompts of 32 tokens in turn, for 48 tokens each.
/// Returns the tokens generated each second.
double tokens_per_second(int port, Prompts& prompts, std::size_t requests_per_client);

/// One tenant sends 40 prompts of 64 tokens, for 32 tokens each. Half a second later, another sends
/// one like them. Returns the time to its first token.
double second_tenant_wait(int port, Prompts& prompts);

struct LongPrompt {
    double longest_gap;
    double first_token;
    /// When each token of one of the two answers came, counted from the sending of the long prompt.
    std::vector<double> token_times;
};

/// Two answers stream, and a prompt of 1,500 tokens arrives.
LongPrompt long_prompt(int port, Prompts& prompts);

struct SharedPrompt {
    double last_first_token;
    std::size_t prompt_tokens;
    std::size_t cached_tokens;
};

/// 8 requests come at once. They share 400 tokens, and each has 8 of its own.
SharedPrompt shared_prompt(int port, Prompts& prompts);

}  // namespace chat::client
