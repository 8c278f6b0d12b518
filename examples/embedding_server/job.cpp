#include "job.hpp"

#include <utility>

namespace server {

Job::Job(weir::Model<Text>& model, const EmbeddingRequest& request, http::Reply reply,
         OpenRequests::Place open)
    : model_(model),
      reply_(std::move(reply)),
      open_(std::move(open)),
      result_{request.model, request.base64,
              std::vector<embedding::Embedding>(request.texts.size())},
      missing_(request.texts.size()) {}

void Job::keep(std::vector<weir::Ticket> tickets) {
    std::unique_lock lock(mutex_);
    if (open_) return tickets_.swap(tickets);
    lock.unlock();
    cancel(tickets);
}

void Job::succeed(const Text& text, embedding::Embedding embedding) {
    const std::lock_guard lock(mutex_);
    if (!open_) return;
    result_.embeddings[text.index] = std::move(embedding);
    result_.tokens += text.tokens.size();
    if (--missing_ > 0) return;
    open_.reset();
    // A helper writes the JSON, so that the worker can go on to its next batch.
    reply_.post([job = shared_from_this()](const http::Reply& reply) {
        reply.send({embeddings_json(job->result_)});
    });
}

void Job::fail(const http::ApiError& error) {
    if (cancel()) reply_.fail(error);
}

bool Job::cancel() {
    std::unique_lock lock(mutex_);
    if (!open_) return false;
    open_.reset();
    const auto tickets = std::move(tickets_);
    lock.unlock();
    cancel(tickets);
    return true;
}

/// Not under the lock, because the drop callback calls `fail`. Cancelling a text that is running or
/// has ended does nothing.
void Job::cancel(const std::vector<weir::Ticket>& tickets) {
    for (const weir::Ticket ticket : tickets) {
        model_.cancel(ticket);
    }
}

}  // namespace server
