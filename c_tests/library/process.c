// Weir as a guest in the host's process: exit, signals, and threads that cannot start.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "driver.h"

static void call_validly(const api_function* function, void* unused) {
    (void)unused;
    call_with(function, NULL);
}

static void start_every_kind_of_thread(void) {
    CHECK_OK(call_step("weir_model_enqueue" SOON));
    CHECK_OK(call_step("weir_logger_create"));
    CHECK_OK(call_step("weir_watchdog_create threshold_ns=1000000"));
    obtain("weir_carrier");
    CHECK_OK(call_step("weir_carrier_create on_ready=NULL thread_count=2"));
    CHECK_OK(call_step("weir_carrier_start"));
}

static void* keep_a_model_busy(void* model) {
    weir_payload payload = WEIR_INIT(weir_payload);
    payload.timeout_ns = WEIR_US(20);
    for (;;) {
        weir_text* text = NULL;
        CHECK_OK(weir_model_enqueue(model, &payload, WEIR_FOREVER, NULL));
        CHECK_OK(weir_metrics_export(&text));
        weir_text_destroy(text);
    }
    return NULL;
}

static void* keep_a_carrier_busy(void* carrier) {
    for (;;) {
        CHECK_OK(weir_carrier_submit(carrier, WEIR_SOURCE_ID, NULL, WEIR_FOREVER, NULL));
    }
    return NULL;
}

static void leave_a_sleeper(const api_function* function, void* unused) {
    (void)unused;
    exhaust(function);
    sleeper* sleeper = malloc(sizeof *sleeper);
    sleeper_start(sleeper, function, WEIR_FOREVER);
    CHECK(sleeper_sleeps(sleeper));
}

static void call_each_function(void) {
    CHECK_STATUS(weir_model_cancel(NULL, 1), WEIR_INVALID_ARGUMENT);
    CHECK(weir_last_error()[0] != '\0');
    FOR_EACH_FUNCTION(function) {
        stage(function, recipe_to_succeed(function), call_validly, NULL);
        world_end();
    }
    CHECK_EQ(complaint_count(), 0);
}

static void linger(void) {
    test_sleep_ms(5);
}

static void exit_amid_everything(void) {
    // Gives the busy threads time to run during the exit.
    atexit(linger);
    FOR_EACH_FUNCTION(function) {
        if (can_block(function)) {
            stage(function, recipe_to_wait(function), leave_a_sleeper, NULL);
            world.count = 0;
        }
    }
    start_every_kind_of_thread();
    obtain("weir_trace");
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, keep_a_model_busy, obtain("weir_model")), 0);
    CHECK_EQ(pthread_create(&thread, NULL, keep_a_carrier_busy, obtain("weir_carrier")), 0);
    exit(complaint_count());
}

UNSANITIZED_TEST(exit_works_with_threads_blocked_and_running) {
    test_repeat_exit(10, exit_amid_everything);
}

// By now Weir's storage for this thread has been destroyed.
static void call_from_a_destructor(void* unused) {
    (void)unused;
    call_each_function();
}

static void* use_and_end(void* key) {
    call_each_function();
    CHECK_EQ(pthread_setspecific(*(pthread_key_t*)key, key), 0);
    return NULL;
}

