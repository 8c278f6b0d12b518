#include "completion.hpp"

#include <algorithm>
#include <string>
#include <utility>

namespace chat {
namespace {

constexpr http::Failure too_long{400, "context_length_exceeded"};

/// Why a sequence was refused, or ended without its answer.
http::ApiError error_of(weir::Status status, const CompletionRequest& request) {
    switch (status) {
        case weir::Status::too_large:
            return {too_long, weir::last_error(), request.prompt_field()};
        case weir::Status::full:
            return {http::failure::queue_full, "too many requests are waiting; try again later"};
        case weir::Status::expired:
            return {http::failure::expired, "the server is too busy to begin the answer in time"};
        default:
            return {http::failure::internal, "the model failed"};
    }
}

}  // namespace

Completion::Completion(CompletionRequest request, http::Reply reply, const Model& model,
                       Generator& generator)
    : request_(std::move(request)),
      heading_(request_, model.name()),
      reply_(std::move(reply)),
      model_(model),
      generator_(generator),
      answers_(request_.answer_count()) {}

void Completion::submit(weir::Timeout first_token_timeout) {
    weir::SequenceOptions options;
    options.max_new_tokens = request_.max_tokens;
    options.tenant = request_.tenant;
    options.first_token_timeout = first_token_timeout;

    // The lock holds the first token back until all are accepted, so a refusal has its own status.
    std::unique_lock lock(mutex_);
    for (std::uint32_t index = 0; index < request_.answer_count(); ++index) {
        auto answer = std::make_unique<Answer>(
            Answer{shared_from_this(), index, model_.make_sampler(request_.sampling, index)});
        const Tokens& prompt = request_.prompts[index / request_.answers_per_prompt];
        const auto ticket = generator_.submit(std::move(answer), prompt, options);
        if (!ticket) {
            reply_.fail(error_of(ticket.status(), request_));
            lock.unlock();
            return tell_generator(&Generator::cancel);
        }
        tickets_.push_back(*ticket);
    }
    reply_.on_pace([weak = weak_from_this()](http::Pace pace) {
        const auto call = pace == http::Pace::slow ? &Generator::pause : &Generator::resume;
        if (const auto self = weak.lock()) self->tell_generator(call);
    });
    lock.unlock();
    reply_.on_hang_up([weak = weak_from_this()] {
        if (const auto self = weak.lock()) self->tell_generator(&Generator::cancel);
    });
}

bool Completion::add_token(std::uint32_t index, llama_token token) {
    const std::lock_guard lock(mutex_);
    ++new_tokens_;
    AnswerText& text = answers_[index].text;
    if (llama_vocab_is_eog(model_.vocabulary(), token)) return false;
    if (!text.add(model_.text_of(token), request_.stops)) return false;
    if (request_.is_stream) {
        std::string settled = text.take_settled(request_.stops);
        if (!settled.empty()) send_chunk(index, std::move(settled));
    }
    return true;
}

void Completion::end(std::uint32_t index, weir::Status reason, std::size_t cached_tokens) {
    // Whoever cancelled it has ended the reply, and cancels the others too.
    if (reason == weir::Status::cancelled) return;
    if (reason != weir::Status::ok && reason != weir::Status::max_length) {
        reply_.fail(error_of(reason, request_));
        return tell_generator(&Generator::cancel);
    }
    const std::lock_guard lock(mutex_);
    Progress& answer = answers_[index];
    answer.finish_reason = reason == weir::Status::ok ? "stop" : "length";
    answer.cached_tokens = cached_tokens;
    if (request_.is_stream) send_chunk(index, answer.text.take_rest());
    if (++ended_ == answers_.size()) send_last();
}

/// A cancel may call `end`, so the lock is not held across the calls.
void Completion::tell_generator(weir::Status (Generator::*call)(weir::Ticket)) {
    std::unique_lock lock(mutex_);
    const std::vector<weir::Ticket> tickets = tickets_;
    lock.unlock();
    for (const weir::Ticket ticket : tickets) {
        (generator_.*call)(ticket);
    }
}

void Completion::send_chunk(std::uint32_t index, std::string text) {
    Progress& answer = answers_[index];
    const bool is_first = !std::exchange(answer.has_sent, true);
    reply_.send_event(
        chunk_json(heading_, {index, std::move(text), answer.finish_reason}, is_first));
}

void Completion::send_last() {
    if (request_.is_stream) {
        if (request_.streams_usage) reply_.send_event(usage_chunk_json(heading_, usage()));
        reply_.send_event("[DONE]");
        return reply_.end_events();
    }
    std::vector<Choice> choices;
    for (Progress& answer : answers_) {
        choices.push_back({choices.size(), answer.text.take_rest(), answer.finish_reason});
    }
    reply_.send({whole_json(heading_, choices, usage())});
}

/// A prompt counts once however many answers it has. Its answers share it among themselves, so
/// what was cached before is the least that any of them found.
Usage Completion::usage() const {
    Usage usage{0, 0, new_tokens_};
    auto answer = answers_.begin();
    for (const Tokens& prompt : request_.prompts) {
        std::size_t cached = prompt.size();
        for (std::uint32_t i = 0; i < request_.answers_per_prompt; ++i, ++answer) {
            cached = std::min(cached, answer->cached_tokens);
        }
        usage.prompt_tokens += prompt.size();
        usage.cached_tokens += cached;
    }
    return usage;
}

}  // namespace chat
