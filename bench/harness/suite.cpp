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

/// One side's samples, turn by turn.
using Turns = std::vector<Sample>;

Sample take_sample(const Case& one, const Peer& side, const Effort& effort) {
    Sample sample = side.sample(effort);
    check_equal(sample.figures.size(), one.parts.size(), "the count of figures in a sample");
    for (const double figure : sample.figures) {
        if (!std::isfinite(figure) || figure <= 0) {
            throw std::runtime_error(one.name + ": " + side.name + " measured " +
                                     std::to_string(figure) + ", which is not a figure");
        }
    }
    return sample;
}

/// Returns Weir's turns, then each peer's. The samplers, and so their fixtures, end here.
std::vector<Turns> take_turns(Case& one, const Effort& effort) {
    std::vector<Peer> sides;
    sides.push_back({"Weir", std::exchange(one.weir, nullptr)});
    for (Peer& peer : one.peers) {
        sides.push_back({peer.name, std::exchange(peer.sample, nullptr)});
    }
    for (const Peer& side : sides) {
        if (one.repetitions.warm_up) side.sample(effort);
    }

    std::vector<Turns> turns(sides.size());
    const int repetitions = effort.pick(one.repetitions.quick, one.repetitions.full);
    for (int repetition = 0; repetition < repetitions; ++repetition) {
        for (std::size_t side = 0; side < sides.size(); ++side) {
            turns[side].push_back(take_sample(one, sides[side], effort));
        }
    }
    return turns;
}

std::vector<double> figures_of(const Turns& turns, std::size_t part) {
    std::vector<double> figures;
    for (const Sample& sample : turns) {
        figures.push_back(sample.figures[part]);
    }
    return figures;
}

Figure ratio_of(const std::vector<double>& weir, const std::vector<double>& peer, Better better) {
    std::vector<double> ratios;
    for (std::size_t i = 0; i < weir.size(); ++i) {
        ratios.push_back(better == Better::lower ? peer[i] / weir[i] : weir[i] / peer[i]);
    }
    return Figure::of(ratios);
}

std::vector<Row> run_case(const std::string& suite, Case& one, const Effort& effort) {
    const std::vector<Turns> turns = take_turns(one, effort);
    std::vector<Row> rows;
    for (std::size_t part = 0; part < one.parts.size(); ++part) {
        const std::vector<double> weir = figures_of(turns.front(), part);
        for (std::size_t i = 0; i < one.peers.size(); ++i) {
            const std::vector<double> peer = figures_of(turns[i + 1], part);
            rows.push_back({suite, one.name + one.parts[part], one.unit, Figure::of(weir),
                            one.peers[i].name, Figure::of(peer), ratio_of(weir, peer, one.better),
                            one.target, one.note});
            if (part == 0) {
                rows.back().weir_series = turns.front().back().series;
                rows.back().peer_series = turns[i + 1].back().series;
            }
        }
    }
    return rows;
}

std::vector<Row> compare(const std::string& suite, std::vector<Case>& cases, const Effort& effort) {
    std::vector<Row> rows;
    std::vector<std::string> notes;
    std::map<std::string, std::string> cases_of_note;
    std::cout << "### " << suite << "\n\n";
    print_table_head(std::cout);
    for (Case& one : cases) {
        for (const Row& row : run_case(suite, one, effort)) {
            print_table_row(std::cout, row);
            rows.push_back(row);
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
        const Turns turns = take_turns(one, effort).front();
        for (std::size_t part = 0; part < one.parts.size(); ++part) {
            std::cout << one.name << one.parts[part] << ": " << Figure::of(figures_of(turns, part))
                      << ' ' << one.unit << std::endl;
        }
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
