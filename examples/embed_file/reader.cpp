#include "reader.hpp"

namespace embed_file {
namespace {

/// What is kept of a line. The model reads 256 tokens, which are about a sixtieth of this.
constexpr std::size_t max_line_bytes = 64 << 10;

/// Collects the start of a line, and checks all of it.
class Line {
public:
    void add(char byte) {
        has_invalid_ |= byte == Decoder::invalid;
        has_nul_ |= byte == '\0';
        const bool starts_character = (static_cast<unsigned char>(byte) & 0xc0U) != 0x80;
        is_full_ |= starts_character && text_.size() >= max_line_bytes;
        // Spaces only part words, so a run of them need not use up the room.
        const bool is_space = byte == ' ' || byte == '\t';
        if (!is_full_ && !(is_space && is_after_space_)) text_ += byte;
        is_after_space_ = is_space;
    }

    [[nodiscard]] weir::Body item(Label label, const std::string& encoding) const {
        if (has_nul_) {
            const std::string_view reason = "has a NUL character (UTF-16 needs a byte-order mark)";
            return pack(label, Content::error, reason);
        }
        return has_invalid_ ? pack(label, Content::error, "not valid " + encoding)
                            : pack(label, Content::text, text_);
    }

private:
    std::string text_;
    bool is_full_ = false;
    bool is_after_space_ = false;
    bool has_invalid_ = false;
    bool has_nul_ = false;
};

}  // namespace

std::optional<char> Reader::next_byte() {
    if (unread_.empty()) unread_ = decoder_.next();
    if (unread_.empty()) return std::nullopt;
    const char byte = unread_.front();
    unread_.remove_prefix(1);
    return byte;
}

std::optional<weir::Body> Reader::next() {
    std::optional<char> byte = next_byte();
    if (is_after_cr_ && byte == '\n') byte = next_byte();
    if (!byte) return std::nullopt;

    Line line;
    for (; byte && byte != '\n' && byte != '\r'; byte = next_byte()) {
        line.add(*byte);
    }
    is_after_cr_ = byte == '\r';
    return line.item({decoder_.share_before(unread_.size()).value_or(-1)}, decoder_.encoding());
}

}  // namespace embed_file
