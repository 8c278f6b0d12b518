#include "common/cores.hpp"

#include <sched.h>

#include <algorithm>
#include <climits>
#include <cstdint>
#include <fstream>
#include <string>
#include <thread>

namespace common {
namespace {

using std::filesystem::path;

/// Version 2 of cgroups writes "max" for no quota, and version 1 writes -1.
std::optional<unsigned> quota_of(const path& group) {
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (!(std::ifstream(group / "cpu.max") >> quota >> period)) {
        std::ifstream(group / "cpu.cfs_quota_us") >> quota;
        std::ifstream(group / "cpu.cfs_period_us") >> period;
    }
    if (quota <= 0 || period <= 0) return std::nullopt;
    return static_cast<unsigned>(std::clamp<std::int64_t>(quota / period, 1, UINT_MAX));
}

}  // namespace

std::optional<unsigned> quota_in_cores(const path& root) {
    std::optional<unsigned> tightest;
    std::ifstream memberships(root / "proc/self/cgroup");
    // Each line is NUMBER:CONTROLLERS:GROUP, and version 2 names no controllers.
    for (std::string controllers, name; memberships.ignore(INT_MAX, ':') &&
                                        std::getline(memberships, controllers, ':') &&
                                        std::getline(memberships, name);) {
        const bool is_version_1 = ("," + controllers + ",").find(",cpu,") != std::string::npos;
        if (!is_version_1 && !controllers.empty()) continue;
        const path top = root / "sys/fs/cgroup" / (is_version_1 ? "cpu" : "");
        // A container may have its own group mounted at the top, so the walk always ends there.
        for (path group = path(name).relative_path();; group = group.parent_path()) {
            if (const auto cores = quota_of(top / group)) {
                tightest = std::min(*cores, tightest.value_or(UINT_MAX));
            }
            if (group.empty()) break;
        }
    }
    return tightest;
}

unsigned usable_cores() {
    cpu_set_t mask;
    // The call fails on a machine with more cores than the set has room for.
    const unsigned cores = sched_getaffinity(0, sizeof mask, &mask) == 0
                               ? static_cast<unsigned>(CPU_COUNT(&mask))
                               : std::thread::hardware_concurrency();
    return std::clamp(cores, 1U, quota_in_cores().value_or(UINT_MAX));
}

}  // namespace common
