// The JSON of requests and responses, as OpenAI defines it.
#pragma once

#include <cstddef>
#include <ctime>
#include <string>
#include <vector>

#include "api_error.hpp"
#include "embedding/encoder.hpp"
#include "stats.hpp"
#include "timeline.hpp"

namespace server {

/// With the charset, httplib does not compress: that costs more than embedding a short text.
constexpr const char* json_type = "application/json; charset=utf-8";

/// OpenAI's own limit.
constexpr std::size_t max_texts_per_request = 2048;

struct EmbeddingRequest {
    std::string model;
    std::vector<std::string> texts;
    bool base64 = false;
};

/// Throws an ApiError that names the cause. `dimensions` is the one size a request may ask for.
EmbeddingRequest parse_embedding_request(const std::string& body, std::size_t dimensions);

std::string embeddings_json(const EmbeddingRequest& request,
                            const std::vector<embedding::Embedding>& embeddings,
                            std::size_t tokens);
std::string model_json(const std::string& name, std::time_t created);
std::string model_list_json(const std::vector<std::string>& names, std::time_t created);
std::string error_json(const ApiError& error);
std::string stats_json(const Stats& stats);
std::string timeline_json(const std::vector<Timeline::Run>& runs);

}  // namespace server
