// Runs the harness on made-up samples, since a slip in its arithmetic would misreport every suite.

#include "harness/suite.hpp"

#include <fstream>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>
#include <vector>

namespace {

using bench::Better;
using bench::check;

/// The first letter of each side, in the order in which they were sampled.
std::string turns;

bench::Sampler replay(char letter, std::vector<double> samples) {
    return [letter, samples = std::move(samples), next = 0U](const bench::Effort&) mutable {
        turns += letter;
        return samples.at(next++);
    };
}

/// After a warm-up that must not count, Weir's median is 2 and the peer's is 6. Turn by turn, the
/// peer's figure is 0.5, 7 and 2.5 times Weir's.
bench::Case two_against_six(const char* name, Better better) {
    return {.name = name,
            .unit = "ns",
            .better = better,
            .target = 2.5,
            .weir = replay('w', {1000, 12, 1, 2}),
            .peers = {{"peer", replay('p', {1000, 6, 7, 5})}},
            .repetitions = {.quick = 3, .full = 4}};
}

int run(std::vector<std::string> words, std::vector<bench::Case> cases) {
    turns.clear();
    words.insert(words.begin(), "test");
    std::vector<char*> argv;
    for (std::string& word : words) {
        argv.push_back(word.data());
    }
    return bench::run_suite("test", static_cast<int>(argv.size()), argv.data(), std::move(cases));
}

}  // namespace

int main() {
    const std::vector cases{two_against_six("time", Better::lower),
                            two_against_six("rate", Better::higher)};

    check(run({"--quick", "--json", "harness.json"}, cases) == 0, "a missed target is no failure");
    const auto rows = nlohmann::json::parse(std::ifstream("harness.json"));
    check(rows.size() == 2 && rows[0]["weir"] == 2 && rows[0]["peer"] == 6, "figures are medians");
    check(rows[0]["weir_quartiles"] == nlohmann::json{1.5, 7}, "the spread is the middle half");
    check(rows[0]["ratio"] == 2.5 && rows[0]["met"] == true, "ratios are taken turn by turn");
    check(rows[1]["ratio"] == 2.0 / 5 && rows[1]["met"] == false, "a lower rate is worse");

    check(run({"--quick", "--case", "rate"}, cases) == 0, "one case can be chosen");
    check(turns == "wpwpwpwp", "the sides of that case alone take turns");
    check(run({"--quick", "--case", "absent"}, cases) == 1, "an unknown case is refused");

    bench::Case parts = cases.front();
    parts.target.reset();
    parts.parts = {"_first", "_second"};
    parts.weir = bench::in_new_process([](const bench::Effort&) { return std::vector{1.0, 2.0}; });
    parts.peers.front().sample = [](const bench::Effort&) { return std::vector{3.0, 8.0}; };
    check(run({"--quick", "--json", "harness.json"}, {parts}) == 0, "a sample can have parts");
    const auto second = nlohmann::json::parse(std::ifstream("harness.json")).at(1);
    check(second["case"] == "time_second" && second["ratio"] == 4, "each part has its row");
    check(!second.contains("met"), "a row without a target is not judged");

    bench::Case plotted = cases.front();
    plotted.weir = [turn = 0.0](const bench::Effort&) mutable {
        bench::Sample sample(1.0);
        sample.series = {0.5, ++turn};
        return sample;
    };
    check(run({"--quick", "--json", "harness.json"}, {plotted}) == 0, "a sample can have a series");
    const auto row = nlohmann::json::parse(std::ifstream("harness.json")).at(0);
    check(row["weir_series"] == nlohmann::json{0.5, 4}, "the last turn's series is kept");

    parts.weir = bench::in_new_process([](const bench::Effort&) -> double { bench::fail("no"); });
    check(run({"--quick"}, {parts}) == 1, "a failure in another process fails the run");

    bench::Case empty = cases.front();
    empty.weir = replay('w', {1, 1, 0, 1});
    check(run({"--quick"}, {empty}) == 1, "a sample of nothing fails the run");
}
