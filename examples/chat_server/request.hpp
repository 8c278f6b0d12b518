// What a client asks for, read from the JSON of OpenAI's two completion APIs.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "chat_template.hpp"
#include "http/message.hpp"
#include "model.hpp"

namespace chat {

enum class Api { chat, text };

/// The most answers to one request, over all of its prompts.
constexpr std::uint32_t max_answers = 128;

struct CompletionRequest {
    Api api = Api::chat;
    std::uint64_t tenant = 0;
    /// A chat has one.
    std::vector<Tokens> prompts;
    std::uint32_t answers_per_prompt = 1;
    /// 0 is as many as the context leaves.
    std::uint32_t max_tokens = 0;
    Sampling sampling;
    std::vector<std::string> stops;
    bool is_stream = false;
    bool streams_usage = false;

    [[nodiscard]] std::uint32_t answer_count() const {
        return static_cast<std::uint32_t>(prompts.size()) * answers_per_prompt;
    }
    /// The field that an error in a prompt names.
    [[nodiscard]] const char* prompt_field() const {
        return api == Api::chat ? "messages" : "prompt";
    }
};

/// Both throw an ApiError that names a field that is wrong, or that the server cannot honour.
CompletionRequest read_chat_request(const http::Request& request, const Model& model,
                                    const ChatTemplate& chat_template);
CompletionRequest read_text_request(const http::Request& request, const Model& model);

}  // namespace chat