TEST(every_function_works_while_its_thread_or_the_process_ends) {
    pthread_key_t key;
    pthread_t thread;
    CHECK_EQ(pthread_key_create(&key, call_from_a_destructor), 0);
    CHECK_EQ(pthread_create(&thread, NULL, use_and_end, &key), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    call_each_function();
    CHECK_EQ(atexit(call_each_function), 0);
}

static void fail_and_wait(void* unused) {
    (void)unused;
    CHECK_STATUS(call_step("weir_model_close mode=9"), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(call_step("weir_queue_pop" SOON), WEIR_TIMEOUT);
    CHECK_STATUS(call_step("weir_barrier_arrive_and_wait" SOON), WEIR_TIMEOUT);
}

static void* set_key(void* key) {
    CHECK_EQ(pthread_setspecific(*(pthread_key_t*)key, key), 0);
    return NULL;
}

COUNTING_TEST(thread_whose_first_calls_come_from_a_key_destructor_leaks_nothing) {
    enum { WARM_UPS = 3, THREADS = 50, SMALLEST_BLOCK = 24 };
    pthread_key_t key;
    CHECK_EQ(pthread_key_create(&key, fail_and_wait), 0);
    CHECK_OK(call_step("weir_barrier_create members=NULL member_count=2"));
    int64_t warm = 0;
    for (int i = 0; i < WARM_UPS + THREADS; i++) {
        warm = i == WARM_UPS ? test_heap_live_bytes() : warm;
        pthread_t thread;
        CHECK_EQ(pthread_create(&thread, NULL, set_key, &key), 0);
        CHECK_EQ(pthread_join(thread, NULL), 0);
    }
    CHECK(test_heap_live_bytes() < warm + THREADS * SMALLEST_BLOCK / 2);
    world_end();
}

// Its callback comes from the timer thread.
static void time_out(const api_function* function, void* refusals) {
    char settings[128];
    snprintf(settings, sizeof settings, "%s" SOON, recipe_to_wait(function)->settings);
    call call;
    call_prepare(&call, function, settings);
    if (call_make(&call) == WEIR_OK) {
        WAIT_UNTIL(promise_runs(call.promise) == 1);
    } else {
        CHECK_STATUS(call.status, WEIR_SYSTEM_ERROR);
        CHECK_CONTAINS(call.message, "thread");
        ++*(int*)refusals;
    }
}

// Returns how many were refused for want of a thread.
static int time_out_every_callback_wait(void) {
    int refusals = 0;
    FOR_EACH_FUNCTION(function) {
        if (has_completion(function)) {
            begin_case("%s", function->name);
            // An on_complete or a need would want the timer before the wait does.
            CHECK_OK(call_step("weir_model_create on_complete=NULL"));
            CHECK_OK(call_step("weir_instance_create need_count=0"));
            stage(function, recipe_to_wait(function), time_out, &refusals);
            world_end();
        }
    }
    CHECK_EQ(complaint_count(), 0);
    return refusals;
}

// The stack of one of Weir's threads takes 8 MiB.
static void leave_room_for_threads(size_t count) {
    test_cap_memory((count * 8 + 6) << 20);
}

UNSANITIZED_TEST(whatever_needs_the_timer_is_refused_until_it_can_start) {
    static const char* const need_it[] = {
        "weir_model_enqueue" SOON,
        "weir_model_set_max_delay max_delay_ns=1000000",
        "weir_model_create on_complete=NULL" SOON,
        "weir_model_create on_complete=NULL max_delay_ns=1000000",
        "weir_barrier_create round_limit_ns=1000000",
        "weir_monitor_create round_limit_ns=0",
    };
    leave_room_for_threads(0);
    CHECK(time_out_every_callback_wait() > 0);
    for (size_t i = 0; i < LENGTH(need_it); i++) {
        begin_case("%s", need_it[i]);
        CHECK_OK(call_step("weir_model_create on_complete=NULL"));
        CHECK_STATUS(call_step(need_it[i]), WEIR_SYSTEM_ERROR);
        world_end();
    }

    test_cap_memory(SIZE_MAX);
    CHECK_EQ(time_out_every_callback_wait(), 0);
    for (size_t i = 0; i < LENGTH(need_it); i++) {
        CHECK_OK(call_step(need_it[i]));
        world_end();
    }
    CHECK_EQ(complaint_count(), 0);
}

UNSANITIZED_TEST(object_whose_threads_cannot_start_leaves_nothing_behind) {
    obtain("weir_carrier");
    const int threads = test_thread_count();
    leave_room_for_threads(0);
    CHECK_STATUS(call_step("weir_logger_create"), WEIR_SYSTEM_ERROR);
    CHECK_STATUS(call_step("weir_watchdog_create"), WEIR_SYSTEM_ERROR);
    for (size_t room = 0; room < 3; room++) {
        leave_room_for_threads(room);
        CHECK_STATUS(call_step("weir_carrier_create on_ready=NULL thread_count=16"),
                     WEIR_SYSTEM_ERROR);
        CHECK_ERROR_HAS("cannot start the thread");
        WAIT_UNTIL(test_thread_count() == threads);
    }
    test_cap_memory(SIZE_MAX);
    start_every_kind_of_thread();
    world_end();
    CHECK_EQ(complaint_count(), 0);
}

#ifndef _WIN32
UNSANITIZED_TEST(signals_stay_the_hosts) {
    struct sigaction before[NSIG] = {0};
    for (int number = 1; number < NSIG; number++) {
        sigaction(number, NULL, &before[number]);
    }
    start_every_kind_of_thread();
    call_everything();
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now = {0};
        sigaction(number, NULL, &now);
        CHECK(now.sa_handler == before[number].sa_handler);
    }

    // If one of Weir's threads could take it, it would end the process.
    sigset_t terminate;
    sigemptyset(&terminate);
    sigaddset(&terminate, SIGTERM);
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, &terminate, NULL), 0);
    CHECK_EQ(kill(getpid(), SIGTERM), 0);
    CHECK_EQ(sigwaitinfo(&terminate, NULL), SIGTERM);
    world_end();
}
#endif
