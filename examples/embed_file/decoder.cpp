#include "decoder.hpp"

#include <sys/stat.h>
#include <unicode/ucnv.h>
#include <unicode/ucnv_cb.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

namespace embed_file {
namespace {

constexpr std::size_t read_bytes = 64 << 10;
constexpr std::size_t longest_mark = 4;

void require(UErrorCode status) {
    if (U_FAILURE(status)) throw std::runtime_error(std::string("ICU: ") + u_errorName(status));
}

/// ICU's own stand-in for bad input is U+FFFD, which a valid file may hold too. This writes half a
/// surrogate pair instead, which then fails as UTF-8 and so becomes Decoder::invalid.
void mark_invalid(const void* /*context*/, UConverterToUnicodeArgs* output, const char* /*bytes*/,
                  std::int32_t /*count*/, UConverterCallbackReason reason, UErrorCode* status) {
    if (reason > UCNV_IRREGULAR) return;
    constexpr char16_t half = 0xdc00;
    *status = U_ZERO_ERROR;
    ucnv_cbToUWriteUChars(output, &half, 1, 0, status);
}

}  // namespace

Decoder::Decoder(const std::string& path)
    : name_(path == "-" ? "standard input" : path),
      file_(open_file(path, "rb")),
      from_(nullptr, ucnv_close),
      to_(nullptr, ucnv_close) {
    struct stat about = {};
    if (!file_ || fstat(fileno(file_.get()), &about) != 0) throw_errno("cannot read", name_);
    size_ = S_ISREG(about.st_mode) ? static_cast<std::uint64_t>(about.st_size) : 0;
    // A pipe may hold one short line and nothing more until that is answered.
    while (!has_ended_ && raw_.size() < longest_mark && raw_.find_first_of("\r\n") == raw_.npos) {
        read_more();
    }

    UErrorCode status = U_ZERO_ERROR;
    std::int32_t mark_bytes = 0;
    const auto count = static_cast<std::int32_t>(raw_.size());
    encoding_ = ucnv_detectUnicodeSignature(raw_.data(), count, &mark_bytes, &status);
    // The mark of UTF-7 is "+/v8", with which ordinary text may start.
    if (encoding_ == nullptr || encoding_ == std::string_view("UTF-7")) {
        encoding_ = "UTF-8";
        mark_bytes = 0;
    }
    piece_end_ = static_cast<std::uint64_t>(mark_bytes);
    raw_.erase(0, piece_end_);

    from_.reset(ucnv_open(encoding_, &status));
    to_.reset(ucnv_open("UTF-8", &status));
    ucnv_setToUCallBack(from_.get(), mark_invalid, nullptr, nullptr, nullptr, &status);
    ucnv_setSubstChars(to_.get(), &invalid, 1, &status);
    require(status);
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

std::string_view Decoder::next() {
    convert();
    while (piece_.empty() && !has_ended_) {
        read_more();
        convert();
    }
    return piece_;
}

void Decoder::convert() {
    // Each byte gives at most one character, and ICU may hold the start of another.
    piece_.resize(U8_MAX_LENGTH * (raw_.size() + 1));
    const char* in = raw_.data();
    char* out = piece_.data();
    UErrorCode status = U_ZERO_ERROR;
    ucnv_convertEx(to_.get(), from_.get(), &out, out + piece_.size(), &in, in + raw_.size(),
                   pivot_.data(), &pivot_start_, &pivot_end_, pivot_.data() + pivot_.size(),
                   /* reset */ false, /* flush */ has_ended_, &status);
    require(status);
    piece_.resize(static_cast<std::size_t>(out - piece_.data()));
    piece_start_ = piece_end_;
    piece_end_ += raw_.size();
    raw_.clear();
}

std::optional<double> Decoder::share_before(std::size_t unread) const {
    if (size_ == 0) return std::nullopt;
    const std::uint64_t unread_in_file =
        unread == 0 ? 0 : (piece_end_ - piece_start_) * unread / piece_.size();
    return std::min(1.0,
                    static_cast<double>(piece_end_ - unread_in_file) / static_cast<double>(size_));
}

}  // namespace embed_file
