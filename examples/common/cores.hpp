// How many threads can run at once, for the examples to size their pools by.
#pragma once

#include <filesystem>
#include <optional>

namespace common {

/// The cores of the process's CPU mask, or fewer if its CPU quota pays for fewer. In a container
/// the mask often shows all of the host's cores, and threads past the quota only get it throttled.
unsigned usable_cores();

/// The whole cores, and at least one, that the tightest quota on the process's cgroup and that
/// group's ancestors pays for. Empty if there is none. `root` is the folder with proc/ and sys/.
std::optional<unsigned> quota_in_cores(const std::filesystem::path& root = "/");

}  // namespace common
