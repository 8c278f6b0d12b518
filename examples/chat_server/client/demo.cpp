// ./run demo chat: a streamed answer, and then the server under four loads.
#include <algorithm>
#include <cstdio>
#include <exception>

#include "client/loads.hpp"
#include "http/client/server_process.hpp"

namespace {

using namespace chat::client;

void show_answer(int port) {
    const char* question = "Why do rivers have weirs?";
    std::printf("1. %s\n\n", question);
    http::Client connection(port);
    const Stream answer = ask(connection, question, [](std::string_view text) {
        std::fwrite(text.data(), 1, text.size(), stdout);
    });
    const double length = seconds(answer.arrivals.back() - answer.sent);
    std::printf("\n\n   The first token came after %.2f s, and all %zu within %.1f s.\n",
                answer.first_token(), answer.completion_tokens, length);
}

void show_loads(int port) {
    Prompts prompts(1);
    std::printf("\n2. Eight clients send unrelated prompts.\n");
    std::printf("   They get %.0f tokens a second together.\n",
                tokens_per_second(port, prompts, 1));

    std::printf("\n3. One tenant sends 40 requests, and then another sends one.\n");
    std::printf("   That one has its first token after %.2f s.\n",
                second_tenant_wait(port, prompts));

    std::printf("\n4. Two answers stream while a prompt of 1,500 tokens arrives.\n");
    const LongPrompt long_one = long_prompt(port, prompts);
    std::printf("   It is read in %.1f s, and their longest gap between tokens is %.2f s.\n",
                long_one.first_token, long_one.longest_gap);

    std::printf("\n5. Eight requests come at once, and share their first 400 tokens.\n");
    const SharedPrompt shared = shared_prompt(port, prompts);
    std::printf("   %zu of their %zu tokens are computed, and all have begun after %.2f s.\n",
                shared.prompt_tokens - shared.cached_tokens, shared.prompt_tokens,
                shared.last_first_token);
}

}  // namespace

int main() {
    std::setvbuf(stdout, nullptr, _IONBF, 0);
    try {
        const http::ServerProcess server("chat_server", {});
        std::printf("SmolLM2-135M on Weir and llama.cpp. Watch it at http://127.0.0.1:%d\n\n",
                    server.port());
        show_answer(server.port());
        show_loads(server.port());
        std::printf(
            "\n./run bench chat puts the same loads on llama-server."
            "\nTo use it yourself: ./run serve chat, and see docs/chat-server.md.\n");
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "chat_demo: %s\n", error.what());
        return 1;
    }
}
