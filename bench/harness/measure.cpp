#include "harness/measure.hpp"

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <ctime>
#include <iostream>
#include <string>
#include <utility>

namespace bench {

double process_cpu_ns() {
    timespec used{};
    check(clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used) == 0, "the CPU clock can be read");
    return static_cast<double>(used.tv_sec) * 1e9 + static_cast<double>(used.tv_nsec);
}

double quantile(std::vector<double> samples, double fraction) {
    check(!samples.empty(), "a quantile has at least one sample");
    std::sort(samples.begin(), samples.end());
    const double rank = fraction * static_cast<double>(samples.size() - 1);
    const auto below = static_cast<std::size_t>(rank);
    const auto above = std::min(below + 1, samples.size() - 1);
    return std::lerp(samples[below], samples[above], rank - std::floor(rank));
}

double median(std::vector<double> samples) {
    return quantile(std::move(samples), 0.5);
}

void fail(std::string_view why, Location where) {
    std::cout.flush();
    std::cerr << where.file << ':' << where.line << ": check failed: " << why << '\n';
    // Other threads are still running, so no destructor may.
    std::_Exit(1);
}

void check_equal(std::uint64_t actual, std::uint64_t expected, const char* what, Location where) {
    if (actual != expected) {
        fail(std::string(what) + " is " + std::to_string(actual) + ", not " +
                 std::to_string(expected),
             where);
    }
}

}  // namespace bench
