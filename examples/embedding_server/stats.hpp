// What GET /stats reports.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <string>

namespace server {

/// Counts of texts since the start. Each accepted text ends in one of the next four.
struct DeploymentStats {
    std::uint64_t accepted = 0;
    std::uint64_t embedded = 0;
    std::uint64_t expired = 0;
    std::uint64_t cancelled = 0;
    std::uint64_t failed = 0;
    /// How many batches ran with each number of texts.
    std::map<std::size_t, std::uint64_t> batch_sizes;
};

/// A deployment's statistics, for many threads.
class Tally {
public:
    void count(std::uint64_t DeploymentStats::*counter) {
        const std::lock_guard lock(mutex_);
        ++(stats_.*counter);
    }

    void count_batch(std::size_t texts) {
        const std::lock_guard lock(mutex_);
        stats_.embedded += texts;
        ++stats_.batch_sizes[texts];
    }

    [[nodiscard]] DeploymentStats read() const {
        const std::lock_guard lock(mutex_);
        return stats_;
    }

private:
    mutable std::mutex mutex_;
    DeploymentStats stats_;
};

struct MemoryStats {
    std::uint64_t limit_bytes;
    std::uint64_t bytes_in_use;
    std::uint64_t peak_bytes;
    std::uint64_t waits;
    std::uint64_t roll_backs;
    std::uint64_t splits;
};

struct Stats {
    std::map<std::string, DeploymentStats> deployments;
    /// Only under a memory limit.
    std::optional<MemoryStats> memory;
};

}  // namespace server
