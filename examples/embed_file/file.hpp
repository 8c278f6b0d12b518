// A file that is named on the command line.
#pragma once

#include <cerrno>
#include <cstdio>
#include <memory>
#include <string>
#include <system_error>

namespace embed_file {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

/// "-" is standard input or output. Null, with errno set, if it cannot be opened.
inline File open_file(const std::string& path, const char* mode) {
    std::FILE* standard = *mode == 'r' ? stdin : stdout;
    if (path == "-") return {standard, [](std::FILE*) { return 0; }};
    return {std::fopen(path.c_str(), mode), std::fclose};
}

[[noreturn]] inline void throw_errno(const char* failure, const std::string& name) {
    const int code = errno;
    throw std::system_error(code, std::generic_category(), failure + (" " + name));
}

}  // namespace embed_file
