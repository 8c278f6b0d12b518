// The JSON of requests and responses, as OpenAI defines it.
#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include "embedding/encoder.hpp"
#include "http/message.hpp"
#include "stats.hpp"
#include "timeline.hpp"

namespace server {

/// OpenAI's own limit.
constexpr std::size_t max_texts_per_request = 2048;

struct EmbeddingRequest {
    std::string model;
    std::vector<std::string> texts;
    bool base64 = false;
};

struct Embedded {
    std::string model;
    bool base64 = false;
    std::vector<embedding::Embedding> embeddings;
    std::size_t tokens = 0;
};

/// Throws an ApiError that names the cause. `dimensions` is the one size a request may ask for.
EmbeddingRequest parse_embedding_request(const http::Request& request, std::size_t dimensions);

std::string embeddings_json(const Embedded& result);
std::string stats_json(const Stats& stats);
std::string timeline_json(const std::vector<Timeline::Run>& runs);

}  // namespace server
