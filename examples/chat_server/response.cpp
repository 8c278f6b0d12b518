#include "response.hpp"

#include <chrono>
#include <random>
#include <utility>

#include "http/json.hpp"

namespace chat {
namespace {

using http::Json;

std::string new_id(Api api) {
    constexpr std::string_view digits = "0123456789abcdef";
    thread_local std::mt19937_64 random(std::uint64_t{std::random_device()()} << 32U |
                                        std::random_device()());
    std::string id = api == Api::chat ? "chatcmpl-" : "cmpl-";
    for (int i = 0; i < 24; ++i) {
        id += digits[random() % digits.size()];
    }
    return id;
}

Json usage_object(const Usage& usage) {
    return {{"prompt_tokens", usage.prompt_tokens},
            {"completion_tokens", usage.completion_tokens},
            {"total_tokens", usage.prompt_tokens + usage.completion_tokens},
            {"prompt_tokens_details", {{"cached_tokens", usage.cached_tokens}}}};
}

/// A chat's text goes into an object, whose key is `message` or `delta`.
Json choice_object(Api api, const Choice& choice, const char* key, bool has_role) {
    Json object{{"index", choice.index},
                {"logprobs", nullptr},
                {"finish_reason", choice.finish_reason ? Json(choice.finish_reason) : Json()}};
    (api == Api::chat ? object[key]["content"] : object["text"]) = choice.text;
    if (api == Api::chat && has_role) object[key]["role"] = "assistant";
    return object;
}

Json envelope(const Heading& heading, const char* chat_kind, Json choices) {
    return {{"id", heading.id},
            {"object", heading.api == Api::chat ? chat_kind : "text_completion"},
            {"created", heading.created},
            {"model", heading.model},
            {"choices", std::move(choices)}};
}

std::string chunk(const Heading& heading, Json choices, Json usage) {
    Json object = envelope(heading, "chat.completion.chunk", std::move(choices));
    if (heading.streams_usage) object["usage"] = std::move(usage);
    return http::to_text(object);
}

}  // namespace

Heading::Heading(const CompletionRequest& request, std::string model_name)
    : api(request.api),
      streams_usage(request.streams_usage),
      model(std::move(model_name)),
      id(new_id(api)) {}

std::string whole_json(const Heading& heading, const std::vector<Choice>& choices,
                       const Usage& usage) {
    Json list = Json::array();
    for (const Choice& choice : choices) {
        list.push_back(choice_object(heading.api, choice, "message", true));
    }
    Json object = envelope(heading, "chat.completion", std::move(list));
    object["usage"] = usage_object(usage);
    return http::to_text(object);
}

std::string chunk_json(const Heading& heading, const Choice& part, bool is_first) {
    return chunk(heading, Json::array({choice_object(heading.api, part, "delta", is_first)}), {});
}

std::string usage_chunk_json(const Heading& heading, const Usage& usage) {
    return chunk(heading, Json::array(), usage_object(usage));
}

std::string steps_json(const std::vector<StepLog::Entry>& steps) {
    using Milliseconds = std::chrono::duration<float, std::milli>;
    const auto now = StepLog::Clock::now();
    Json list = Json::array();
    for (const StepLog::Entry& step : steps) {
        list.push_back({{"started_ms_ago", Milliseconds(now - step.started).count()},
                        {"ms", Milliseconds(step.ended - step.started).count()},
                        {"prompt_tokens", step.prompt_tokens},
                        {"generation_tokens", step.generation_tokens}});
    }
    return http::to_text({{"steps", std::move(list)}});
}

}  // namespace chat
