// From a client's key to a number that may be kept and shown.
#pragma once

#include <cstdint>
#include <string_view>

namespace http {

/// A hash of the key with a secret that each process draws anew. So there is no table of keys, and
/// whoever sees a number cannot test guesses at its key elsewhere. The empty key gives 0.
std::uint64_t tenant_of(std::string_view key);

}  // namespace http
