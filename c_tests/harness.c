#include "harness.h"

#include <dirent.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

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
    fflush(stdout);
    flockfile(stderr);
    fprintf(stderr, "%s:%d: failed: ", file, line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fputc('\n', stderr);
    // Other threads are still running, so exit handlers must not.
    _exit(EXIT_FAILURE);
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

static void sleep_ns(int64_t nanoseconds) {
    struct timespec left = {nanoseconds / 1000000000, nanoseconds % 1000000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

void test_sleep_ms(int64_t milliseconds) {
    sleep_ns(milliseconds * 1000000);
}

void test_pause(const char* file, int line, const char* condition, unsigned polls) {
    if (polls == POLLS_BEFORE_COMPLAINT) {
        fprintf(stderr, "%s:%d: still waiting until %s\n", file, line, condition);
    }
    sleep_ns(POLL_NS);
}

int test_thread_count(void) {
    int count = 0;
    DIR* tasks = opendir("/proc/self/task");
    CHECK(tasks != NULL);
    for (const struct dirent* task; (task = readdir(tasks)) != NULL;) {
        count += task->d_name[0] != '.';
    }
    closedir(tasks);
    return count;
}

void test_cap_memory(size_t bytes) {
    struct rlimit limit;
    CHECK_EQ(getrlimit(RLIMIT_AS, &limit), 0);
    limit.rlim_cur = limit.rlim_max;
    if (bytes != SIZE_MAX) {
        size_t pages = 0;
        FILE* sizes = fopen("/proc/self/statm", "r");
        CHECK(sizes && fscanf(sizes, "%zu", &pages) == 1);
        fclose(sizes);
        limit.rlim_cur = pages * (size_t)getpagesize() + bytes;
    }
    CHECK_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

static int run_here(const test_case* test) {
    alarm(WATCHDOG_SECONDS);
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
        const pid_t child = fork();
        if (child == 0) {
            return run_here(test);
        }
        int status = 0;
        const bool ok = child > 0 && waitpid(child, &status, 0) == child && status == 0;
        printf("%s %s%s%s\n", ok ? "ok    " : "FAILED", test->name, WIFSIGNALED(status) ? ": " : "",
               WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "");
        passed += ok;
        failed += !ok;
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
            return run_here(test);
        }
    }
    if (!list) {
        test_fail(TEST_HERE, "no test is named %s; --list prints the names", argv[1]);
    }
    return EXIT_SUCCESS;
}
