#pragma once

#include <condition_variable>
#include <mutex>

namespace soak {

/// Wakes an event loop, which never looks for work unless it is told to.
class Doorbell {
public:
    void ring() {
        const std::lock_guard lock(mutex_);
        has_rung_ = true;
        changed_.notify_one();
    }

    void wait() {
        std::unique_lock lock(mutex_);
        changed_.wait(lock, [&] { return has_rung_; });
        has_rung_ = false;
    }

private:
    std::mutex mutex_;
    std::condition_variable changed_;
    bool has_rung_ = false;
};

}  // namespace soak
