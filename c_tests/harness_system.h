// What harness.c asks of harness_linux.c or harness_windows.c, and what it gives them.
#ifndef WEIR_TEST_HARNESS_SYSTEM_H
#define WEIR_TEST_HARNESS_SYSTEM_H

#include "harness.h"

// The exit status of a skipped test. ctest knows it too.
enum { TEST_SKIPPED = 77 };

// Runs a test in this process, and returns the exit status.
int test_run_here(const test_case* test);

// Runs a test in a process of its own, and returns the exit status. It also names the signal, if
// one has ended that process.
int test_run_apart(const test_case* test, const char** signal_name);

// Comes before each test. From then on, the process ends after that many seconds.
void test_prepare_process(unsigned seconds);

void test_sleep_ns(int64_t nanoseconds);

#endif
