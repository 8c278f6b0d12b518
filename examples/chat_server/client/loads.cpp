#include "client/loads.hpp"

#include <algorithm>
#include <deque>
#include <future>
#include <string>
#include <thread>

#include "client/call.hpp"

namespace chat::client {

void warm_up(int port, Prompts& prompts) {
    Call first(port, prompts.next(16), 12);
    first.await_parts(2);
    Call(port, prompts.next(128), 4).finish();
    first.finish();
}

double tokens_per_second(int port, Prompts& prompts, std::size_t requests_per_client) {
    constexpr std::size_t client_count = 8;
    constexpr std::size_t tokens = 48;
    const auto start = Clock::now();
    std::vector<std::future<void>> clients;
    for (std::size_t i = 0; i < client_count; ++i) {
        std::vector<std::string> own(requests_per_client);
        std::generate(own.begin(), own.end(), [&] { return prompts.next(32); });
        clients.push_back(std::async(std::launch::async, [port, own] {
            for (const std::string& prompt : own) {
                Call(port, prompt, tokens).finish();
            }
        }));
    }
    for (auto& client : clients) {
        client.get();
    }
    const std::size_t all_tokens = client_count * requests_per_client * tokens;
    return static_cast<double>(all_tokens) / seconds(Clock::now() - start);
}

double second_tenant_wait(int port, Prompts& prompts) {
    std::deque<Call> flood;
    for (int i = 0; i < 40; ++i) {
        flood.emplace_back(port, prompts.next(64), 32, "first");
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(500));
    const double wait = Call(port, prompts.next(64), 1, "second").finish().first_token();
    // The flood was served too. The rest of it would only take time.
    flood.front().finish();
    return wait;
}

LongPrompt long_prompt(int port, Prompts& prompts) {
    std::deque<Call> answers;
    for (int i = 0; i < 2; ++i) {
        answers.emplace_back(port, prompts.next(16), 2000);
    }
    answers.back().await_parts(30);
    const Stream long_one = Call(port, prompts.next(1500), 1).finish();
    answers.back().await_parts(30);

    LongPrompt result{0, long_one.first_token(), {}};
    for (Call& answer : answers) {
        const std::vector<double> gaps = answer.abandon().gaps();
        result.longest_gap =
            std::max(result.longest_gap, *std::max_element(gaps.begin(), gaps.end()));
    }
    for (const Clock::time_point arrival : answers.back().abandon().arrivals) {
        result.token_times.push_back(seconds(arrival - long_one.sent));
    }
    return result;
}

SharedPrompt shared_prompt(int port, Prompts& prompts) {
    const std::string shared = prompts.next(400);
    std::deque<Call> calls;
    for (int i = 0; i < 8; ++i) {
        calls.emplace_back(port, shared + prompts.next(8), 4);
    }
    SharedPrompt result{};
    for (Call& call : calls) {
        const Stream& stream = call.finish();
        result.last_first_token = std::max(result.last_first_token, stream.first_token());
        result.prompt_tokens += stream.prompt_tokens;
        result.cached_tokens += stream.cached_tokens;
    }
    return result;
}

}  // namespace chat::client
