#include "deployment.hpp"

#include <algorithm>
#include <utility>

namespace server {
namespace {

using Clock = std::chrono::steady_clock;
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

/// English has about one token for every four bytes.
std::size_t guess_tokens(const std::vector<std::string>& texts) {
    std::size_t tokens = 0;
    for (const std::string& text : texts) {
        tokens += std::min<std::size_t>(text.size() / 4 + 2, embedding::max_tokens);
    }
    return tokens;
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
    std::uint64_t tenant;
    Clock::time_point arrival;
    EmbeddingRequest request;
    std::shared_ptr<Job> job{};
    std::vector<std::unique_ptr<Text>> payloads{};
};

Deployment::Deployment(weir::Scheduler& scheduler, const Engine& engine, Timeline& timeline,
                       const Options& options, Tier tier)
    : engine_(engine),
      options_(options),
      tier_(std::move(tier)),
      open_requests_(options.max_requests),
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

void Deployment::embed(EmbeddingRequest request, std::uint64_t tenant, const http::Reply& reply) {
    if (request.texts.size() > options_.queue_limit) {
        throw ApiError(failure::invalid_request,
                       "input has " + std::to_string(request.texts.size()) +
                           " texts, but the whole queue holds " +
                           std::to_string(options_.queue_limit),
                       "input");
    }
    const auto intake = std::make_shared<Intake>(Intake{tenant, Clock::now(), std::move(request)});
    // Refusals come first: they matter most when there is no time for tokenising.
    if (auto error = refusal(*intake, guess_tokens(intake->request.texts))) {
        throw *std::move(error);
    }
    auto place = open_requests_.take_place(tenant);
    if (!place) {
        throw ApiError(failure::too_many_requests, name() + " has " +
                                                       std::to_string(options_.max_requests) +
                                                       " open requests already; try again soon");
    }

    intake->job = std::make_shared<Job>(model_, intake->request, reply, std::move(place));
    // The notice must not own the job, because the job owns the reply.
    reply.on_hang_up([weak = std::weak_ptr(intake->job)] {
        if (const auto abandoned = weak.lock()) abandoned->cancel();
    });
    tokenise_next(intake, reply);
}

/// Each text is a task of its own, so that requests take turns on the helper threads, and so that
/// the work stops when the client hangs up.
void Deployment::tokenise_next(const std::shared_ptr<Intake>& intake, const http::Reply& reply) {
    const std::size_t index = intake->payloads.size();
    intake->payloads.push_back(std::make_unique<Text>(
        Text{intake->job, index, engine_.tokenizer.encode(intake->request.texts[index])}));
    if (index + 1 < intake->request.texts.size()) {
        reply.post([this, intake](const http::Reply& same) { tokenise_next(intake, same); });
    } else {
        enqueue(*intake);
    }
}

/// A request is of use only as a whole. So it is refused unless all of its texts are likely to run
/// in half of the time that they have. The other half is for tenants that come later.
std::optional<ApiError> Deployment::refusal(const Intake& intake, std::size_t tokens) const {
    weir::PayloadOptions payload;
    payload.tenant = intake.tenant;
    payload.deadline =
        (intake.arrival + std::min(tier_.timeout, tier_.deadline) - Clock::now()) / 2;
    const weir_room room = *model_.room(payload);
    if (room.payloads < intake.request.texts.size()) return queue_full();
    // An empty queue takes any request, since trying again would never be of more use.
    if (room.cost_in_time >= tokens || model_.stats().waiting == 0) return std::nullopt;
    return ApiError(failure::queue_full,
                    name() + " has more work than it can finish in time; try again soon");
}

void Deployment::enqueue(Intake& intake) {
    std::size_t tokens = 0;
    for (const auto& text : intake.payloads) {
        tokens += text->tokens.size();
    }
    const std::lock_guard lock(enqueueing_);
    if (const auto error = refusal(intake, tokens)) {
        return intake.job->fail(*error);
    }
    std::vector<weir::Ticket> tickets;
    for (auto& text : intake.payloads) {
        weir::PayloadOptions payload;
        payload.cost = text->tokens.size();
        payload.key = options_.length_buckets ? length_bucket(text->tokens.size()) : 0;
        payload.tenant = intake.tenant;
        payload.deadline = intake.arrival + tier_.deadline - Clock::now();
        const auto ticket = model_.enqueue(std::move(text), payload);
        if (!ticket) {
            // The tenant that was to give way has had texts run meanwhile.
            intake.job->fail(queue_full());
            break;
        }
        tickets.push_back(*ticket);
    }
    intake.job->keep(std::move(tickets));
}

void Deployment::dropped(const Text& text, weir::Status reason) {
    if (reason == weir::Status::expired) {
        tally_.count(&DeploymentStats::expired);
        const auto limit = std::min(tier_.timeout, tier_.deadline);
        return text.job->fail({failure::expired, name() + " could not embed a text within " +
                                                     std::to_string(limit.count()) + " ms"});
    }
    tally_.count(&DeploymentStats::cancelled);
    if (reason == weir::Status::full) {
        text.job->fail(queue_full());
    } else {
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
