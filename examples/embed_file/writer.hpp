// The last stage: items to JSON Lines.
#pragma once

#include <cstdint>
#include <string>

#include "file.hpp"
#include "item.hpp"

namespace embed_file {

/// It opens its file only when it has something to write, or at the finish, so that a mistake in
/// the other arguments costs no earlier output. It throws std::system_error if it cannot write.
class Writer {
public:
    explicit Writer(std::string path) : path_(std::move(path)) {}

    void write(std::int64_t line, const Item& item);
    void finish();

private:
    std::FILE* file();
    [[noreturn]] void fail() const;

    std::string path_;
    File file_{nullptr, nullptr};
};

}  // namespace embed_file
