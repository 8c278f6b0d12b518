// The embedding server with its defaults, against itself with one feature turned off.
// Requests go over HTTP on 127.0.0.1, one text each, and every embedding is checked.
#include "client/load.hpp"
#include "common/cores.hpp"
#include "harness/suite.hpp"

namespace {

using namespace std::chrono_literals;
using Texts = std::vector<std::string>;
using Flags = std::vector<std::string>;

/// Every eighth text is a paragraph, of about 45, 85, 130 or 170 tokens.
Texts mixed_texts() {
    Texts texts = client::sample_sentences();
    for (std::size_t i = 0; i < texts.size() / 8; ++i) {
        texts[i * 8] = client::sample_paragraphs(i + 1, 4 * (i % 4 + 1)).back();
    }
    return texts;
}

struct Work {
    Texts (*texts)();
    std::size_t clients;
    std::size_t quick_requests;
    std::size_t full_requests;
};

/// One side of a case. A lone client's figure is its median latency; otherwise, throughput.
class Side {
public:
    Side(const Work& work, const Flags& flags)
        : work_(work), flags_(flags), workload_(client::ServerProcess(), work.texts()) {}

    double sample(const bench::Effort& effort) {
        // A new server each time: of two that run side by side with the same flags, the one that
        // started first stays a few percent slower, which no number of samples averages out.
        const client::ServerProcess server(flags_);
        send(server, work_.quick_requests / 4);
        const auto result = send(server, effort.pick(work_.quick_requests, work_.full_requests));
        return work_.clients == 1 ? result.percentile_ms(50) : result.texts_per_second();
    }

private:
    client::LoadResult send(const client::ServerProcess& server, std::size_t requests) const {
        auto result = client::run_load(server, workload_, {work_.clients, requests, 120s});
        bench::check_equal(result.latencies_ms.size(), requests, "requests answered");
        return result;
    }

    Work work_;
    Flags flags_;
    client::Workload workload_;
};

bench::Sampler side(const Work& work, const Flags& flags = {}) {
    return bench::fixture<Side>(work, flags);
}

}  // namespace

int main(int argc, char** argv) {
    const Work short_texts{client::sample_sentences, 32, 192, 512};
    const Work mixed_lengths{mixed_texts, 32, 64, 192};
    const Work lone_client{client::sample_sentences, 1, 32, 64};
    const Flags one_at_a_time{"--max-batch", "1"};
    const std::string cores = std::to_string(std::min(common::usable_cores(), 64U));
    const Flags one_on_each_core{"--max-batch", "1", "--instances", cores};

    return bench::run_suite(
        "server", argc, argv,
        {{.name = "short_texts",
          .unit = "texts/s",
          .better = bench::Better::higher,
          .target = 1.3,
          .weir = side(short_texts),
          .peers = {{"one request at a time", side(short_texts, one_at_a_time)}},
          .repetitions = {.warm_up = false},
          .note = "32 clients send sentences of about 12 tokens. They share the server's cores."},
         {.name = "short_texts_per_core",
          .unit = "texts/s",
          .better = bench::Better::higher,
          .target = std::nullopt,
          .weir = side(short_texts),
          .peers = {{"one request on each core", side(short_texts, one_on_each_core)}},
          .repetitions = {.quick = 3, .full = 9, .warm_up = false},
          .note = "The same load on the best set-up without batches: an instance for each core."},
         {.name = "mixed_lengths",
          .unit = "texts/s",
          .better = bench::Better::higher,
          .target = 3,
          .weir = side(mixed_lengths),
          .peers = {{"one padded queue", side(mixed_lengths, {"--no-length-buckets"})}},
          .repetitions = {.warm_up = false},
          .note = "Every eighth text has 45 to 170 tokens. Both sides have the same token budget."},
         {.name = "lone_client",
          .unit = "ms",
          .better = bench::Better::lower,
          .target = 0.95,
          .weir = side(lone_client),
          .peers = {{"one request at a time", side(lone_client, one_at_a_time)}},
          .repetitions = {.quick = 11, .full = 31, .warm_up = false}}});
}
