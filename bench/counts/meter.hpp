// Counts what a step costs the calling thread, for scripts/test/counts.sh.
#pragma once

#include <valgrind/callgrind.h>

namespace bench {

/// Moves the program's clocks on by a microsecond. Nothing else does.
void advance_clock();

/// Under `callgrind --collect-atstart=no`, writes a profile of 1,000 warm steps, labelled `name`.
template <class Step>
void count(const char* name, Step step) {
    const auto take_steps = [&](int steps) {
        for (int i = 0; i < steps; ++i) {
            step();
            advance_clock();
        }
    };
    CALLGRIND_TOGGLE_COLLECT;
    take_steps(2000);
    // CALLGRIND_ZERO_STATS would leave the counts of calls as they are.
    CALLGRIND_DUMP_STATS;
    take_steps(1000);
    CALLGRIND_TOGGLE_COLLECT;
    CALLGRIND_DUMP_STATS_AT(name);
}

}  // namespace bench
