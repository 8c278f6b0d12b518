// An answer's text as it grows, and how much of it a client may see so far.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace chat {

class AnswerText {
public:
    /// Adds a token's bytes. Returns false once the text has one of `stops`, and then cuts it
    /// there.
    bool add(std::string_view bytes, const std::vector<std::string>& stops);

    /// The text since the last take, but not an end that later bytes could turn into a whole
    /// character or into a stop string.
    std::string take_settled(const std::vector<std::string>& stops);

    /// All that has not been taken.
    std::string take_rest();

private:
    std::string text_;
};

}  // namespace chat
