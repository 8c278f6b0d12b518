#include "answer_text.hpp"

#include <algorithm>
#include <utility>

namespace chat {
namespace {

/// The size of the longest end of `text` with which `stop` begins.
std::size_t begun_stop(std::string_view text, std::string_view stop) {
    std::size_t size = std::min(text.size(), stop.size());
    while (size > 0 && text.substr(text.size() - size) != stop.substr(0, size)) {
        --size;
    }
    return size;
}

/// The size of the unfinished UTF-8 character with which `text` ends, or 0.
std::size_t begun_character(std::string_view text) {
    for (std::size_t size = 1; size <= std::min<std::size_t>(3, text.size()); ++size) {
        const auto byte = static_cast<unsigned char>(text[text.size() - size]);
        if (byte < 0x80) return 0;
        if (byte >= 0xC0) return size < (byte >= 0xF0 ? 4U : byte >= 0xE0 ? 3U : 2U) ? size : 0;
    }
    return 0;
}

}  // namespace

bool AnswerText::add(std::string_view bytes, const std::vector<std::string>& stops) {
    const std::size_t old_size = text_.size();
    text_ += bytes;
    std::size_t first = text_.npos;
    for (const std::string& stop : stops) {
        first = std::min(first, text_.find(stop, old_size - std::min(old_size, stop.size())));
    }
    if (first != text_.npos) text_.resize(first);
    return first == text_.npos;
}

std::string AnswerText::take_settled(const std::vector<std::string>& stops) {
    std::size_t held = begun_character(text_);
    for (const std::string& stop : stops) {
        held = std::max(held, begun_stop(text_, stop));
    }
    std::string settled = text_.substr(0, text_.size() - held);
    text_.erase(0, settled.size());
    return settled;
}

std::string AnswerText::take_rest() {
    return std::exchange(text_, {});
}

}  // namespace chat
