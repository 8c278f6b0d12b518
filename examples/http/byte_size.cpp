#include "http/byte_size.hpp"

#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <iomanip>
#include <optional>
#include <sstream>
#include <stdexcept>

namespace http {
namespace {

constexpr std::array prefixes{'K', 'M', 'G', 'T'};

std::optional<double> bytes_in_unit(std::string unit) {
    unit.erase(0, unit.find_first_not_of(' '));
    for (char& letter : unit) {
        letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    }
    double bytes = 1;
    if (unit.empty() || unit == "B") {
        return bytes;
    }
    for (const char prefix : prefixes) {
        bytes *= 1024;
        for (const char* suffix : {"", "B", "I", "IB"}) {
            if (unit == prefix + std::string(suffix)) {
                return bytes;
            }
        }
    }
    return std::nullopt;
}

}  // namespace

std::size_t parse_byte_size(const std::string& text) {
    double count = 0;
    const char* end = text.data() + text.size();
    const auto [stop, error] = std::from_chars(text.data(), end, count, std::chars_format::fixed);
    const auto unit = bytes_in_unit({stop, end});
    if (error != std::errc() || !unit || std::isnan(count)) {
        throw std::invalid_argument("expected a size such as 64M, 64MiB, 1g or 1048576");
    }
    const double bytes = count * *unit;
    if (bytes < 1 || bytes > 0x1p50) {
        throw std::invalid_argument("expected a size from 1 byte to 1024T");
    }
    return static_cast<std::size_t>(bytes);
}

std::string format_byte_size(std::size_t bytes) {
    auto count = static_cast<double>(bytes);
    std::string unit = "bytes";
    for (const char prefix : prefixes) {
        if (count >= 1024) {
            count /= 1024;
            unit = prefix + std::string("iB");
        }
    }
    std::ostringstream out;
    out << std::setprecision(4) << count << ' ' << unit;
    return out.str();
}

}  // namespace http
