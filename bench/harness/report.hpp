// Results, as a Markdown table and as JSON.
#pragma once

#include <optional>
#include <ostream>
#include <string>
#include <vector>

namespace bench {

/// The median of some samples, and the middle half of them.
struct Figure {
    double median;
    double lower_quartile;
    double upper_quartile;

    static Figure of(const std::vector<double>& samples);
};

std::ostream& operator<<(std::ostream& out, const Figure& figure);

/// Weir against one peer in one case.
struct Row {
    std::string suite;
    std::string name;
    std::string unit;
    Figure weir;
    std::string peer_name;
    Figure peer;
    Figure ratio;
    std::optional<double> target;
    std::string note;
    std::vector<double> weir_series = {};
    std::vector<double> peer_series = {};

    [[nodiscard]] bool met() const { return ratio.median >= target.value_or(0); }
};

void print_table_head(std::ostream& out);
void print_table_row(std::ostream& out, const Row& row);
void print_json(std::ostream& out, const std::vector<Row>& rows);

}  // namespace bench
