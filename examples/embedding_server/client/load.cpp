#include "client/load.hpp"

#include <algorithm>
#include <atomic>
#include <fstream>
#include <future>

namespace client {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
}

void send_one(Client& client, const Workload& workload, std::size_t index, LoadResult& result) {
    const auto sent = Clock::now();
    try {
        const auto embeddings = client.embed({workload.texts[index]});
        result.latencies_ms.push_back(seconds_since(sent) * 1e3);
        if (!(similarity(embeddings.at(0), workload.expected[index]) > 0.9999F)) {
            throw std::runtime_error("wrong embedding for: " + workload.texts[index]);
        }
    } catch (const Refused& refusal) {
        result.refusals.emplace_back(refusal.what());
    }
}

}  // namespace

std::vector<std::string> sample_sentences() {
    std::ifstream file(SAMPLE_SENTENCES_FILE);
    std::vector<std::string> sentences;
    for (std::string line; std::getline(file, line);) {
        sentences.push_back(line);
    }
    if (sentences.empty()) {
        throw std::runtime_error("cannot read " SAMPLE_SENTENCES_FILE);
    }
    return sentences;
}

std::vector<std::string> sample_paragraphs(std::size_t count, std::size_t length) {
    const auto sentences = sample_sentences();
    std::vector<std::string> paragraphs(count);
    for (std::size_t i = 0; i < count; ++i) {
        for (std::size_t j = 0; j < length; ++j) {
            paragraphs[i] += sentences[(i * 7 + j) % sentences.size()] + " ";
        }
    }
    return paragraphs;
}

Workload::Workload(const ServerProcess& reference, std::vector<std::string> all)
    : texts(std::move(all)), expected(Client(reference).embed(texts)) {}

double LoadResult::texts_per_second() const {
    return static_cast<double>(latencies_ms.size()) / seconds;
}

double LoadResult::percentile_ms(std::size_t percent) const {
    return latencies_ms.at((latencies_ms.size() * percent + 99) / 100 - 1);
}

LoadResult run_load(const ServerProcess& server, const Workload& workload, const Load& load) {
    const auto start = Clock::now();
    std::atomic<std::size_t> next{0};
    const auto run_client = [&] {
        Client client(server);
        LoadResult result;
        for (auto turn = next++; turn < load.requests; turn = next++) {
            send_one(client, workload, turn % workload.texts.size(), result);
            if (Clock::now() - start > load.time_limit) break;
        }
        return result;
    };
    std::vector<std::future<LoadResult>> clients(load.clients);
    for (auto& client : clients) {
        client = std::async(std::launch::async, run_client);
    }

    LoadResult total;
    for (auto& client : clients) {
        const LoadResult part = client.get();
        total.latencies_ms.insert(total.latencies_ms.end(), part.latencies_ms.begin(),
                                  part.latencies_ms.end());
        total.refusals.insert(total.refusals.end(), part.refusals.begin(), part.refusals.end());
    }
    total.seconds = seconds_since(start);
    std::sort(total.latencies_ms.begin(), total.latencies_ms.end());
    return total;
}

}  // namespace client
