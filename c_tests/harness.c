#include "harness.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "harness_system.h"

enum { WATCHDOG_SECONDS = 120, POLL_NS = 200000, POLLS_BEFORE_COMPLAINT = 50000 };

static test_case* tests;
// Relaxed throughout: a check must not order the test's threads, or it would hide their races.
static bool any_check_passed;

void test_register(test_case* test, bool enabled) {
    if (!enabled) {
        return;
    }
    test_case** end = &tests;
    for (; *end; end = &(*end)->next) {
        if (strcmp((*end)->name, test->name) == 0) {
            test_fail(TEST_HERE, "two tests are named %s", test->name);
        }
    }
    *end = test;
}

void test_passed(void) {
    if (!__atomic_load_n(&any_check_passed, __ATOMIC_RELAXED)) {
        __atomic_store_n(&any_check_passed, true, __ATOMIC_RELAXED);
    }
}

void test_fail(const char* file, int line, const char* format, ...) {
    // Only the first failure is told, since it ends the process.
    static bool has_failed;
    while (__atomic_exchange_n(&has_failed, true, __ATOMIC_RELAXED)) {
        test_sleep_ns(POLL_NS);
    }
    fflush(stdout);
    fprintf(stderr, "%s:%d: failed: ", file, line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    fflush(stderr);
    // Other threads are still running, so exit handlers must not.
    _exit(EXIT_FAILURE);
}

void test_skip(const char* reason) {
    printf("skipped: %s\n", reason);
    fflush(stdout);
    _exit(TEST_SKIPPED);
}

void test_check_integers(const char* file, int line, const char* source, long long a, long long b) {
    if (a != b) {
        test_fail(file, line, "%s, but they are %lld and %lld", source, a, b);
    }
    test_passed();
}

void test_check_text(const char* file, int line, const char* source, const char* text,
                     const char* expected, bool whole) {
    if (!text || (whole ? strcmp(text, expected) != 0 : !strstr(text, expected))) {
        test_fail(file, line, "%s should %s \"%s\", but is \"%s\"", source,
                  whole ? "be" : "contain", expected, text ? text : "(null)");
    }
    test_passed();
}

void test_check_status(const char* file, int line, const char* source, int status, int expected) {
    if (status != expected) {
        test_fail(file, line, "%s should give %s, but gave %s: %s", source,
                  weir_status_name(expected), weir_status_name(status), weir_last_error());
    }
    test_passed();
}

int64_t test_now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

void test_sleep_ms(int64_t milliseconds) {
    test_sleep_ns(milliseconds * 1000000);
}

void test_pause(const char* file, int line, const char* condition, unsigned polls) {
    if (polls == POLLS_BEFORE_COMPLAINT) {
        fprintf(stderr, "%s:%d: still waiting until %s\n", file, line, condition);
    }
    test_sleep_ns(POLL_NS);
}

int test_run_here(const test_case* test) {
    test_prepare_process(WATCHDOG_SECONDS);
    test->body();
    if (!__atomic_load_n(&any_check_passed, __ATOMIC_RELAXED)) {
        test_fail(TEST_HERE, "%s checks nothing", test->name);
    }
    return EXIT_SUCCESS;
}

static int run_all(void) {
    int passed = 0;
    int failed = 0;
    for (const test_case* test = tests; test; test = test->next) {
        fflush(stdout);
        const char* signal_name = NULL;
        const int status = test_run_apart(test, &signal_name);
        const char* verdict = status == 0 ? "ok" : status == TEST_SKIPPED ? "skip" : "FAILED";
        printf("%-6s %s%s%s\n", verdict, test->name, signal_name ? ": " : "",
               signal_name ? signal_name : "");
        passed += status == 0;
        failed += status != 0 && status != TEST_SKIPPED;
    }
    printf("%d passed, %d failed\n", passed, failed);
    return failed ? EXIT_FAILURE : EXIT_SUCCESS;
}

int main(int argc, char** argv) {
    if (argc < 2) {
        return run_all();
    }
    const bool list = strcmp(argv[1], "--list") == 0;
    for (const test_case* test = tests; test; test = test->next) {
        if (list) {
            puts(test->name);
        } else if (strcmp(argv[1], test->name) == 0) {
            return test_run_here(test);
        }
    }
    if (!list) {
        test_fail(TEST_HERE, "no test is named %s; --list prints the names", argv[1]);
    }
    return EXIT_SUCCESS;
}
