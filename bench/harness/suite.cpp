#include "harness/suite.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>
#include <iostream>
#include <map>
#include <stdexcept>
#include <string_view>
#include <utility>

#include "harness/report.hpp"

namespace bench {
namespace {

constexpr const char* options_help =
    " [--quick] [--json FILE] [--case NAME]... [--weir-only]\n"
    "  --quick       fewer and shorter repetitions\n"
    "  --json FILE   also write the results to FILE\n"
    "  --case NAME   run only the cases so named\n"
    "  --weir-only   leave the peers out, to profile Weir\n";

struct Options {
    Effort effort;
    std::string json_path;
    std::vector<std::string> only;
    bool weir_only = false;
    bool help = false;
};

Options read_options(const std::vector<std::string>& words) {
    Options options;
    for (auto word = words.begin(); word != words.end(); ++word) {
        const auto value = [&]() -> const std::string& {
            if (word + 1 == words.end()) {
                throw std::invalid_argument(*word + " needs a value");
            }
            return *++word;
        };
        if (*word == "--quick") {
            options.effort.quick = true;
        } else if (*word == "--json") {
            options.json_path = value();
        } else if (*word == "--case") {
            options.only.push_back(value());
        } else if (*word == "--weir-only") {
            options.weir_only = true;
        } else if (*word == "--help") {
            options.help = true;
        } else {
            throw std::invalid_argument("unknown option " + *word + "; try --help");
        }
    }
    return options;
}

std::string names_of(const std::vector<Case>& cases) {
    std::string names;
    for (const Case& one : cases) {
        names += (names.empty() ? "" : ", ") + one.name;
    }
    return names;
}

template <class T>
bool contains(const std::vector<T>& list, const T& value) {
    return std::find(list.begin(), list.end(), value) != list.end();
}

void keep_only(const std::vector<std::string>& names, std::vector<Case>& cases) {
    for (const std::string& name : names) {
        const auto is_named = [&](const Case& one) { return one.name == name; };
        if (std::none_of(cases.begin(), cases.end(), is_named)) {
            throw std::invalid_argument("no case is named " + name + "; there are " +
                                        names_of(cases));
        }
    }
    std::erase_if(cases,
                  [&](const Case& one) { return !names.empty() && !contains(names, one.name); });
}

/// Returns Weir's figure, then each peer's. The samplers, and so their fixtures, end here.
std::vector<Figure> take_turns(Case& one, const Effort& effort) {
    std::vector<Peer> sides;
    sides.push_back({"Weir", std::exchange(one.weir, nullptr)});
    for (Peer& peer : one.peers) {
        sides.push_back({peer.name, std::exchange(peer.sample, nullptr)});
    }
    for (const Peer& side : sides) {
        side.sample(effort);
    }

    std::vector<std::vector<double>> samples(sides.size());
    const int repetitions = effort.pick(one.repetitions.quick, one.repetitions.full);
    for (int repetition = 0; repetition < repetitions; ++repetition) {
        for (std::size_t side = 0; side < sides.size(); ++side) {
            const double sample = sides[side].sample(effort);
            if (!std::isfinite(sample) || sample <= 0) {
                throw std::runtime_error(one.name + ": " + sides[side].name + " measured " +
                                         std::to_string(sample) + ", which is not a figure");
            }
            samples[side].push_back(sample);
        }
    }
    std::vector<Figure> figures(sides.size());
    std::transform(samples.begin(), samples.end(), figures.begin(), Figure::of);
    return figures;
}

std::vector<Row> compare(const std::string& suite, std::vector<Case>& cases, const Effort& effort) {
    std::vector<Row> rows;
    std::vector<std::string> notes;
    std::map<std::string, std::string> cases_of_note;
    std::cout << "### " << suite << "\n\n";
    print_table_head(std::cout);
    for (Case& one : cases) {
        const std::vector<Figure> figures = take_turns(one, effort);
        const Figure& weir = figures.front();
        for (std::size_t i = 0; i < one.peers.size(); ++i) {
            const Figure& peer = figures[i + 1];
            const double ratio =
                one.better == Better::lower ? peer.median / weir.median : weir.median / peer.median;
            rows.push_back(
                {suite, one.name, one.unit, weir, one.peers[i].name, peer, ratio, one.target});
            print_table_row(std::cout, rows.back());
        }
        if (!one.note.empty() && !contains(notes, one.note)) {
            notes.push_back(one.note);
        }
        std::string& names = cases_of_note[one.note];
        names += (names.empty() ? "`" : ", `") + one.name + '`';
    }
    for (const std::string& note : notes) {
        std::cout << '\n' << cases_of_note[note] << ": " << note << '\n';
    }
    return rows;
}

void run_weir_alone(std::vector<Case>& cases, const Effort& effort) {
    for (Case& one : cases) {
        one.peers.clear();
        const Figure weir = take_turns(one, effort).front();
        std::cout << one.name << ": " << weir << ' ' << one.unit << '\n' << std::flush;
    }
}

void write_json(const std::string& path, const std::vector<Row>& rows) {
    std::ofstream file(path);
    print_json(file, rows);
    if (!file.flush()) {
        throw std::runtime_error("cannot write " + path);
    }
}

}  // namespace

int run_suite(const std::string& suite, int argc, char** argv, std::vector<Case> cases) {
    try {
        const Options options = read_options({argv + 1, argv + argc});
        if (options.help) {
            std::cout << "usage: bench_" << suite << options_help << "cases: " << names_of(cases)
                      << '\n';
            return 0;
        }
        keep_only(options.only, cases);
        std::vector<Row> rows;
        if (options.weir_only) {
            run_weir_alone(cases, options.effort);
        } else {
            rows = compare(suite, cases, options.effort);
        }
        if (!options.json_path.empty()) {
            write_json(options.json_path, rows);
        }
        return 0;
    } catch (const std::exception& error) {
        std::cerr << "bench_" << suite << ": " << error.what() << '\n';
        return 1;
    }
}

}  // namespace bench
