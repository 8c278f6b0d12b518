// ./run demo: a semantic search, then what batching and allocation retry do under load.
#include <algorithm>
#include <cstdio>
#include <exception>
#include <functional>
#include <utility>

#include "client/load.hpp"

namespace {

using namespace client;
using namespace std::chrono_literals;

void show_search(const ServerProcess& server, const Workload& corpus) {
    std::printf("1. Semantic search over %zu sentences\n", corpus.texts.size());
    for (const char* query : {"I cannot log in to my account", "What should I cook for dinner?",
                              "Is the weather going to be bad?", "news about space"}) {
        const Embedding wanted = Client(server).embed({query}).at(0);
        std::vector<std::pair<float, std::string>> ranked;
        for (std::size_t i = 0; i < corpus.texts.size(); ++i) {
            ranked.emplace_back(similarity(wanted, corpus.expected[i]), corpus.texts[i]);
        }
        std::sort(ranked.begin(), ranked.end(), std::greater<>());
        std::printf("\n   \"%s\"\n", query);
        for (std::size_t place = 0; place < 2; ++place) {
            std::printf("     %.2f  %s\n", ranked[place].first, ranked[place].second.c_str());
        }
    }
}

/// A bar for each range of sizes (1, 2, 3-4, 5-8 and so on), as long as its share of the texts.
void show_histogram(const std::map<std::size_t, std::size_t>& batch_sizes) {
    std::size_t all_texts = 0;
    for (const auto& [size, count] : batch_sizes) {
        all_texts += size * count;
    }
    std::printf("     batch size  batches   texts\n");
    for (std::size_t least = 1, most = 1; least <= batch_sizes.rbegin()->first;
         least = most + 1, most *= 2) {
        std::size_t batches = 0;
        std::size_t texts = 0;
        for (auto it = batch_sizes.lower_bound(least); it != batch_sizes.upper_bound(most); ++it) {
            batches += it->second;
            texts += it->first * it->second;
        }
        const auto range = (least < most ? std::to_string(least) + "-" : "") + std::to_string(most);
        std::printf("     %10s %8zu %7zu  %s\n", range.c_str(), batches, texts,
                    std::string((texts * 40 + all_texts - 1) / all_texts, '#').c_str());
    }
}

void require_no_refusals(const LoadResult& result) {
    if (!result.refusals.empty()) {
        throw std::runtime_error("a request failed: " + result.refusals.front());
    }
}

double show_throughput(const char* title, std::vector<std::string> flags,
                       const Workload& workload) {
    const ServerProcess server(std::move(flags));
    const auto result = run_load(server, workload, {32, 2000, 4s});
    require_no_refusals(result);
    std::printf("\n   %s: %.0f sentences/s, p50 %.1f ms, p99 %.1f ms\n", title,
                result.texts_per_second(), result.percentile_ms(50), result.percentile_ms(99));
    show_histogram(Client(server).batch_sizes());
    return result.texts_per_second();
}

void show_batching(const Workload& workload) {
    std::printf("\n2. Under load: 32 clients, one sentence a request, every answer checked\n");
    const double alone = show_throughput("Without batching", {"--max-batch", "1"}, workload);
    const double batched = show_throughput("With batching", {}, workload);
    std::printf("\n   Batching gives %.1f times the throughput.\n", batched / alone);
}

LoadResult show_burst(const char* title, std::vector<std::string> flags, const Workload& workload) {
    flags.insert(flags.end(), {"--instances", "2", "--memory-limit", "16M"});
    const ServerProcess server(std::move(flags));
    auto result = run_load(server, workload, {12, 36, 8s});
    const auto memory = Client(server).memory_stats();
    std::printf("\n   %s: %zu of %zu requests failed\n", title, result.refusals.size(),
                result.refusals.size() + result.latencies_ms.size());
    std::printf("     peak %.1f MiB; waits %zu, roll backs %zu, splits %zu\n",
                static_cast<double>(memory.at("peak_bytes")) / (1U << 20U), memory.at("waits"),
                memory.at("roll_backs"), memory.at("splits"));
    return result;
}

void show_memory_limit(const Workload& long_texts) {
    std::printf("\n3. Short of memory: 12 clients, 256-token texts, two instances in 16 MiB\n");
    show_burst("Without retry", {"--no-memory-retry"}, long_texts);
    require_no_refusals(show_burst("With retry", {}, long_texts));
}

}  // namespace

int main() {
    std::setvbuf(stdout, nullptr, _IOLBF, 0);
    try {
        const ServerProcess server;
        std::printf("all-MiniLM-L6-v2 on Weir, at http://127.0.0.1:%d\n\n", server.port());
        const Workload sentences(server, sample_sentences());
        show_search(server, sentences);
        show_batching(sentences);
        show_memory_limit(Workload(server, sample_paragraphs(6, 30)));
        std::printf("\nTo use it yourself: ./run serve, and see docs/embedding-server.md.\n");
        return 0;
    } catch (const std::exception& error) {
        std::fprintf(stderr, "embedding_demo: %s\n", error.what());
        return 1;
    }
}
