#include "protocol.hpp"

#include <algorithm>
#include <cstdint>
#include <string_view>

#include "http/json.hpp"

namespace server {
namespace {

using http::Json;
using http::to_text;

[[noreturn]] void reject(const char* field, const std::string& problem) {
    throw http::ApiError(http::failure::invalid_request, problem, field);
}

std::string take_text(Json& value, const std::string& name) {
    if (value.is_number() || value.is_array()) {
        reject("input", name + " must be a string, not " + value.type_name() +
                            "; token ids are not accepted, as this model has its own vocabulary");
    }
    if (!value.is_string()) {
        reject("input", name + " must be a string, not " + value.type_name());
    }
    auto& text = value.get_ref<std::string&>();
    if (text.empty()) {
        reject("input", name + " is an empty string");
    }
    return std::move(text);
}

std::vector<std::string> take_texts(Json& input) {
    if (input.is_null()) {
        reject("input", "input is required: a string or a list of strings");
    }
    if (!input.is_array()) {
        return {take_text(input, "input")};
    }
    if (input.empty() || input.size() > max_texts_per_request) {
        reject("input", "input has " + std::to_string(input.size()) +
                            " texts; a request takes 1 to " +
                            std::to_string(max_texts_per_request));
    }
    std::vector<std::string> texts;
    for (Json& item : input) {
        texts.push_back(take_text(item, "input[" + std::to_string(texts.size()) + "]"));
    }
    return texts;
}

/// The floats' own bytes: clients expect little-endian, which x86 and Arm are.
std::string to_base64(const embedding::Embedding& embedding) {
    constexpr std::string_view digits =
        "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const auto* bytes = reinterpret_cast<const unsigned char*>(embedding.data());
    const std::size_t size = embedding.size() * sizeof(float);
    std::string text;
    for (std::size_t start = 0; start < size; start += 3) {
        const std::size_t count = std::min<std::size_t>(3, size - start);
        std::uint32_t group = 0;
        for (std::size_t i = 0; i < 3; ++i) {
            group = group << 8U | (i < count ? bytes[start + i] : 0U);
        }
        for (std::size_t i = 0; i < 4; ++i) {
            text += i <= count ? digits[group >> (18 - 6 * i) & 63U] : '=';
        }
    }
    return text;
}

}  // namespace

EmbeddingRequest parse_embedding_request(const http::Request& request, std::size_t dimensions) {
    static const http::ApiError too_many(
        http::failure::invalid_request,
        "the body has too many JSON values: a request takes up to " +
            std::to_string(max_texts_per_request) + " texts, and no token ids",
        "input");
    Json json = http::parse_object(request, 5 * max_texts_per_request, too_many);
    if (!json["model"].is_string()) {
        reject("model", "model is required, as a string; GET /v1/models lists the choices");
    }
    const Json& format = json["encoding_format"];
    if (!format.is_null() && format != "float" && format != "base64") {
        reject("encoding_format", R"(encoding_format must be "float" or "base64")");
    }
    if (const Json& wanted = json["dimensions"]; !wanted.is_null() && wanted != dimensions) {
        reject("dimensions", "dimensions must be " + std::to_string(dimensions) +
                                 ": this model cannot shorten its embeddings");
    }
    return {json["model"].get<std::string>(), take_texts(json["input"]), format == "base64"};
}

std::string embeddings_json(const Embedded& result) {
    Json data = Json::array();
    for (const auto& embedding : result.embeddings) {
        data.push_back(
            {{"object", "embedding"},
             {"index", data.size()},
             {"embedding", result.base64 ? Json(to_base64(embedding)) : Json(embedding)}});
    }
    return to_text(
        {{"object", "list"},
         {"model", result.model},
         {"data", std::move(data)},
         {"usage", {{"prompt_tokens", result.tokens}, {"total_tokens", result.tokens}}}});
}

std::string stats_json(const Stats& stats) {
    Json json;
    for (const auto& [name, counts] : stats.deployments) {
        Json sizes = Json::object();
        for (const auto& [size, batches] : counts.batch_sizes) {
            sizes[std::to_string(size)] = batches;
        }
        json["deployments"][name] = {
            {"accepted", counts.accepted}, {"embedded", counts.embedded},
            {"expired", counts.expired},   {"cancelled", counts.cancelled},
            {"failed", counts.failed},     {"batch_sizes", std::move(sizes)}};
    }
    if (const auto& memory = stats.memory) {
        json["memory"] = {
            {"limit_bytes", memory->limit_bytes}, {"bytes_in_use", memory->bytes_in_use},
            {"peak_bytes", memory->peak_bytes},   {"waits", memory->waits},
            {"roll_backs", memory->roll_backs},   {"splits", memory->splits}};
    }
    return to_text(json);
}

std::string timeline_json(const std::vector<Timeline::Run>& runs) {
    const auto ms_ago = [now = Timeline::Clock::now()](Timeline::Clock::time_point time) {
        return Json(std::chrono::duration<float, std::milli>(now - time).count());
    };
    Json batches = Json::array();
    for (const Timeline::Run& run : runs) {
        batches.push_back({{"worker", run.worker},
                           {"texts", run.texts},
                           {"started_ms_ago", ms_ago(run.start)},
                           {"ended_ms_ago", run.end ? ms_ago(*run.end) : Json()}});
    }
    return to_text({{"batches", std::move(batches)}});
}

}  // namespace server
