// The texts of one request, which succeed or fail together.
#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <vector>
#include <weir/scheduler.hpp>

#include "embedding/encoder.hpp"
#include "http/reply.hpp"
#include "open_requests.hpp"
#include "protocol.hpp"

namespace server {

class Job;

/// The payload that Weir schedules. It shares the job, which may end while the text still runs.
struct Text {
    std::shared_ptr<Job> job;
    std::size_t index;
    embedding::Tokens tokens;
};

/// Collects a request's embeddings from whichever batches its texts end up in, and replies. No
/// thread waits for it, and it needs no timeout: Weir ends each accepted payload exactly once, in a
/// batch or in the drop callback. Any thread may call it.
class Job : public std::enable_shared_from_this<Job> {
public:
    Job(weir::Model<Text>& model, const EmbeddingRequest& request, http::Reply reply,
        OpenRequests::Place open);

    /// Takes the tickets of its texts, to cancel them if it ends early or has done so already.
    void keep(std::vector<weir::Ticket> tickets);

    void succeed(const Text& text, embedding::Embedding embedding);

    /// The first failure is the request's.
    void fail(const http::ApiError& error);

    /// Ends it with no reply, and cancels the texts that wait. False if it had ended already.
    bool cancel();

private:
    void cancel(const std::vector<weir::Ticket>& tickets);

    weir::Model<Text>& model_;
    const http::Reply reply_;

    std::mutex mutex_;
    /// Null once it has ended. That is before the reply, so its client's next request has room.
    OpenRequests::Place open_;
    std::vector<weir::Ticket> tickets_;
    Embedded result_;
    std::size_t missing_;
};

}  // namespace server
