// The part of the harness that is Linux's. counting_allocator.c has the rest of it.
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "harness_system.h"

#ifdef TEST_UNDER_EMULATOR
static const bool is_under_qemu = true;
#else
static const bool is_under_qemu = false;
#endif

void test_prepare_process(unsigned seconds) {
    alarm(seconds);
}

int test_run_apart(const test_case* test, const char** signal_name) {
    const pid_t child = fork();
    if (child == 0) {
        exit(test_run_here(test));
    }
    int status = 0;
    if (child < 0 || waitpid(child, &status, 0) != child) {
        return EXIT_FAILURE;
    }
    *signal_name = WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : NULL;
    return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_FAILURE;
}

void test_repeat_exit(int times, void (*exits)(void)) {
    for (int i = 0; i < times; i++) {
        const pid_t child = fork();
        if (child == 0) {
            alarm(60);
            exits();
        }
        int status = 0;
        CHECK_EQ(waitpid(child, &status, 0), child);
        CHECK_EQ(status, 0);
    }
}

void test_sleep_ns(int64_t nanoseconds) {
    struct timespec left = {nanoseconds / 1000000000, nanoseconds % 1000000000};
    while (nanosleep(&left, &left) != 0 && errno == EINTR) {
    }
}

int test_thread_count(void) {
    int count = 0;
    DIR* tasks = opendir("/proc/self/task");
    CHECK(tasks != NULL);
    for (const struct dirent* task; (task = readdir(tasks)) != NULL;) {
        count += task->d_name[0] != '.';
    }
    closedir(tasks);
    // qemu has one thread of its own.
    return count - is_under_qemu;
}

int test_thread_id(void) {
    return gettid();
}

// Weir waits with FUTEX_WAIT_BITSET, which the locks of libc and of the sanitizers do not use.
bool test_thread_waits_in_weir(int thread_id) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/syscall", thread_id);
    FILE* file = fopen(path, "r");
    if (!file) {
        return false;
    }
    long number = 0;
    unsigned operation = 0;
    const bool is_in_a_call = fscanf(file, "%ld %*s %x", &number, &operation) == 2;
    fclose(file);
    // Under qemu the kernel shows the number that the call has on the real processor.
    return is_in_a_call && (number == SYS_futex || is_under_qemu) &&
           operation == FUTEX_WAIT_BITSET_PRIVATE;
}

int64_t test_wake_ups_of_other_threads(void) {
    struct rusage all, own;
    getrusage(RUSAGE_SELF, &all);
    getrusage(RUSAGE_THREAD, &own);
    return all.ru_nvcsw - own.ru_nvcsw;
}

void test_cap_memory(size_t bytes) {
    if (is_under_qemu) {
        test_skip("qemu ignores a limit on the address space");
    }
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

void* test_memory_shared_with_children(size_t bytes) {
    void* memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(memory != MAP_FAILED);
    return memory;
}

static void visit_symbols(const char* command, const char* file, test_name_fn* visit,
                          void* context) {
    CHECK_EQ(setenv("FILE", file, 1), 0);
    FILE* symbols = popen(command, "r");
    CHECK(symbols != NULL);
    for (char line[4096]; fgets(line, sizeof line, symbols);) {
        line[strcspn(line, "@ \n")] = '\0';
        visit(context, line);
    }
    CHECK_EQ(pclose(symbols), 0);
}

void test_visit_exports_of_weir(test_name_fn* visit, void* context) {
    Dl_info library;
    CHECK(dladdr(weir_version(), &library));
    visit_symbols("nm --dynamic --portability --defined-only \"$FILE\"", library.dli_fname, visit,
                  context);
}

void test_visit_imports_of_program(test_name_fn* visit, void* context) {
    char program[4096] = "";
    CHECK(readlink("/proc/self/exe", program, sizeof program - 1) > 0);
    visit_symbols("nm --dynamic --portability --undefined-only \"$FILE\"", program, visit, context);
}
