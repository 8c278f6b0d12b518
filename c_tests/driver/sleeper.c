#include <string.h>

#include "driver.h"

static void* run(void* argument) {
    sleeper* it = argument;
    // Relaxed, here and below: the test must add no ordering that Weir has failed to provide.
    __atomic_store_n(&it->thread_id, test_thread_id(), __ATOMIC_RELAXED);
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

bool sleeper_sleeps(const sleeper* sleeper) {
    WAIT_UNTIL(sleeper_has_returned(sleeper) ||
               test_thread_waits_in_weir(__atomic_load_n(&sleeper->thread_id, __ATOMIC_RELAXED)));
    return !sleeper_has_returned(sleeper);
}

weir_status sleeper_join(sleeper* sleeper) {
    CHECK_EQ(pthread_join(sleeper->thread, NULL), 0);
    call_end(&sleeper->call);
    return sleeper->call.status;
}
