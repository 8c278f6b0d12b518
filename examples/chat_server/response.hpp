// The JSON that the server sends.
#pragma once

#include <cstddef>
#include <ctime>
#include <string>
#include <vector>

#include "request.hpp"
#include "step_log.hpp"

namespace chat {

/// What all the objects of one response have in common.
struct Heading {
    Heading(const CompletionRequest& request, std::string model_name);

    Api api;
    bool streams_usage;
    std::string model;
    std::string id;
    std::time_t created = std::time(nullptr);
};

/// An answer, or in a stream the next part of one.
struct Choice {
    std::size_t index = 0;
    std::string text;
    /// Null until the answer has ended.
    const char* finish_reason = nullptr;
};

struct Usage {
    std::size_t prompt_tokens = 0;
    std::size_t cached_tokens = 0;
    std::size_t completion_tokens = 0;
};

std::string whole_json(const Heading& heading, const std::vector<Choice>& choices,
                       const Usage& usage);

/// The first chunk of a chat's answer has its role too.
std::string chunk_json(const Heading& heading, const Choice& part, bool is_first);
std::string usage_chunk_json(const Heading& heading, const Usage& usage);

std::string steps_json(const std::vector<StepLog::Entry>& steps);

}  // namespace chat
