#include "options.hpp"

#include <stdexcept>

namespace chat {

std::vector<http::Flag> flags_of(Options& o) {
    using namespace http::flag;
    constexpr std::uint32_t million = 1'000'000;
    const auto set_weights = [&o](const std::string& given) {
        if (given != "q8" && given != "f32") throw std::invalid_argument("expected q8 or f32");
        o.weights = given;
    };
    return {
        text("model", "FILE", "a GGUF to serve in place of smollm2", o.model),
        {"weights", "q8|f32", "smollm2's weights and cache: q8 is faster, f32 is repeatable", "q8",
         set_weights},
        number("context", "tokens in the cache that all requests share", o.context, 16,
               16 * million),
        number("threads", "threads that compute a step", o.threads, 1, 512),
        number("max-running", "most answers that are computed at once", o.max_running, 1,
               slot_count),
        number("queue-limit", "most answers that wait to start", o.queue_limit, 1, million),
        number("gap-ms", "target for the time between an answer's tokens", o.gap_ms, 1, day_ms),
        number("first-token-ms", "refuse a request that would start later; 0 never does",
               o.first_token_ms, 0, day_ms),
    };
}

std::filesystem::path model_file(const Options& options) {
    if (options.model.empty()) {
        const std::string weights = options.weights.empty() ? "q8" : options.weights;
        return std::filesystem::path(DOWNLOADED_MODEL_DIR) / (weights + ".gguf");
    }
    if (!options.weights.empty()) {
        throw std::invalid_argument("--weights is for smollm2, and cannot go with --model");
    }
    return options.model;
}

std::string model_name(const Options& options) {
    return options.model.empty() ? "smollm2" : model_file(options).stem().string();
}

}  // namespace chat
