// Counts what a step costs the calling thread, for scripts/test/counts.sh.
#pragma once

#include <valgrind/callgrind.h>

namespace bench {

/// Under `callgrind --collect-atstart=no`, writes a profile of 1,000 warm steps, labelled `name`.
template <class Step>
void count(const char* name, Step step) {
    constexpr int steps = 1000;
    CALLGRIND_TOGGLE_COLLECT;
    for (int i = 0; i < 2 * steps; ++i) {
        step();
    }
    // CALLGRIND_ZERO_STATS would leave the counts of calls as they are.
    CALLGRIND_DUMP_STATS;
    for (int i = 0; i < steps; ++i) {
        step();
    }
    CALLGRIND_TOGGLE_COLLECT;
    CALLGRIND_DUMP_STATS_AT(name);
}

}  // namespace bench
