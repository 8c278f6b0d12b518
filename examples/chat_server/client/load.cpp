// chat_load: sends requests at random times to a running server, and reports what its clients felt.
#include <algorithm>
#include <cstdio>
#include <deque>
#include <exception>
#include <fstream>
#include <stdexcept>
#include <thread>

#include "client/call.hpp"
#include "http/flags.hpp"

namespace {

using namespace chat::client;

struct Options {
    std::uint32_t port = 8080;
    std::uint32_t requests = 20;
    std::uint32_t interval_ms = 1000;
    std::uint32_t prompt_tokens = 64;
    std::uint32_t shared_tokens = 0;
    std::uint32_t new_tokens = 32;
    std::uint32_t tenants = 1;
    std::uint32_t seed = 1;
    std::string record;
    bool wants_help = false;
};

std::vector<http::Flag> flags_of(Options& o) {
    using namespace http::flag;
    constexpr std::uint32_t most = 100'000;
    return {number("port", "the server's port on 127.0.0.1", o.port, 1, 65535),
            number("requests", "how many to send", o.requests, 1, 1000),
            number("interval-ms", "mean time between two requests", o.interval_ms, 0, day_ms),
            number("prompt-tokens", "mean length of a prompt's own part", o.prompt_tokens, 1, most),
            number("shared-tokens", "length of a start that all share", o.shared_tokens, 0, most),
            number("new-tokens", "mean length of an answer", o.new_tokens, 1, most),
            number("tenants", "API keys, which take turns", o.tenants, 1, most),
            number("seed", "of the times, the lengths and the words", o.seed, 0, UINT32_MAX),
            text("record", "FILE", "save the server's recording of the load", o.record),
            toggle("help", "print this and exit", o.wants_help)};
}

/// Arrivals are a Poisson process, and a length is anything from half its mean to one and a half.
std::deque<Call> send_requests(const Options& options) {
    std::mt19937 random(options.seed);
    const auto around = [&](std::uint32_t mean) {
        return std::uniform_int_distribution(mean - mean / 2, mean + mean / 2)(random);
    };
    Prompts prompts(options.seed);
    const std::string shared = prompts.next(options.shared_tokens);
    std::deque<Call> calls;
    for (std::uint32_t i = 0; i < options.requests; ++i) {
        const double pause_ms = std::exponential_distribution()(random) * options.interval_ms;
        std::this_thread::sleep_for(std::chrono::duration<double, std::milli>(pause_ms));
        const std::string prompt = shared + prompts.next(around(options.prompt_tokens));
        calls.emplace_back(static_cast<int>(options.port), prompt, around(options.new_tokens),
                           "key-" + std::to_string(i % options.tenants));
    }
    return calls;
}

void print_times(const char* name, std::vector<double> times) {
    if (times.empty()) return;
    std::sort(times.begin(), times.end());
    std::printf("%s: p50 %.3f s, p90 %.3f s, longest %.3f s\n", name, times[times.size() / 2],
                times[times.size() * 9 / 10], times.back());
}

/// Returns whether every request was answered.
bool report(std::deque<Call> calls, Clock::time_point start) {
    std::vector<double> first_tokens;
    std::vector<double> gaps;
    double tokens = 0;
    for (Call& call : calls) {
        try {
            const Stream& stream = call.finish();
            first_tokens.push_back(stream.first_token());
            const std::vector<double> own = stream.gaps();
            gaps.insert(gaps.end(), own.begin(), own.end());
            tokens += static_cast<double>(stream.completion_tokens);
        } catch (const std::exception& error) {
            std::fprintf(stderr, "a request failed: %s\n", error.what());
        }
    }
    const double length = seconds(Clock::now() - start);
    std::printf("%zu of %zu requests answered in %.1f s, at %.1f tokens a second\n",
                first_tokens.size(), calls.size(), length, tokens / length);
    print_times("first token", first_tokens);
    print_times("gap between tokens", gaps);
    return first_tokens.size() == calls.size();
}

std::string tell_recording(const Options& options, const std::string& verb) {
    http::Response response =
        http::Client(static_cast<int>(options.port)).post("/debug/recording/" + verb, {});
    if (response.status != 200) throw std::runtime_error(response.body);
    return std::move(response.body);
}

bool run(const Options& options) {
    const auto send_all = [&] {
        const auto start = Clock::now();
        return report(send_requests(options), start);
    };
    if (options.record.empty()) return send_all();

    std::ofstream file(options.record);
    if (!file) throw std::runtime_error("cannot write " + options.record);
    tell_recording(options, "start");
    const bool is_complete = send_all();
    if (!(file << tell_recording(options, "stop") << std::flush)) {
        throw std::runtime_error("cannot write " + options.record);
    }
    return is_complete;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        Options options;
        const std::vector<http::Flag> flags = flags_of(options);
        http::parse_flags(argc, argv, flags);
        if (!options.wants_help) return run(options) ? 0 : 1;
        std::printf("Usage: chat_load [FLAG]...\n\n%s", http::describe_flags(flags).c_str());
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "chat_load: %s\n", error.what());
        return 1;
    }
}
