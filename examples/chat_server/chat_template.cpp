#include "chat_template.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "http/api_error.hpp"
#include "template_shim/template_shim.h"

namespace chat {
namespace {

/// Marks a place that no token may span. Unicode keeps U+FDD0 and U+FDEF for a program's own use.
constexpr std::string_view cut = "\xEF\xB7\x90\xEF\xB7\xAF";

/// Puts a cut after the first character of each `spelling` in `text`.
std::string cut_up(std::string_view text, std::string_view spelling) {
    const auto starts_character = [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; };
    const auto first_size = static_cast<std::size_t>(
        std::find_if(spelling.begin() + 1, spelling.end(), starts_character) - spelling.begin());
    std::string result;
    for (std::size_t at = 0; (at = text.find(spelling)) != text.npos;) {
        result.append(text.substr(0, at + first_size)).append(cut);
        text.remove_prefix(at + first_size);
    }
    return result.append(text);
}

template_text view(std::string_view text) {
    return {text.data(), text.size()};
}

[[noreturn]] void refuse(const std::string& why) {
    throw http::ApiError(http::failure::invalid_request, why, "messages");
}

}  // namespace

Tokens ChatTemplate::prompt_of(std::vector<Message> messages) const {
    for (auto& [role, content] : messages) {
        for (const std::string& spelling : model_.special_spellings()) {
            if (content.find(spelling) != content.npos) content = cut_up(content, spelling);
        }
    }
    const std::string text = render(messages);
    Tokens prompt;
    for (std::size_t start = 0, end = 0; start < text.size(); start = end + cut.size()) {
        end = std::min(text.find(cut, start), text.size());
        const Tokens part = model_.tokenise(std::string_view(text).substr(start, end - start));
        prompt.insert(prompt.end(), part.begin(), part.end());
    }
    return model_.begun(std::move(prompt));
}

std::string ChatTemplate::render(const std::vector<Message>& messages) const {
    const char* source = llama_model_chat_template(model_.weights(), nullptr);
    if (source == nullptr) refuse(model_.name() + " has no chat template; use /v1/completions");

    const auto spelling = [&](llama_token token) {
        return view(token == LLAMA_TOKEN_NULL ? ""
                                              : llama_vocab_get_text(model_.vocabulary(), token));
    };
    std::vector<template_message> views;
    for (const auto& [role, content] : messages) {
        views.push_back({view(role), view(content)});
    }
    const template_input input{view(source), spelling(llama_vocab_bos(model_.vocabulary())),
                               spelling(llama_vocab_eos(model_.vocabulary())), views.data(),
                               views.size()};
    const auto take = [](void* out, template_text given) {
        static_cast<std::string*>(out)->assign(given.data, given.size);
    };
    std::string text;
    if (!template_render(&input, take, &text)) refuse("the model's chat template says: " + text);
    return text;
}

}  // namespace chat
