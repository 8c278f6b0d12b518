#include "options.hpp"

#include <getopt.h>
#include <sched.h>

#include <algorithm>
#include <charconv>
#include <functional>
#include <iomanip>
#include <sstream>
#include <stdexcept>
#include <vector>

#include "byte_size.hpp"
#include "embedding/model_files.hpp"
#include "embedding/tokenizer.hpp"

namespace server {
namespace {

struct Flag {
    const char* name;
    /// What the help calls its value, or "" for a switch.
    std::string value;
    std::string help;
    std::string default_value;
    std::function<void(const std::string&)> set;
};

Flag text(const char* name, const char* value, const char* help, std::string& field) {
    return {name, value, help, field, [&field](const std::string& given) {
                if (given.empty()) {
                    throw std::invalid_argument("expected a value");
                }
                field = given;
            }};
}

Flag number(const char* name, const char* help, std::uint32_t& field, std::uint32_t least,
            std::uint32_t most) {
    return {name, "N", help, std::to_string(field), [=, &field](const std::string& given) {
                const char* end = given.data() + given.size();
                const auto [stop, error] = std::from_chars(given.data(), end, field);
                if (error != std::errc() || stop != end || field < least || field > most) {
                    throw std::invalid_argument("expected a whole number from " +
                                                std::to_string(least) + " to " +
                                                std::to_string(most));
                }
            }};
}

Flag size(const char* name, const char* help, std::size_t& field) {
    return {name, "SIZE", help, field == 0 ? "none" : format_byte_size(field),
            [&field](const std::string& given) { field = parse_byte_size(given); }};
}

Flag toggle(const char* name, const char* help, bool& field) {
    return {name, "", help, "", [&field, value = !field](const std::string&) { field = value; }};
}

std::vector<Flag> flags_of(Options& o) {
    constexpr std::uint32_t day_ms = 86'400'000;
    constexpr std::uint32_t million = 1'000'000;
    return {
        text("host", "ADDRESS", "address to listen on", o.host),
        number("port", "port to listen on; 0 picks a free one", o.port, 0, 65535),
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
        // Each takes a socket, and Debian's cpp-httplib cannot use descriptors past 1023.
        number("max-requests", "most open requests of a deployment", o.max_requests, 1, 300),
        number("timeout-ms", "how long a text of minilm may wait", o.timeout_ms, 1, day_ms),
        number("bulk-timeout-ms", "the same for minilm-bulk", o.bulk_timeout_ms, 1, day_ms),
        size("max-body", "largest request body", o.max_body),
        size("memory-limit", "most memory for the activations of all batches", o.memory_limit),
        toggle("no-memory-retry", "fail at the memory limit, as a plain cap does", o.memory_retry),
        number("watchdog-ms", "print the state if a batch is stuck for so long", o.watchdog_ms, 1,
               day_ms),
        toggle("help", "print this and exit", o.help),
    };
}

void apply(const Flag& flag, const std::string& value) {
    try {
        flag.set(value);
    } catch (const std::invalid_argument& error) {
        throw std::invalid_argument(std::string("--") + flag.name + " '" + value +
                                    "': " + error.what());
    }
}

/// The cores that this process may use, which in a container are often not all of them.
std::uint32_t usable_cores() {
    cpu_set_t cores;
    const bool known = sched_getaffinity(0, sizeof cores, &cores) == 0;
    return known ? static_cast<std::uint32_t>(CPU_COUNT(&cores)) : 1;
}

}  // namespace

Options::Options() : model_dir(embedding::default_model_dir()) {}

Options parse_options(int argc, char** argv) {
    Options options;
    const auto flags = flags_of(options);
    std::vector<option> known;
    known.reserve(flags.size() + 1);
    constexpr int first_id = 256;  // Past every character that getopt returns.
    for (const Flag& flag : flags) {
        known.push_back({flag.name, flag.value.empty() ? no_argument : required_argument, nullptr,
                         first_id + static_cast<int>(known.size())});
    }
    known.emplace_back();

    while (optind < argc) {
        const std::string word = argv[optind];
        const int id = getopt_long(argc, argv, "+:h", known.data(), nullptr);
        if (id >= first_id) {
            apply(flags[static_cast<std::size_t>(id - first_id)], optarg != nullptr ? optarg : "");
        } else if (id == 'h') {
            options.help = true;
        } else {
            throw std::invalid_argument(id == ':' ? word + " needs a value"
                                                  : "unknown argument '" + word + "'");
        }
    }
    if (!options.memory_retry && options.memory_limit == 0) {
        throw std::invalid_argument("--no-memory-retry needs --memory-limit");
    }
    if (options.threads == 0) {
        // So small a model gains little from more than eight.
        options.threads = std::clamp(usable_cores() / options.instances, 1U, 8U);
    }
    return options;
}

std::string usage() {
    Options defaults;
    std::ostringstream out;
    out << "Usage: embedding_server [FLAG]...\n"
           "Serves sentence embeddings through OpenAI's API, in batches that Weir schedules.\n\n";
    for (const Flag& flag : flags_of(defaults)) {
        out << "  --" << std::left << std::setw(22) << flag.name + (" " + flag.value) << flag.help;
        out << (flag.default_value.empty() ? "" : " [" + flag.default_value + "]") << '\n';
    }
    out << "\nA SIZE is bytes, or a number with K, M or G (powers of 1024): 64M, 64MiB, 1g.\n";
    return out.str();
}

}  // namespace server
