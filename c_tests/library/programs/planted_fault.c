// Commits the fault that its argument names. A checker that misses it proves nothing by its
// silence.
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include <weir.h>

// On a thread of its own, so that no live stack keeps the pointer.
static void* leak_a_text(void* unused) {
    weir_text* text = NULL;
    weir_metrics_export(&text);
    return unused;
}

static void use_a_destroyed_text(void) {
    weir_text* text = NULL;
    weir_state_export(WEIR_STATE_JSON, &text);
    const char* data = weir_text_data(text);
    weir_text_destroy(text);
    printf("%d\n", data[0]);
}

static int shared;
// Relaxed, so that it fixes the order of events without counting as a hand-off.
static int has_run;

static void read_on_the_watchdogs_thread(void* context, const weir_stall* stall) {
    (void)context, (void)stall;
    __atomic_store_n(&has_run, 1 + shared, __ATOMIC_RELAXED);
}

static void race_with_a_callback(void) {
    weir_barrier* barrier = NULL;
    weir_barrier_options two = WEIR_INIT(weir_barrier_options);
    two.member_count = 2;
    weir_barrier_create(&two, &barrier);
    weir_barrier_arrive(barrier, 0, WEIR_THIS_ROUND, NULL);
    weir_watchdog* watchdog = NULL;
    weir_watchdog_options options = WEIR_INIT(weir_watchdog_options);
    options.threshold_ns = WEIR_MS(1);
    options.on_stall = read_on_the_watchdogs_thread;
    weir_watchdog_create(&options, &watchdog);
    while (!__atomic_load_n(&has_run, __ATOMIC_RELAXED)) {
    }
    shared = 1;
    weir_watchdog_destroy(watchdog);
    weir_barrier_destroy(barrier);
}

int main(int argc, char** argv) {
    const char* fault = argv[argc - 1];
    if (strcmp(fault, "leak") == 0) {
        pthread_t thread;
        pthread_create(&thread, NULL, leak_a_text, NULL);
        pthread_join(thread, NULL);
    } else if (strcmp(fault, "use_after_free") == 0) {
        use_a_destroyed_text();
    } else if (strcmp(fault, "overflow") == 0) {
        printf("%d\n", INT_MAX - 1 + argc);
    } else if (strcmp(fault, "race") == 0) {
        race_with_a_callback();
    }
    return 0;
}
