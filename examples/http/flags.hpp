// A command line, as a list of flags that each set one field.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace http {

struct Flag {
    const char* name;
    /// What the help calls its value, or "" for a switch.
    std::string value;
    std::string help;
    std::string default_value;
    /// Throws std::invalid_argument with what it expected.
    std::function<void(const std::string&)> set;
};

/// Each takes its default from `field`, which must outlive it.
namespace flag {
Flag text(const char* name, const char* value, const char* help, std::string& field);
Flag number(const char* name, const char* help, std::uint32_t& field, std::uint32_t least,
            std::uint32_t most);
Flag size(const char* name, const char* help, std::size_t& field);
/// Sets `field` to the opposite of its default.
Flag toggle(const char* name, const char* help, bool& field);

constexpr std::uint32_t day_ms = 86'400'000;
}  // namespace flag

/// Takes -h for --help. Throws std::invalid_argument with the flag, its value and what is wrong.
void parse_flags(int argc, char** argv, const std::vector<Flag>& flags);

/// A line for each flag.
std::string describe_flags(const std::vector<Flag>& flags);

}  // namespace http
