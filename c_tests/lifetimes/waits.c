// Every call that can block keeps to its timeout, whatever the value and whatever signals come.
#include <signal.h>

#include "driver.h"

#ifdef _WIN32

// Windows has no signals, so there these tests show only that the timeouts are kept.
static void interrupt(const sleeper* sleeper) {
    (void)sleeper;
    test_sleep_ms(1);
}

static void check_that_signals_came(void) {}

#else

static int signals_handled;

static void count_signal(int number) {
    (void)number;
    __atomic_fetch_add(&signals_handled, 1, __ATOMIC_RELAXED);
}

// It does not wait for the handler, which ThreadSanitizer puts off until the call has returned.
static void interrupt(const sleeper* sleeper) {
    // Without SA_RESTART, so that the system call does fail.
    const struct sigaction action = {.sa_handler = count_signal};
    CHECK_EQ(sigaction(SIGUSR1, &action, NULL), 0);
    pthread_kill(sleeper->thread, SIGUSR1);
    test_sleep_ms(1);
}

static void check_that_signals_came(void) {
    CHECK(signals_handled > 0);
}

#endif

static void for_each_blocking_call(scene_fn* scene, int64_t timeout_ns) {
    FOR_EACH_FUNCTION(function) {
        if (can_block(function)) {
            begin_case("%s with a timeout of %lld", function->name, (long long)timeout_ns);
            stage(function, recipe_to_wait(function), scene, &timeout_ns);
            world_end();
        }
    }
    CHECK_EQ(complaint_count(), 0);
}

static void sleep_on(const api_function* function, void* timeout_ns) {
    sleeper sleeper;
    exhaust(function);
    sleeper_start(&sleeper, function, *(int64_t*)timeout_ns);
    for (int i = 0; i < 3 && sleeper_sleeps(&sleeper); i++) {
        interrupt(&sleeper);
    }
    if (!sleeper_sleeps(&sleeper)) {
        complain("it returned early");
    }
    while (world.count) {
        destroy_object(world.all[0]);
    }
    sleeper_join(&sleeper);
}

TEST(neither_a_signal_nor_an_overflow_ends_a_long_wait) {
    for_each_blocking_call(sleep_on, WEIR_FOREVER);
    for_each_blocking_call(sleep_on, WEIR_FOREVER - 2);
    for_each_blocking_call(sleep_on, WEIR_FOREVER / 2);
    check_that_signals_came();
}

static void time_out(const api_function* function, void* timeout_ns) {
    sleeper sleeper;
    exhaust(function);
    const int64_t start = test_now_ns();
    sleeper_start(&sleeper, function, *(int64_t*)timeout_ns);
    // A wait that starts again after each signal never gets out of this.
    while (!sleeper_has_returned(&sleeper)) {
        interrupt(&sleeper);
    }
    const int64_t waited = test_now_ns() - start;
    const weir_status status = sleeper_join(&sleeper);
    if (waited < *(int64_t*)timeout_ns ||
        (status != WEIR_TIMEOUT && status != WEIR_FULL && status != WEIR_OUT_OF_MEMORY)) {
        complain("it gave %s after %lld ns", weir_status_name(status), (long long)waited);
    }
}

TEST(stream_of_signals_neither_shortens_nor_stretches_a_timeout) {
    for_each_blocking_call(time_out, WEIR_MS(10));
    check_that_signals_came();
}

TEST(timeout_of_zero_or_less_does_not_wait) {
    for_each_blocking_call(time_out, 0);
    for_each_blocking_call(time_out, -1);
    for_each_blocking_call(time_out, INT64_MIN);
}
