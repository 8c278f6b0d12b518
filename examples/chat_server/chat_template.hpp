// Turns a conversation into a prompt, with the Jinja template that is in the model's file.
#pragma once

#include <string>
#include <vector>

#include "model.hpp"

namespace chat {

struct Message {
    std::string role;
    std::string content;
};

/// Any thread may call it. The model must outlive it.
class ChatTemplate {
public:
    explicit ChatTemplate(const Model& model) : model_(model) {}

    /// Only the template makes special tokens. A message that spells one stays text, and so cannot
    /// end its own turn and pose as the system. Throws an ApiError if the template refuses.
    [[nodiscard]] Tokens prompt_of(std::vector<Message> messages) const;

private:
    [[nodiscard]] std::string render(const std::vector<Message>& messages) const;

    const Model& model_;
};

}  // namespace chat
