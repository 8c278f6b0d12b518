#include <linux/futex.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "driver.h"

static void* run(void* argument) {
    sleeper* it = argument;
    // Relaxed, here and below: the test must add no ordering that Weir has failed to provide.
    __atomic_store_n(&it->thread_id, gettid(), __ATOMIC_RELAXED);
    call_run(&it->call);
    __atomic_store_n(&it->has_returned, true, __ATOMIC_RELAXED);
    return NULL;
}

void sleeper_start(sleeper* sleeper, const api_function* function, int64_t timeout_ns) {
    sleeper->thread_id = 0;
    sleeper->has_returned = false;
    call_prepare(&sleeper->call, function, recipe_to_wait(function)->settings);
    const size_t offset = argument_named(function, "timeout_ns")->offset;
    memcpy((char*)sleeper->call.arguments + offset, &timeout_ns, sizeof timeout_ns);
    call_begin(&sleeper->call);
    CHECK_EQ(pthread_create(&sleeper->thread, NULL, run, sleeper), 0);
}

bool sleeper_has_returned(const sleeper* sleeper) {
    return __atomic_load_n(&sleeper->has_returned, __ATOMIC_RELAXED);
}

// Weir waits with FUTEX_WAIT_BITSET, which the locks of libc and of the sanitizers do not use.
static bool waits_in_weir(int thread_id) {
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
    return is_in_a_call && number == SYS_futex && operation == FUTEX_WAIT_BITSET_PRIVATE;
}

bool sleeper_sleeps(const sleeper* sleeper) {
    WAIT_UNTIL(sleeper_has_returned(sleeper) ||
               waits_in_weir(__atomic_load_n(&sleeper->thread_id, __ATOMIC_RELAXED)));
    return !sleeper_has_returned(sleeper);
}

weir_status sleeper_join(sleeper* sleeper) {
    CHECK_EQ(pthread_join(sleeper->thread, NULL), 0);
    call_end(&sleeper->call);
    return sleeper->call.status;
}
