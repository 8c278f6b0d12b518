// A text file of any size, as pieces of UTF-8.
#pragma once

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "file.hpp"

struct UConverter;

namespace embed_file {

/// Reads UTF-8, or the UTF-16 or UTF-32 that a byte-order mark announces. ICU knows the marks and
/// does the decoding. It throws std::system_error if the file cannot be read.
class Decoder {
public:
    /// Stands for input that is not valid in its encoding. UTF-8 has no such byte.
    static constexpr char invalid = '\xff';

    explicit Decoder(const std::string& path);
    Decoder(const Decoder&) = delete;
    Decoder& operator=(const Decoder&) = delete;

    /// The next piece, which lasts until the next call. Empty at the end of the file.
    std::string_view next();

    [[nodiscard]] const char* encoding() const { return encoding_; }

    /// The share of the file that lies before the last `unread` bytes of the latest piece. Unknown
    /// for a pipe.
    [[nodiscard]] std::optional<double> share_before(std::size_t unread) const;

private:
    using Converter = std::unique_ptr<UConverter, void (*)(UConverter*)>;

    void read_more();
    void convert();

    std::string name_;
    File file_;
    std::uint64_t size_ = 0;
    bool has_ended_ = false;

    const char* encoding_ = nullptr;
    Converter from_;
    Converter to_;
    /// ICU converts by way of UTF-16, and keeps here what it has not yet passed on.
    std::array<char16_t, 1024> pivot_{};
    char16_t* pivot_start_ = pivot_.data();
    char16_t* pivot_end_ = pivot_.data();

    /// Read, and not yet converted.
    std::string raw_;
    std::string piece_;
    /// Where in the file the piece starts and ends.
    std::uint64_t piece_start_ = 0;
    std::uint64_t piece_end_ = 0;
};

}  // namespace embed_file
