// Results, as a Markdown table and as JSON.
#pragma once

#include <ostream>
#include <string>
#include <vector>

namespace bench {

/// The median of one side's samples, and the middle half of them.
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
    double ratio;
    double target;

    [[nodiscard]] bool met() const { return ratio >= target; }
};

void print_table_head(std::ostream& out);
void print_table_row(std::ostream& out, const Row& row);
void print_json(std::ostream& out, const std::vector<Row>& rows);

}  // namespace bench
