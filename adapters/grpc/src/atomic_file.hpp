#pragma once

#include <string>

namespace weir::rpc {

/// Replaces the file at `path` in one step. If that fails it throws, and leaves nothing behind.
void write_atomically(const std::string& path, const std::string& text);

}  // namespace weir::rpc
