#include "deployment.hpp"

#include <algorithm>
#include <utility>

namespace server {
namespace {

using http::ApiError;
namespace failure = http::failure;

/// Only texts in the same bucket share a batch. There are four buckets for each doubling of length
/// (8, 10, 12, 14, 16, 20, 24, ...), so past the first, less than a fifth of a batch is padding.
std::uint64_t length_bucket(std::size_t tokens) {
    std::size_t width = 2;
    while (tokens > 8 * width) {
        width *= 2;
    }
    return std::max<std::size_t>(8, (tokens + width - 1) / width * width);
}

weir::ModelOptions model_options(const Options& options, const Tier& tier) {
    weir::ModelOptions model;
    model.name = tier.name;
    model.max_batch_size = options.max_batch;
    model.max_batch_cost = options.max_batch_tokens;
    model.padded_cost = true;
    model.max_delay = std::chrono::milliseconds(options.max_delay_ms);
    model.max_queue_size = options.queue_limit;
    model.timeout = tier.timeout;
    return model;
}

}  // namespace

/// A request that is being tokenised.
struct Deployment::Intake {
    std::shared_ptr<Job> job;
    std::vector<std::string> texts;
    std::vector<std::unique_ptr<Text>> payloads{};
};

Deployment::Deployment(weir::Scheduler& scheduler, const Engine& engine, Timeline& timeline,
                       const Options& options, Tier tier)
    : engine_(engine),
      options_(options),
      tier_(std::move(tier)),
      model_(scheduler, model_options(options, tier_),
             [this](std::unique_ptr<Text> text, weir::Status reason) { dropped(*text, reason); }) {
    weir::InstanceOptions instance;
    instance.priority = tier_.priority;
    instance.needs = {{compute_pool, 1}};
    while (workers_.size() < options.instances) {
        workers_.emplace_back(name() + "/" + std::to_string(workers_.size()), model_, instance,
                              engine, tally_, timeline);
    }
}

Deployment::~Deployment() {
    // Returns after the last drop callback, which uses this object.
    model_.close();
}

void Deployment::embed(EmbeddingRequest request, const http::Reply& reply) {
    // Refusals come first: they matter most when there is no time for tokenising.
    require_room(request.texts.size());
    auto open = std::make_unique<OpenRequest>(open_requests_);
    if (open->place() > options_.max_requests) {
        throw ApiError(failure::too_many_requests, name() + " has " +
                                                       std::to_string(options_.max_requests) +
                                                       " open requests already; try again soon");
    }

    const auto job = std::make_shared<Job>(model_, request, reply, std::move(open));
    // The notice must not own the job, because the job owns the reply.
    reply.on_hang_up([weak = std::weak_ptr(job)] {
        if (const auto abandoned = weak.lock()) abandoned->cancel();
    });
    tokenise_next(std::make_shared<Intake>(Intake{job, std::move(request.texts)}), reply);
}

/// Each text is a task of its own, so that requests take turns on the helper threads, and so that
/// the work stops when the client hangs up.
void Deployment::tokenise_next(const std::shared_ptr<Intake>& intake, const http::Reply& reply) {
    const std::size_t index = intake->payloads.size();
    intake->payloads.push_back(std::make_unique<Text>(
        Text{intake->job, index, engine_.tokenizer.encode(intake->texts[index])}));
    if (index + 1 < intake->texts.size()) {
        reply.post([this, intake](const http::Reply& same) { tokenise_next(intake, same); });
    } else {
        enqueue(std::move(intake->payloads), *intake->job);
    }
}

void Deployment::require_room(std::size_t texts) const {
    if (texts > options_.queue_limit) {
        throw ApiError(failure::invalid_request,
                       "input has " + std::to_string(texts) + " texts, but the whole queue holds " +
                           std::to_string(options_.queue_limit),
                       "input");
    }
    if (model_.room()->payloads < texts) {
        throw queue_full();
    }
}

void Deployment::enqueue(std::vector<std::unique_ptr<Text>> texts, Job& job) {
    const std::lock_guard lock(enqueueing_);
    if (model_.room()->payloads < texts.size()) {
        return job.fail(queue_full());
    }
    std::vector<weir::Ticket> tickets;
    for (auto& text : texts) {
        weir::PayloadOptions payload;
        payload.cost = text->tokens.size();
        payload.key = options_.length_buckets ? length_bucket(text->tokens.size()) : 0;
        const auto ticket = model_.enqueue(std::move(text), payload);
        if (!ticket) {
            // Texts that a worker handed back have taken the room.
            job.fail(queue_full());
            break;
        }
        tickets.push_back(*ticket);
    }
    job.keep(std::move(tickets));
}

void Deployment::dropped(const Text& text, weir::Status reason) {
    if (reason == weir::Status::expired) {
        tally_.count(&DeploymentStats::expired);
        text.job->fail({failure::expired, name() + " was busy for the whole timeout of " +
                                              std::to_string(tier_.timeout.count()) + " ms"});
    } else {
        tally_.count(&DeploymentStats::cancelled);
        text.job->fail(
            {failure::internal, std::string("a text was dropped: ") + weir::name(reason)});
    }
}

ApiError Deployment::queue_full() const {
    return {failure::queue_full, "the queue of " + name() + " is full; try again soon"};
}

DeploymentStats Deployment::stats() const {
    DeploymentStats stats = tally_.read();
    stats.accepted = model_.stats().accepted;
    return stats;
}

}  // namespace server
