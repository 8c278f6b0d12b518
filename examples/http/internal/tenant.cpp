#include "http/internal/tenant.hpp"

#include <algorithm>
#include <boost/uuid/name_generator_sha1.hpp>
#include <boost/uuid/random_generator.hpp>

namespace http {

std::uint64_t tenant_of(std::string_view key) {
    if (key.empty()) return 0;
    static const boost::uuids::name_generator_sha1 hash(boost::uuids::random_generator{}());
    const boost::uuids::uuid digest = hash(key.data(), key.size());
    // Of a UUID's sixteen bytes, only the last seven are all hash.
    std::uint64_t number = 0;
    for (const auto* byte = digest.end() - 7; byte != digest.end(); ++byte) {
        number = number << 8U | *byte;
    }
    return std::max<std::uint64_t>(number >> 3U, 1);
}

}  // namespace http
