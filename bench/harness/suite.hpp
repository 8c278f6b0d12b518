// A suite is a program that lists its cases and hands them to `run_suite`:
//
//   int main(int argc, char** argv) {
//       return bench::run_suite("queue", argc, argv, {
//           {.name = "one_to_one", .unit = "ns", .better = bench::Better::lower, .target = 1.2,
//            .weir = time_weir, .peers = {{"TBB", time_tbb}, {"locked deque", time_deque}}},
//       });
//   }
//
// Each side of a case is sampled once to warm up. Then the sides take turns. Each turn gives a
// ratio, and the median of those counts, so a change in the machine's speed spoils only the turn
// that it falls in. Many short turns are therefore better than a few long ones.
#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "harness/measure.hpp"

namespace bench {

/// How much work the user asked for.
struct Effort {
    bool quick = false;

    template <class T>
    [[nodiscard]] T pick(T if_quick, T if_full) const {
        return quick ? if_quick : if_full;
    }
};

/// One positive figure in the case's unit, or one for each of the case's `parts`.
struct Sample {
    Sample(double figure) : figures{figure} {}
    Sample(std::vector<double> all) : figures(std::move(all)) {}

    std::vector<double> figures;
    /// Raw values for a plot. Those of the last turn go into the JSON, in the first part's rows.
    std::vector<double> series;
};

/// Does the work once, and checks its result.
using Sampler = std::function<Sample(const Effort&)>;

/// A sampler for a side that is slow to set up. It builds `Fixture(args...)` for the warm-up, calls
/// its `sample(const Effort&)` for each turn, and destroys it when the case ends.
template <class Fixture, class... Args>
Sampler fixture(Args... args) {
    return [args..., kept = std::shared_ptr<Fixture>()](const Effort& effort) mutable {
        if (!kept) {
            kept = std::make_shared<Fixture>(args...);
        }
        return kept->sample(effort);
    };
}

/// Takes each sample in a process of its own, whose threads and memory end with it. The calling
/// process must not have started any thread.
Sampler in_new_process(Sampler sample);

struct Peer {
    std::string name;
    Sampler sample;
};

enum class Better { lower, higher };

struct Repetitions {
    int quick = 5;
    int full = 15;
    /// False for samplers that start afresh each time, and so warm up inside each sample.
    bool warm_up = true;
};

struct Case {
    std::string name;
    std::string unit;
    Better better;
    /// The least ratio, against every peer, that counts as met. Above 1, Weir is the better.
    /// Without one, the case only informs.
    std::optional<double> target;
    Sampler weir;
    std::vector<Peer> peers;
    Repetitions repetitions = {};
    /// What a reader must know to judge the figures; printed under the table, in the manual too.
    std::string note = {};
    /// Endings for the name, if a sample has several figures. Each gets its own rows.
    std::vector<std::string> parts = {""};
};

/// Reads the command line (see `--help`), runs the cases, prints a Markdown table, and returns the
/// exit status. A missed target is reported; only a wrong result or an exception fails the run.
int run_suite(const std::string& suite, int argc, char** argv, std::vector<Case> cases);

}  // namespace bench
