#include "options.hpp"

#include <algorithm>
#include <stdexcept>

#include "common/cores.hpp"
#include "embedding/model_files.hpp"
#include "embedding/tokenizer.hpp"

namespace server {

Options::Options() : model_dir(embedding::default_model_dir()) {}

std::vector<http::Flag> flags_of(Options& o) {
    using namespace http::flag;
    constexpr std::uint32_t million = 1'000'000;
    return {
        text("model-dir", "DIR", "folder with tokenizer.json and onnx/model.onnx", o.model_dir),
        number("instances", "batches that run at once", o.instances, 1, 64),
        number("threads", "threads for each batch; 0 divides the cores", o.threads, 0, 256),
        number("max-batch", "most texts in a batch", o.max_batch, 1, 1024),
        number("max-batch-tokens", "most tokens in a batch, padding included", o.max_batch_tokens,
               embedding::max_tokens, million),
        number("max-delay-ms", "how long a text may wait for a fuller batch", o.max_delay_ms, 0,
               day_ms),
        toggle("no-length-buckets", "batch texts of all lengths together", o.length_buckets),
        number("queue-limit", "most waiting texts of a deployment", o.queue_limit, 1, million),
        number("max-requests", "most open requests of a deployment", o.max_requests, 1, million),
        number("timeout-ms", "how long a text of minilm may wait", o.timeout_ms, 1, day_ms),
        number("bulk-timeout-ms", "the same for minilm-bulk", o.bulk_timeout_ms, 1, day_ms),
        number("deadline-ms",
               "how soon a request to minilm must be answered; 0 is 60000, or a longer timeout",
               o.deadline_ms, 0, day_ms),
        number("bulk-deadline-ms", "the same for minilm-bulk; 0 is 600000, or a longer timeout",
               o.bulk_deadline_ms, 0, day_ms),
        size("memory-limit", "most memory for the activations of all batches", o.memory_limit),
        toggle("no-memory-retry", "fail at the memory limit, as a plain cap does", o.memory_retry),
    };
}

Options completed(Options options) {
    if (!options.memory_retry && options.memory_limit == 0) {
        throw std::invalid_argument("--no-memory-retry needs --memory-limit");
    }
    if (options.threads == 0) {
        // So small a model gains little from more than eight.
        options.threads = std::clamp(common::usable_cores() / options.instances, 1U, 8U);
    }
    const Options defaults;
    if (options.deadline_ms == 0) {
        options.deadline_ms = std::max(options.timeout_ms, defaults.timeout_ms);
    }
    if (options.bulk_deadline_ms == 0) {
        options.bulk_deadline_ms = std::max(options.bulk_timeout_ms, defaults.bulk_timeout_ms);
    }
    return options;
}

}  // namespace server
