#include "flags.hpp"

#include <charconv>
#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace soak {
namespace {

bool set_flag(const char* name, const char* text, std::initializer_list<Flag> flags) {
    for (const Flag& flag : flags) {
        if (text == nullptr || std::strcmp(name, flag.name) != 0) continue;
        const char* end = text + std::strlen(text);
        const auto [stop, error] = std::from_chars(text, end, *flag.value);
        return error == std::errc() && stop == end;
    }
    return false;
}

}  // namespace

void parse_flags(int argc, char** argv, std::initializer_list<Flag> flags) {
    for (int at = 1; at < argc; at += 2) {
        if (set_flag(argv[at], argv[at + 1], flags)) continue;
        std::fprintf(stderr, "%s: '%s' is not one of these flags with a whole number:\n", argv[0],
                     argv[at]);
        for (const Flag& flag : flags) {
            std::fprintf(stderr, "  %-12s %s\n", flag.name, flag.help);
        }
        std::exit(2);
    }
}

}  // namespace soak
