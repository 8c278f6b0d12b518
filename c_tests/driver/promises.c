#include <limits.h>
#include <string.h>

#include "driver.h"

static promise promises[4096];
static size_t promise_count;

promise* promise_new(void) {
    CHECK(promise_count < LENGTH(promises));
    promises[promise_count] = (promise){NULL, 0, 0, 0};
    return &promises[promise_count++];
}

void promise_note_run(promise* promise, const char* path) {
    if (promise && promise->path && strcmp(promise->path, path) == 0) {
        // Release: pairs with promise_runs, after which the promise may be reused.
        __atomic_fetch_add(&promise->runs, 1, __ATOMIC_RELEASE);
    }
}

int promise_runs(const promise* promise) {
    return __atomic_load_n(&promise->runs, __ATOMIC_ACQUIRE);
}

void promises_waive(void) {
    for (size_t i = 0; i < promise_count; i++) {
        promises[i].least = 0;
        promises[i].most = INT_MAX;
    }
}

void promises_check(void) {
    // The timer thread may be the last to let go of a context.
    const int64_t deadline = test_now_ns() + WEIR_SECONDS(complaint_count() ? 0 : 20);
    for (const promise* it = promises; it < promises + promise_count; it++) {
        WAIT_UNTIL(promise_runs(it) >= it->least || test_now_ns() > deadline);
        if (promise_runs(it) < it->least || promise_runs(it) > it->most) {
            complain("%s ran %d times, not %d", it->path, promise_runs(it), it->most);
        }
    }
    promise_count = 0;
}
