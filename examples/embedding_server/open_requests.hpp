// The limit on a deployment's open requests, shared among the API keys.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <unordered_map>

namespace server {

/// Any thread may call it.
class OpenRequests {
public:
    /// Counts one request for as long as it lives.
    using Place = std::unique_ptr<OpenRequests, std::function<void(OpenRequests*)>>;

    explicit OpenRequests(std::size_t limit) : limit_(limit) {}

    /// Null if the limit is reached. A tenant that is within its share of the limit still gets a
    /// place, or one tenant could lock all others out.
    Place take_place(std::uint64_t tenant) {
        const std::lock_guard lock(mutex_);
        std::size_t& own = by_tenant_[tenant];
        if (total_ >= limit_ && own >= limit_ / by_tenant_.size()) {
            if (own == 0) by_tenant_.erase(tenant);
            return nullptr;
        }
        ++own;
        ++total_;
        return {this, [tenant](OpenRequests* open) { open->leave(tenant); }};
    }

private:
    void leave(std::uint64_t tenant) {
        const std::lock_guard lock(mutex_);
        --total_;
        if (--by_tenant_[tenant] == 0) by_tenant_.erase(tenant);
    }

    const std::size_t limit_;
    std::mutex mutex_;
    std::size_t total_ = 0;
    std::unordered_map<std::uint64_t, std::size_t> by_tenant_;
};

}  // namespace server
