#include "client/client.hpp"

#include <array>
#include <nlohmann/json.hpp>
#include <stdexcept>

namespace chat::client {
namespace {

using nlohmann::json;
using Pointer = json::json_pointer;

constexpr std::array common_words{
    " river",  " house", " green",  " morning", " table",  " music", " small",  " city",
    " water",  " open",  " paper",  " summer",  " road",   " light", " friend", " garden",
    " early",  " stone", " window", " market",  " quiet",  " train", " bread",  " school",
    " forest", " cold",  " letter", " bridge",  " yellow", " night", " field",  " doctor"};

void run(http::Client& connection, const char* route, json request, const Pointer& text_field,
         Stream& stream, const OnText& on_text) {
    request.update(
        {{"temperature", 0}, {"stream", true}, {"stream_options", {{"include_usage", true}}}});
    const auto on_event = [&](std::string_view data) {
        if (data == "[DONE]") return;
        const json event = json::parse(data);
        if (event.contains("error")) throw std::runtime_error(std::string(data));
        if (const std::string text = event.value(text_field, ""); !text.empty()) {
            stream.arrivals.push_back(Clock::now());
            if (on_text) on_text(text);
        }
        if (const json usage = event.value("usage", json()); usage.is_object()) {
            stream.prompt_tokens = usage.at("prompt_tokens");
            stream.cached_tokens = usage.at("prompt_tokens_details").at("cached_tokens");
            stream.completion_tokens = usage.at("completion_tokens");
        }
    };
    stream = {};
    const http::Response response = connection.stream(route, request.dump(), on_event);
    if (response.status != 200) throw std::runtime_error(response.body);
}

}  // namespace

std::vector<double> Stream::gaps() const {
    std::vector<double> all;
    for (std::size_t i = 1; i < arrivals.size(); ++i) {
        all.push_back(seconds(arrivals[i] - arrivals[i - 1]));
    }
    return all;
}

Stream ask(http::Client& connection, const std::string& question, const OnText& on_text) {
    const json message{{"role", "user"}, {"content", question}};
    Stream stream;
    run(connection, "/v1/chat/completions", {{"messages", {message}}, {"max_tokens", 200}},
        Pointer("/choices/0/delta/content"), stream, on_text);
    return stream;
}

void complete(http::Client& connection, const std::string& prompt, std::size_t tokens,
              Stream& stream, const OnText& on_text) {
    run(connection, "/v1/completions",
        {{"prompt", prompt}, {"max_tokens", tokens}, {"ignore_eos", true}},
        Pointer("/choices/0/text"), stream, on_text);
    if (stream.completion_tokens != tokens) {
        throw std::runtime_error("an answer has " + std::to_string(stream.completion_tokens) +
                                 " tokens, and not " + std::to_string(tokens));
    }
}

std::string Prompts::next(std::size_t words) {
    std::string prompt;
    for (std::size_t i = 0; i < words; ++i) {
        prompt += common_words[random_() % common_words.size()];
    }
    return prompt;
}

}  // namespace chat::client
