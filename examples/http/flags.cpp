#include "http/flags.hpp"

#include <getopt.h>

#include <charconv>
#include <iomanip>
#include <sstream>
#include <stdexcept>

#include "http/byte_size.hpp"

namespace http {
namespace flag {

Flag text(const char* name, const char* value, const char* help, std::string& field) {
    return {name, value, help, field, [&field](const std::string& given) {
                if (given.empty()) {
                    throw std::invalid_argument("expected a value");
                }
                field = given;
            }};
}

Flag number(const char* name, const char* help, std::uint32_t& field, std::uint32_t least,
            std::uint32_t most) {
    return {name, "N", help, std::to_string(field), [=, &field](const std::string& given) {
                const char* end = given.data() + given.size();
                const auto [stop, error] = std::from_chars(given.data(), end, field);
                if (error != std::errc() || stop != end || field < least || field > most) {
                    throw std::invalid_argument("expected a whole number from " +
                                                std::to_string(least) + " to " +
                                                std::to_string(most));
                }
            }};
}

Flag size(const char* name, const char* help, std::size_t& field) {
    return {name, "SIZE", help, field == 0 ? "none" : format_byte_size(field),
            [&field](const std::string& given) { field = parse_byte_size(given); }};
}

Flag toggle(const char* name, const char* help, bool& field) {
    return {name, "", help, "", [&field, value = !field](const std::string&) { field = value; }};
}

}  // namespace flag

namespace {

void apply(const Flag& flag, const std::string& value) {
    try {
        flag.set(value);
    } catch (const std::invalid_argument& error) {
        throw std::invalid_argument(std::string("--") + flag.name + " '" + value +
                                    "': " + error.what());
    }
}

}  // namespace

void parse_flags(int argc, char** argv, const std::vector<Flag>& flags) {
    std::vector<option> known;
    known.reserve(flags.size() + 1);
    constexpr int first_id = 256;  // Past every character that getopt returns.
    int help_id = '?';
    for (const Flag& flag : flags) {
        const int id = first_id + static_cast<int>(known.size());
        known.push_back(
            {flag.name, flag.value.empty() ? no_argument : required_argument, nullptr, id});
        if (flag.name == std::string("help")) help_id = id;
    }
    known.emplace_back();

    while (optind < argc) {
        const std::string word = argv[optind];
        int id = getopt_long(argc, argv, "+:h", known.data(), nullptr);
        if (id == 'h') id = help_id;
        if (id < first_id) {
            throw std::invalid_argument(id == ':' ? word + " needs a value"
                                                  : "unknown argument '" + word + "'");
        }
        apply(flags[static_cast<std::size_t>(id - first_id)], optarg != nullptr ? optarg : "");
    }
}

std::string describe_flags(const std::vector<Flag>& flags) {
    std::ostringstream out;
    for (const Flag& flag : flags) {
        out << "  --" << std::left << std::setw(22) << flag.name + (" " + flag.value) << flag.help;
        out << (flag.default_value.empty() ? "" : " [" + flag.default_value + "]") << '\n';
    }
    out << "\nA SIZE is bytes, or a number with K, M or G (powers of 1024): 64M, 64MiB, 1g.\n";
    return out.str();
}

}  // namespace http
