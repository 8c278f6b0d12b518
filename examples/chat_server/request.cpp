#include "request.hpp"

#include <utility>

#include "fields.hpp"
#include "http/openai.hpp"

namespace chat {
namespace {

constexpr std::size_t max_json_values = 1'000'000;
constexpr std::size_t max_stops = 16;
constexpr std::size_t max_stop_bytes = 1024;
/// OpenAI's default for /v1/completions.
constexpr std::uint32_t default_text_tokens = 16;

Fields body_of(const http::Request& request) {
    static const http::ApiError too_many(
        http::failure::invalid_request,
        "the body has more than " + std::to_string(max_json_values) + " JSON values");
    return Fields(http::parse_object(request, max_json_values, too_many));
}

/// Many fields take one item, or a list of them.
template <class Read>
auto read_one_or_list(Json value, const std::string& name, bool is_list, Read read) {
    std::vector<decltype(read(value, name))> items;
    if (!is_list) {
        items.push_back(read(std::move(value), name));
        return items;
    }
    for (std::size_t i = 0; i < value.size(); ++i) {
        items.push_back(read(std::move(value[i]), item_name(name, i)));
    }
    return items;
}

std::string read_stop(Json value, const std::string& name) {
    std::string stop = text_in(std::move(value), name);
    if (stop.empty() || stop.size() > max_stop_bytes) {
        refuse(name, "must have 1 to " + std::to_string(max_stop_bytes) + " bytes");
    }
    return stop;
}

std::vector<std::string> read_stops(Json value) {
    if (value.is_null()) return {};
    const bool is_list = value.is_array();
    if (is_list && value.size() > max_stops) {
        refuse("stop", "has more than " + std::to_string(max_stops) + " strings");
    }
    return read_one_or_list(std::move(value), "stop", is_list, read_stop);
}

Sampling read_sampling(Fields& body) {
    Sampling sampling;
    sampling.temperature = body.number("temperature", 2).value_or(sampling.temperature);
    sampling.top_p = body.number("top_p", 1).value_or(sampling.top_p);
    sampling.ignore_eos = body.flag("ignore_eos");
    if (const Json seed = body.take("seed"); !seed.is_null()) {
        if (!seed.is_number_integer()) refuse("seed", seed, "a whole number");
        sampling.seed = seed.get<std::uint64_t>();
    }
    body.allow_only("frequency_penalty", {0});
    body.allow_only("presence_penalty", {0});
    body.allow_only("logit_bias", {Json::object()});
    body.allow_only("logprobs", {false});
    return sampling;
}

void read_streaming(Fields& body, CompletionRequest& wanted) {
    wanted.is_stream = body.flag("stream");
    if (Json given = body.take("stream_options"); !given.is_null()) {
        Fields options(std::move(given), "stream_options");
        wanted.streams_usage = options.flag("include_usage");
        options.allow_only("include_obfuscation", {false});
        options.refuse_the_rest();
    }
}

/// Reads what both APIs have. The caller has taken its own fields, so any others are refused.
CompletionRequest read_common(Fields& body, const Model& model) {
    if (Json given = body.take("model"); !given.is_null()) {
        const std::string name = text_in(std::move(given), "model");
        if (name != model.name()) throw http::unknown_model(name, {model.name()});
    }
    CompletionRequest wanted;
    wanted.answers_per_prompt = body.count("n", max_answers).value_or(1);
    wanted.max_tokens = body.count("max_tokens", INT32_MAX).value_or(0);
    if (const auto newer = body.count("max_completion_tokens", INT32_MAX)) {
        if (wanted.max_tokens != 0 && wanted.max_tokens != *newer) {
            refuse("max_completion_tokens", "and max_tokens differ; give only one");
        }
        wanted.max_tokens = *newer;
    }
    wanted.sampling = read_sampling(body);
    wanted.stops = read_stops(body.take("stop"));
    read_streaming(body, wanted);
    // These label a request, and ask for nothing.
    for (const char* label : {"user", "metadata", "safety_identifier", "prompt_cache_key"}) {
        body.take(label);
    }
    body.refuse_the_rest();
    return wanted;
}

std::string read_part(Json value, const std::string& name) {
    Fields part(std::move(value), name);
    part.allow_only("type", {"text"});
    std::string text = part.text("text");
    part.refuse_the_rest();
    return text;
}

Message read_message(Json value, const std::string& name) {
    Fields fields(std::move(value), name);
    Message message{fields.text("role"), {}};
    // This is OpenAI's newer word for it, which templates do not know.
    if (message.role == "developer") message.role = "system";
    if (message.role != "system" && message.role != "user" && message.role != "assistant") {
        refuse(fields.name("role"), "must be system, developer, user or assistant");
    }
    Json content = fields.take("content");
    fields.allow_only("tool_calls", {Json::array()});
    fields.allow_only("annotations", {Json::array()});
    fields.refuse_the_rest();

    const std::string content_name = fields.name("content");
    if (!content.is_array()) return {message.role, text_in(std::move(content), content_name)};
    for (std::size_t i = 0; i < content.size(); ++i) {
        if (i > 0) message.content += '\n';
        message.content += read_part(std::move(content[i]), item_name(content_name, i));
    }
    return message;
}

Tokens read_prompt(Json value, const std::string& name, const Model& model) {
    Tokens prompt;
    if (value.is_string()) {
        prompt = model.begun(model.tokenise(value.get_ref<std::string&>()));
    } else if (value.is_array()) {
        const auto last = static_cast<std::uint32_t>(llama_vocab_n_tokens(model.vocabulary()) - 1);
        prompt = read_one_or_list(std::move(value), name, true, [&](Json id, const auto& id_name) {
            return static_cast<llama_token>(count_in(id, id_name, 0, last));
        });
    } else {
        refuse(name, value, "a string or a list of token ids");
    }
    if (prompt.empty()) refuse(name, "is empty");
    return prompt;
}

}  // namespace

CompletionRequest read_chat_request(const http::Request& request, const Model& model,
                                    const ChatTemplate& chat_template) {
    Fields body = body_of(request);
    Json messages = body.take("messages");
    if (!messages.is_array()) refuse("messages", messages, "a list");
    if (messages.empty()) refuse("messages", "is empty");
    body.allow_only("tools", {Json::array()});
    body.allow_only("tool_choice", {"none", "auto"});
    body.allow_only("response_format", {Json::object({{"type", "text"}})});
    body.allow_only("modalities", {Json::array({"text"})});
    body.allow_only("service_tier", {"auto", "default"});
    body.allow_only("top_logprobs", {0});
    body.allow_only("store", {false});
    // It means nothing without tools.
    body.flag("parallel_tool_calls");

    CompletionRequest wanted = read_common(body, model);
    wanted.tenant = request.tenant;
    wanted.prompts = {chat_template.prompt_of(
        read_one_or_list(std::move(messages), "messages", true, read_message))};
    return wanted;
}

CompletionRequest read_text_request(const http::Request& request, const Model& model) {
    Fields body = body_of(request);
    Json prompt = body.take("prompt");
    body.allow_only("echo", {false});
    body.allow_only("best_of", {1});
    body.allow_only("suffix", {""});

    CompletionRequest wanted = read_common(body, model);
    wanted.api = Api::text;
    wanted.tenant = request.tenant;
    if (wanted.max_tokens == 0) wanted.max_tokens = default_text_tokens;
    const bool is_list = prompt.is_array() && !prompt.empty() && !prompt.front().is_number();
    if (is_list && prompt.size() * wanted.answers_per_prompt > max_answers) {
        refuse("prompt", "and n ask for more than " + std::to_string(max_answers) + " answers");
    }
    wanted.prompts = read_one_or_list(std::move(prompt), "prompt", is_list,
                                      [&](Json one, const std::string& name) {
                                          return read_prompt(std::move(one), name, model);
                                      });
    return wanted;
}

}  // namespace chat
