// The texts of one request, which succeed or fail together.
#pragma once

#include <condition_variable>
#include <cstddef>
#include <exception>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "api_error.hpp"
#include "embedding/encoder.hpp"

namespace server {

/// Collects a request's embeddings from whichever batches its texts end up in.
class Job {
public:
    explicit Job(std::size_t texts) : embeddings_(texts), missing_(texts) {}

    void succeed(std::size_t index, embedding::Embedding embedding) {
        const std::lock_guard lock(mutex_);
        embeddings_[index] = std::move(embedding);
        if (--missing_ == 0) {
            ended_.notify_one();
        }
    }

    /// The first failure is the request's.
    void fail(const ApiError& error) {
        const std::lock_guard lock(mutex_);
        if (!failure_) {
            failure_ = std::make_exception_ptr(error);
            ended_.notify_one();
        }
    }

    /// Returns every embedding, or throws as soon as one text fails. It needs no timeout:
    /// Weir ends each accepted payload exactly once, in a batch or in the drop callback.
    std::vector<embedding::Embedding> wait() {
        std::unique_lock lock(mutex_);
        ended_.wait(lock, [&] { return missing_ == 0 || failure_; });
        if (failure_) {
            std::rethrow_exception(failure_);
        }
        return std::move(embeddings_);
    }

private:
    std::mutex mutex_;
    std::condition_variable ended_;
    std::vector<embedding::Embedding> embeddings_;
    std::size_t missing_;
    std::exception_ptr failure_;
};

/// The payload that Weir schedules. It shares the job, which a failed request leaves early.
struct Text {
    std::shared_ptr<Job> job;
    std::size_t index;
    embedding::Tokens tokens;
};

}  // namespace server
