// The latest batches, for the page at /. Unlike a trace, it is always on and any number may read
// it.
#pragma once

#include <chrono>
#include <cstddef>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace server {

class Timeline {
public:
    using Clock = std::chrono::steady_clock;

    struct Run {
        std::string worker;
        std::size_t texts;
        Clock::time_point start;
        std::optional<Clock::time_point> end;
    };

    /// Returns what `end` takes.
    std::size_t begin(std::string worker, std::size_t texts) {
        const std::lock_guard lock(mutex_);
        if (runs_.size() == kept) {
            runs_.pop_front();
            ++forgotten_;
        }
        runs_.push_back({std::move(worker), texts, Clock::now(), std::nullopt});
        return forgotten_ + runs_.size() - 1;
    }

    void end(std::size_t number) {
        const std::lock_guard lock(mutex_);
        if (number >= forgotten_) {
            runs_[number - forgotten_].end = Clock::now();
        }
    }

    [[nodiscard]] std::vector<Run> read() const {
        const std::lock_guard lock(mutex_);
        return {runs_.begin(), runs_.end()};
    }

private:
    static constexpr std::size_t kept = 512;

    mutable std::mutex mutex_;
    std::deque<Run> runs_;
    std::size_t forgotten_ = 0;
};

}  // namespace server
