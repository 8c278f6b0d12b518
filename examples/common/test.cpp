// Quotas as the kernel shows them to a service and to containers, in a folder of the test's own.
#include <sched.h>
#include <unistd.h>

#include <fstream>
#include <map>
#include <string>

#include "common/cores.hpp"
#include "harness.h"

namespace {

/// Gives 0 for no quota. `files` are named from /sys/fs/cgroup.
unsigned quota(const std::string& memberships, std::map<std::string, std::string> files) {
    const auto root = std::filesystem::temp_directory_path() / ("cores" + std::to_string(getpid()));
    files["../../../proc/self/cgroup"] = memberships;
    for (const auto& [name, text] : files) {
        const auto file = (root / "sys/fs/cgroup" / name).lexically_normal();
        std::filesystem::create_directories(file.parent_path());
        std::ofstream(file) << text << '\n';
    }
    const auto cores = common::quota_in_cores(root);
    std::filesystem::remove_all(root);
    return cores.value_or(0);
}

}  // namespace

TEST(quota_is_rounded_down_but_not_to_zero) {
    CHECK_EQ(quota("0::/", {{"cpu.max", "400000 100000"}}), 4U);
    CHECK_EQ(quota("0::/", {{"cpu.max", "125000 50000"}}), 2U);
    CHECK_EQ(quota("0::/", {{"cpu.max", "10000 100000"}}), 1U);
}

TEST(no_quota_is_no_limit) {
    CHECK_EQ(quota("0::/", {{"cpu.max", "max 100000"}}), 0U);
    CHECK_EQ(quota("0::/a", {}), 0U);
    CHECK_EQ(quota("", {}), 0U);
    CHECK_EQ(quota("1:cpu:/", {{"cpu/cpu.cfs_quota_us", "-1"}, {"cpu/cpu.cfs_period_us", "1000"}}),
             0U);
}

TEST(tightest_quota_of_the_group_and_its_ancestors_counts) {
    CHECK_EQ(quota("0::/pods/pod:1/server", {{"pods/cpu.max", "800000 100000"},
                                             {"pods/pod:1/cpu.max", "300000 100000"},
                                             {"pods/pod:1/server/cpu.max", "500000 100000"},
                                             {"pods/other/cpu.max", "100000 100000"}}),
             3U);
}

TEST(version_1_is_read_where_the_container_has_its_group_at_the_top) {
    CHECK_EQ(quota("5:cpuset:/small\n4:cpu,cpuacct:/docker/1f\n0::/",
                   {{"cpu/cpu.cfs_quota_us", "600000"},
                    {"cpu/cpu.cfs_period_us", "100000"},
                    {"cpu/small/cpu.cfs_quota_us", "100000"},
                    {"cpu/small/cpu.cfs_period_us", "100000"}}),
             6U);
}

TEST(cpu_mask_limits_the_cores) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
    CHECK_EQ(common::usable_cores(), 1U);
}
