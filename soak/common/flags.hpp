#pragma once

#include <cstdint>
#include <initializer_list>

namespace soak {

struct Flag {
    const char* name;
    std::uint64_t* value;
    const char* help;
};

/// Reads `--name N` pairs. On anything else it prints the flags, and exits with 2.
void parse_flags(int argc, char** argv, std::initializer_list<Flag> flags);

}  // namespace soak
