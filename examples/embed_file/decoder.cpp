#include "decoder.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

namespace embed_file {
namespace {

using namespace std::string_view_literals;

constexpr std::size_t read_bytes = 64 << 10;

struct Encoding {
    const char* name;
    std::string_view mark;
    std::size_t unit_bytes;
};

// The first that matches counts, and the mark of UTF-32LE begins with that of UTF-16LE.
constexpr std::array<Encoding, 6> encodings{{
    {"UTF-32LE", "\xff\xfe\0\0"sv, 4},
    {"UTF-32BE", "\0\0\xfe\xff"sv, 4},
    {"UTF-16LE", "\xff\xfe", 2},
    {"UTF-16BE", "\xfe\xff", 2},
    {"UTF-8", "\xef\xbb\xbf", 1},
    {"UTF-8", "", 1},
}};

bool starts_with(std::string_view text, std::string_view start) {
    return text.substr(0, start.size()) == start;
}

}  // namespace

Decoder::Decoder(const std::string& path)
    : name_(path == "-" ? "standard input" : path), file_(open_file(path, "rb")) {
    struct stat status = {};
    if (!file_ || fstat(fileno(file_.get()), &status) != 0) throw_errno("cannot read", name_);
    size_ = S_ISREG(status.st_mode) ? static_cast<std::uint64_t>(status.st_size) : 0;
    detect_encoding();
}

// Unlike fread, this takes what a pipe has now.
void Decoder::read_more() {
    const std::size_t kept = raw_.size();
    raw_.resize(kept + read_bytes);
    ssize_t count = 0;
    do {
        count = read(fileno(file_.get()), &raw_[kept], read_bytes);
    } while (count < 0 && errno == EINTR);
    if (count < 0) throw_errno("cannot read", name_);
    raw_.resize(kept + static_cast<std::size_t>(count));
    has_ended_ = count == 0;
}

void Decoder::detect_encoding() {
    for (const Encoding& encoding : encodings) {
        while (!has_ended_ && raw_.size() < encoding.mark.size() &&
               starts_with(encoding.mark, raw_)) {
            read_more();
        }
        if (!starts_with(raw_, encoding.mark)) continue;

        iconv_t converter = iconv_open("UTF-8", encoding.name);
        if (reinterpret_cast<std::intptr_t>(converter) == -1) {
            throw_errno("cannot decode", encoding.name);
        }
        converter_.reset(converter);
        encoding_ = encoding.name;
        unit_bytes_ = encoding.unit_bytes;
        piece_end_ = encoding.mark.size();
        raw_.erase(0, encoding.mark.size());
        return;
    }
}

std::string_view Decoder::next() {
    convert();
    while (piece_.empty() && !has_ended_) {
        read_more();
        convert();
    }
    return piece_;
}

void Decoder::convert() {
    // Room for the worst case, in which two bytes of UTF-16 become three.
    piece_.resize(2 * raw_.size());
    char* in = raw_.data();
    char* out = piece_.data();
    std::size_t in_left = raw_.size();
    std::size_t out_left = piece_.size();
    while (in_left > 0 && iconv(converter_.get(), &in, &in_left, &out, &out_left) == SIZE_MAX) {
        const bool needs_more_input = errno == EINVAL;
        if (needs_more_input && !has_ended_) break;
        const std::size_t skipped = std::min(unit_bytes_, in_left);
        in += skipped;
        in_left -= skipped;
        *out++ = invalid;
        --out_left;
    }
    piece_.resize(piece_.size() - out_left);
    piece_start_ = piece_end_;
    piece_end_ += raw_.size() - in_left;
    raw_.erase(0, raw_.size() - in_left);
}

std::optional<double> Decoder::share_before(std::size_t unread) const {
    if (size_ == 0) return std::nullopt;
    const std::uint64_t unread_in_file =
        unread == 0 ? 0 : (piece_end_ - piece_start_) * unread / piece_.size();
    return std::min(1.0,
                    static_cast<double>(piece_end_ - unread_in_file) / static_cast<double>(size_));
}

}  // namespace embed_file
