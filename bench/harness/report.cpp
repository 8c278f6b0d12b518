#include "harness/report.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <nlohmann/json.hpp>
#include <sstream>

#include "harness/measure.hpp"

namespace bench {
namespace {

struct Column {
    const char* title;
    std::size_t width;
};

constexpr std::array<Column, 8> columns{{{"Case", 21},
                                         {"Unit", 11},
                                         {"Weir", 22},
                                         {"Peer", 22},
                                         {"Peer's figure", 22},
                                         {"Ratio", 19},
                                         {"Target", 6},
                                         {"Result", 6}}};

using Cells = std::array<std::string, columns.size()>;

template <class T>
std::string text(const T& value) {
    std::ostringstream out;
    out << value;
    return out.str();
}

/// At least three significant digits, with k or M for large values.
std::string rounded(double value) {
    const char* suffix = "";
    if (value >= 1e6) {
        value /= 1e6;
        suffix = "M";
    } else if (value >= 1e4) {
        value /= 1e3;
        suffix = "k";
    }
    const int decimals = std::max(0, 2 - static_cast<int>(std::floor(std::log10(value))));
    std::ostringstream out;
    out << std::fixed << std::setprecision(decimals) << value << suffix;
    return out.str();
}

/// The padding lines the table up in a terminal, so it counts characters and not UTF-8 bytes.
void print_cells(std::ostream& out, const Cells& cells) {
    for (std::size_t i = 0; i < cells.size(); ++i) {
        const auto starts_character = [](unsigned char byte) { return (byte & 0xC0U) != 0x80U; };
        const auto length = static_cast<std::size_t>(
            std::count_if(cells[i].begin(), cells[i].end(), starts_character));
        out << "| " << cells[i]
            << std::string(std::max(columns[i].width, length) - length + 1, ' ');
    }
    out << "|\n" << std::flush;
}

std::array<double, 2> quartiles(const Figure& figure) {
    return {figure.lower_quartile, figure.upper_quartile};
}

}  // namespace

Figure Figure::of(const std::vector<double>& samples) {
    return {quantile(samples, 0.5), quantile(samples, 0.25), quantile(samples, 0.75)};
}

std::ostream& operator<<(std::ostream& out, const Figure& figure) {
    return out << rounded(figure.median) << " (" << rounded(figure.lower_quartile) << "–"
               << rounded(figure.upper_quartile) << ")";
}

void print_table_head(std::ostream& out) {
    Cells titles;
    Cells rules;
    for (std::size_t i = 0; i < columns.size(); ++i) {
        titles[i] = columns[i].title;
        rules[i] = std::string(columns[i].width, '-');
    }
    print_cells(out, titles);
    print_cells(out, rules);
}

void print_table_row(std::ostream& out, const Row& row) {
    const char* result = row.met() ? "met" : "missed";
    print_cells(out,
                {"`" + row.name + "`", row.unit, text(row.weir), row.peer_name, text(row.peer),
                 text(row.ratio), row.target ? text(*row.target) : "", row.target ? result : ""});
}

void print_json(std::ostream& out, const std::vector<Row>& rows) {
    auto list = nlohmann::ordered_json::array();
    for (const Row& row : rows) {
        list.push_back({{"suite", row.suite},
                        {"case", row.name},
                        {"unit", row.unit},
                        {"weir", row.weir.median},
                        {"peer_name", row.peer_name},
                        {"peer", row.peer.median},
                        {"ratio", row.ratio.median},
                        {"weir_quartiles", quartiles(row.weir)},
                        {"peer_quartiles", quartiles(row.peer)},
                        {"ratio_quartiles", quartiles(row.ratio)},
                        {"note", row.note}});
        if (!row.weir_series.empty()) {
            list.back()["weir_series"] = row.weir_series;
            list.back()["peer_series"] = row.peer_series;
        }
        if (row.target) {
            list.back()["target"] = *row.target;
            list.back()["met"] = row.met();
        }
    }
    out << list.dump(2) << '\n';
}

}  // namespace bench
