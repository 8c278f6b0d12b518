// Puts a ServerProcess under load, and checks every answer.
#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <vector>

#include "client/client.hpp"

namespace client {

/// 64 everyday sentences of about 12 tokens.
std::vector<std::string> sample_sentences();

/// `count` different texts, each of `length` sample sentences.
std::vector<std::string> sample_paragraphs(std::size_t count, std::size_t length);

/// Texts, and the embeddings that `reference` gives them.
struct Workload {
    Workload(const ServerProcess& reference, std::vector<std::string> all);

    std::vector<std::string> texts;
    std::vector<Embedding> expected;
};

struct Load {
    /// Each sends one text at a time, and the next as soon as it has the answer.
    std::size_t clients;
    std::size_t requests;
    /// A client stops at its first answer after this.
    std::chrono::seconds time_limit;
};

struct LoadResult {
    /// Of the requests that succeeded, in ascending order.
    std::vector<double> latencies_ms;
    /// The messages of those that did not.
    std::vector<std::string> refusals;
    double seconds = 0;

    [[nodiscard]] double texts_per_second() const;
    [[nodiscard]] double percentile_ms(std::size_t percent) const;
};

/// Sends the workload's texts in turn. Throws if an answer is missing or wrong.
LoadResult run_load(const ServerProcess& server, const Workload& workload, const Load& load);

}  // namespace client
