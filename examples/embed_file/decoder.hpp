// A text file of any size, as pieces of UTF-8.
#pragma once

#include <iconv.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "file.hpp"

namespace embed_file {

/// Reads UTF-8, or the UTF-16 or UTF-32 that a byte-order mark announces. It throws
/// std::system_error if the file cannot be read.
class Decoder {
public:
    /// Stands for input that is not valid in its encoding. UTF-8 has no such byte.
    static constexpr char invalid = '\xff';

    explicit Decoder(const std::string& path);

    /// The next piece, which lasts until the next call. Empty at the end of the file.
    std::string_view next();

    [[nodiscard]] const char* encoding() const { return encoding_; }

    /// The share of the file that lies before the last `unread` bytes of the latest piece. Unknown
    /// for a pipe.
    [[nodiscard]] std::optional<double> share_before(std::size_t unread) const;

private:
    void read_more();
    void detect_encoding();
    void convert();

    std::string name_;
    File file_;
    std::uint64_t size_ = 0;
    bool has_ended_ = false;

    const char* encoding_ = nullptr;
    std::size_t unit_bytes_ = 1;
    std::unique_ptr<std::remove_pointer_t<iconv_t>, int (*)(iconv_t)> converter_{nullptr,
                                                                                 iconv_close};

    /// Read, and not yet converted.
    std::string raw_;
    std::string piece_;
    /// Where in the file the piece starts and ends.
    std::uint64_t piece_start_ = 0;
    std::uint64_t piece_end_ = 0;
};

}  // namespace embed_file
