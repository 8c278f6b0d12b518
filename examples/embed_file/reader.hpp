// The first stage: a text file to lines.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "decoder.hpp"
#include "item.hpp"

namespace embed_file {

/// A line ends with LF, CRLF, CR, or the file. Its memory is bounded, however long a line is.
class Reader {
public:
    explicit Reader(const std::string& path) : decoder_(path) {}

    /// The next line as an item with its text, or with the reason why it is not text.
    std::optional<weir::Body> next();

private:
    std::optional<char> next_byte();

    Decoder decoder_;
    std::string_view unread_;
    bool is_after_cr_ = false;
};

}  // namespace embed_file
