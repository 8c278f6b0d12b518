// The latest steps, from which the live page draws. Any thread may call it.
#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <vector>

namespace chat {

class StepLog {
public:
    using Clock = std::chrono::steady_clock;

    struct Entry {
        Clock::time_point started;
        Clock::time_point ended;
        std::uint32_t prompt_tokens;
        std::uint32_t generation_tokens;
    };

    void add(const Entry& entry) {
        const std::lock_guard lock(mutex_);
        if (entries_.size() == kept) entries_.pop_front();
        entries_.push_back(entry);
    }

    /// Oldest first.
    std::vector<Entry> read() const {
        const std::lock_guard lock(mutex_);
        return {entries_.begin(), entries_.end()};
    }

private:
    static constexpr std::size_t kept = 1024;

    mutable std::mutex mutex_;
    std::deque<Entry> entries_;
};

}  // namespace chat
