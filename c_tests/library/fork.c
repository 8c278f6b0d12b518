// The child of a fork: what works there, and that what cannot work gives an error and never hangs.
//
// The sanitizers do not support a child that starts threads, so most of these run without them.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../lifetimes/scenarios.h"

// Returns true in the child, which must call end_child. The parent returns once that has ended
// well.
static bool begin_child(void) {
    fflush(stdout);
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        return true;
    }
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    if (status != 0) {
        complain("the child ended with the wait status %#x", status);
    }
    return false;
}

static void end_child(void) {
    _exit(complaint_count() != 0);
}

static void check_is_lost(weir_status status) {
    CHECK_STATUS(status, WEIR_INVALID_STATE);
    CHECK_ERROR_HAS("when the process forked");
}

static void note_status(void* outcome, weir_status status, void* item) {
    (void)item;
    __atomic_store_n((int*)outcome, status + 1, __ATOMIC_RELEASE);
}

// This takes the timer, and then a thread of the callback pool.
static void check_that_a_wait_times_out(weir_queue* empty) {
    int outcome = 0;
    CHECK_OK(weir_queue_pop_async(empty, WEIR_US(100), note_status, &outcome, NULL));
    WAIT_UNTIL(__atomic_load_n(&outcome, __ATOMIC_ACQUIRE) == WEIR_TIMEOUT + 1);
}

static weir_queue* new_queue(const char* name) {
    weir_queue_options options = WEIR_INIT(weir_queue_options);
    options.capacity = 1;
    options.name = name;
    weir_queue* queue = NULL;
    CHECK_OK(weir_queue_create(&options, &queue));
    return queue;
}

static bool is_listed(const char* name) {
    weir_text *metrics = NULL, *dump = NULL;
    CHECK_OK(weir_metrics_export(&metrics));
    CHECK_OK(weir_state_export(WEIR_STATE_JSON, &dump));
    const bool found = strstr(weir_text_data(metrics), name) != NULL;
    CHECK_EQ(strstr(weir_text_data(dump), name) != NULL, found);
    weir_text_destroy(metrics);
    weir_text_destroy(dump);
    return found;
}

static void succeed(const api_function* function, void* unused) {
    (void)unused;
    const char* returns = setting(recipe_to_succeed(function)->settings, "returns");
    call call;
    call_prepare(&call, function, NULL);
    if (call_make(&call) != (returns ? strtol(returns, NULL, 10) : WEIR_OK)) {
        complain("it gave %s: %s", weir_status_name(call.status), call.message);
    }
}

static void use_new_objects(void) {
    FOR_EACH_FUNCTION(function) {
        // The parent may have registered the same type, or be running a trace.
        if (!matches("weir_@(registry_add_at_load|trace_*)", function->name)) {
            stage(function, recipe_to_succeed(function), succeed, NULL);
            world_end();
        }
    }
}

static const char* awaited_callback;

static void wait_for_callback(const char* path, const api_function* caller) {
    const char* awaited = __atomic_load_n(&awaited_callback, __ATOMIC_ACQUIRE);
    if (awaited && !caller && matches(awaited, path)) {
        __atomic_store_n(&awaited_callback, NULL, __ATOMIC_RELEASE);
    }
}

static void do_nothing(const api_function* function, void* unused) {
    (void)function;
    (void)unused;
}

static void run_callbacks_on_weirs_threads(void) {
    callback_hook = wait_for_callback;
    for (const recipe* it = recipes_for_weirs_threads; it->pattern; it++) {
        if (!matches("*.@(destroy_context|on_ready)", it->pattern)) {
            __atomic_store_n(&awaited_callback, it->pattern, __ATOMIC_RELEASE);
            stage(NULL, it, do_nothing, NULL);
            WAIT_UNTIL(!__atomic_load_n(&awaited_callback, __ATOMIC_ACQUIRE));
            world_end();
        }
    }
    weir_queue* queue = new_queue(NULL);
    check_that_a_wait_times_out(queue);
    weir_queue_destroy(queue);
}

UNSANITIZED_TEST(new_objects_work_in_a_child_and_in_its_child) {
    for (int generation = 0; generation < 3; generation++) {
        use_new_objects();
        run_callbacks_on_weirs_threads();
        if (generation == 2) {
            end_child();
        } else if (!begin_child()) {
            CHECK_EQ(complaint_count(), 0);
            return;
        }
    }
}

static void succeed_on_both_sides(const api_function* function, void* unused) {
    (void)unused;
    // This makes the handles that the call needs, so that they are the parent's.
    call call;
    call_prepare(&call, function, NULL);
    const bool is_child = begin_child();
    const weir_status status = call_make(&call);
    if (status != WEIR_OK && !setting(recipe_to_succeed(function)->settings, "returns")) {
        complain("it gave %s: %s", weir_status_name(status), call.message);
    }
    if (is_child) {
        end_child();
    }
}

UNSANITIZED_TEST(every_function_works_on_objects_that_were_idle_at_the_fork) {
    FOR_EACH_FUNCTION(function) {
        begin_case("%s", function->name);
        stage(function, recipe_to_succeed(function), succeed_on_both_sides, NULL);
        world_end();
    }
    CHECK_EQ(complaint_count(), 0);
}

static void time_out_on_both_sides(const api_function* function, void* unused) {
    (void)unused;
    char settings[128];
    snprintf(settings, sizeof settings, "%s timeout_ns=30000000",
             recipe_to_wait(function)->settings);
    call call;
    call_prepare(&call, function, settings);
    CHECK_OK(call_make(&call));
    const bool is_child = begin_child();
    WAIT_UNTIL(promise_runs(call.promise) == 1);
    if (is_child) {
        world_end();
        end_child();
    }
}

UNSANITIZED_TEST(pending_timeouts_end_in_a_child_that_makes_no_call) {
    FOR_EACH_FUNCTION(function) {
        if (has_completion(function)) {
            begin_case("%s", function->name);
            stage(function, recipe_to_wait(function), time_out_on_both_sides, NULL);
            world_end();
        }
    }
    CHECK_EQ(complaint_count(), 0);
}

UNSANITIZED_TEST(batch_delay_of_an_old_model_ends_in_the_child) {
    CHECK_OK(call_step("weir_model_create max_delay_ns=1000000 preferred_sizes=2"));
    obtain("weir_instance");
    if (begin_child()) {
        CHECK_OK(call_step("weir_model_enqueue"));
        CHECK_OK(call_step("weir_instance_dequeue" FOREVER));
        end_child();
    }
    world_end();
    CHECK_EQ(complaint_count(), 0);
}

UNSANITIZED_TEST(child_starts_no_thread_until_it_needs_one) {
    run_callbacks_on_weirs_threads();
    if (begin_child()) {
        CHECK_EQ(test_thread_count(), 1);
        end_child();
    }
    CHECK_EQ(complaint_count(), 0);
}

// This is the one that the sanitizers run too, since any host may start a program.
TEST(child_with_a_pending_timeout_can_exec) {
    CHECK_OK(call_step("weir_queue_pop_async timeout_ns=60000000000"));
    if (begin_child()) {
        execlp("true", "true", (char*)NULL);
        _exit(EXIT_FAILURE);
    }
    world_end();
    CHECK_EQ(complaint_count(), 0);
}

static void fork_beside_a_sleeper(const api_function* function, void* unused) {
    (void)unused;
    sleeper sleeper;
    exhaust(function);
    sleeper_start(&sleeper, function, WEIR_FOREVER);
    CHECK(sleeper_sleeps(&sleeper));
    if (begin_child()) {
        // The sleeper's batch is gone already.
        check_is_lost(matches("weir_batch_*", function->name)
                          ? call_step("weir_instance_dequeue")
                          : function->call(sleeper.call.arguments));
        promises_waive();
        call_everything();
        world_end();
        use_new_objects();
        end_child();
    }
    while (world.count) {
        destroy_object(world.all[0]);
    }
    sleeper_join(&sleeper);
}

UNSANITIZED_TEST(object_in_which_another_thread_was_blocked_gives_an_error) {
    FOR_EACH_FUNCTION(function) {
        if (can_block(function)) {
            begin_case("%s", function->name);
            stage(function, recipe_to_wait(function), fork_beside_a_sleeper, NULL);
            world_end();
        }
    }
    CHECK_EQ(complaint_count(), 0);
}

UNSANITIZED_TEST(objects_with_threads_of_their_own_are_lost_and_leave_their_names) {
    weir_queue* idle = new_queue("spared");
    obtain("weir_carrier");
    CHECK_OK(call_step("weir_logger_create"));
    CHECK_OK(call_step("weir_watchdog_create threshold_ns=1000000"));
    CHECK_OK(call_step("weir_carrier_create on_ready=NULL thread_count=1 name=threaded"));
    if (begin_child()) {
        check_is_lost(weir_carrier_close(world_find("weir_carrier")));
        CHECK(is_listed("spared") && !is_listed("threaded"));
        CHECK_OK(call_step("weir_carrier_create on_ready=NULL thread_count=1 name=threaded"));
        CHECK(is_listed("threaded") && !is_listed("threaded#"));
        promises_waive();
        world_end();
        run_callbacks_on_weirs_threads();
        end_child();
    }
    CHECK(is_listed("threaded"));
    weir_queue_destroy(idle);
    world_end();
    CHECK_EQ(complaint_count(), 0);
}

static void* take_step(void* step) {
    CHECK_OK(call_step(step));
    return NULL;
}

static void on_another_thread(void* (*body)(void*), void* argument) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, body, argument), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
}

UNSANITIZED_TEST(batch_or_step_that_another_thread_took_loses_its_object_until_it_is_released) {
    static const char* const cases[][3] = {
        {"weir_model_enqueue", "weir_instance_dequeue", "weir_model_close"},
        {"weir_generator_submit", "weir_generator_next", "weir_generator_close"},
    };
    for (size_t i = 0; i < LENGTH(cases); i++) {
        CHECK_OK(call_step(cases[i][0]));
        on_another_thread(take_step, (void*)cases[i][1]);
        if (begin_child()) {
            CHECK_STATUS(call_step(cases[i][2]), WEIR_INVALID_STATE);
            end_child();
        }
        destroy_object(world.all[world.count - 1]);
        if (begin_child()) {
            CHECK_OK(call_step(cases[i][0]));
            end_child();
        }
        world_end();
    }
    CHECK_EQ(complaint_count(), 0);
}

typedef struct {
    weir_scheduler* scheduler;
    weir_model* model;
    weir_instance* instance;
    weir_batch* batch;
} device;

enum { DEVICE_COUNT = 20 };

static void create_with_a_payload(device* it) {
    const weir_model_options options = WEIR_INIT(weir_model_options);
    const weir_payload payload = WEIR_INIT(weir_payload);
    CHECK_OK(weir_scheduler_create(NULL, &it->scheduler));
    CHECK_OK(weir_model_create(it->scheduler, &options, &it->model));
    CHECK_OK(weir_instance_create(it->model, NULL, &it->instance));
    CHECK_OK(weir_model_enqueue(it->model, &payload, WEIR_NO_WAIT, NULL));
}

static void* take_a_batch_of_each(void* devices) {
    for (device* it = devices; it < (device*)devices + DEVICE_COUNT; it++) {
        CHECK_OK(weir_instance_dequeue(it->instance, WEIR_FOREVER, &it->batch));
    }
    return NULL;
}

UNSANITIZED_TEST(last_of_many_batches_that_another_thread_took_loses_its_model) {
    device devices[DEVICE_COUNT];
    for (int i = 0; i < DEVICE_COUNT; i++) {
        create_with_a_payload(&devices[i]);
    }
    on_another_thread(take_a_batch_of_each, devices);
    device* last = &devices[DEVICE_COUNT - 1];
    for (device* it = devices; it < last; it++) {
        weir_batch_release(it->batch);
    }
    if (begin_child()) {
        check_is_lost(weir_model_close(last->model, WEIR_DRAIN, WEIR_NO_WAIT));
        end_child();
    }
    weir_batch_release(last->batch);
    if (begin_child()) {
        CHECK_OK(weir_model_close(last->model, WEIR_DRAIN, WEIR_FOREVER));
        end_child();
    }
    for (device* it = devices; it <= last; it++) {
        weir_instance_destroy(it->instance);
        weir_model_destroy(it->model);
        weir_scheduler_destroy(it->scheduler);
    }
    CHECK_EQ(complaint_count(), 0);
}

static void note_status_and_linger(void* outcome, weir_status status, void* item) {
    note_status(outcome, status, item);
    test_sleep_ms(2);
}

UNSANITIZED_TEST(fork_waits_for_a_brief_callback_on_one_of_weirs_threads) {
    weir_queue* queue = new_queue(NULL);
    int outcome = 0;
    CHECK_OK(weir_queue_pop_async(queue, WEIR_US(100), note_status_and_linger, &outcome, NULL));
    WAIT_UNTIL(__atomic_load_n(&outcome, __ATOMIC_ACQUIRE));
    if (begin_child()) {
        check_that_a_wait_times_out(queue);
        end_child();
    }
    weir_queue_destroy(queue);
    CHECK_EQ(complaint_count(), 0);
}

static action_fn* chosen_action;

static bool play_and_end(const scenario* scenario) {
    const bool has_acted = play(scenario, chosen_action);
    world_end();
    return has_acted;
}

static void fork_and_carry_on(void) {
    if (begin_child()) {
        sigset_t blocked;
        CHECK_EQ(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
        for (int number = 1; number < NSIG; number++) {
            CHECK(sigismember(&blocked, number) != 1);
        }
        weir_queue* queue = new_queue(NULL);
        check_that_a_wait_times_out(queue);
        call_everything();
        while (world.count) {
            destroy_object(world.all[0]);
        }
        end_child();
    }
}

UNSANITIZED_TEST(every_callback_may_fork_and_its_child_has_no_signal_blocked) {
    chosen_action = fork_and_carry_on;
    play_every_scenario(play_and_end);
}

static void* fork_and_carry_on_there(void* unused) {
    sigset_t none;
    sigemptyset(&none);
    CHECK_EQ(pthread_sigmask(SIG_SETMASK, &none, NULL), 0);
    fork_and_carry_on();
    return unused;
}

static void let_another_thread_fork(void) {
    on_another_thread(fork_and_carry_on_there, NULL);
}

UNSANITIZED_TEST(another_thread_may_fork_during_every_callback) {
    chosen_action = let_another_thread_fork;
    play_every_scenario(play_and_end);
}

static void* check_mask_in_a_child(void* unused) {
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTERM);
    CHECK_EQ(pthread_sigmask(SIG_BLOCK, &blocked, NULL), 0);
    if (begin_child()) {
        CHECK_EQ(pthread_sigmask(SIG_BLOCK, NULL, &blocked), 0);
        _exit(sigismember(&blocked, SIGTERM) != 1);
    }
    return unused;
}

TEST(child_of_the_hosts_own_thread_keeps_its_signal_mask) {
    on_another_thread(check_mask_in_a_child, NULL);
    CHECK_EQ(complaint_count(), 0);
}

static bool is_in_child;

static void fork_and_return(const char* path, const api_function* caller) {
    (void)caller;
    if (matches("*.on_drop", path)) {
        is_in_child = begin_child();
        if (!is_in_child) {
            destroy_object((object){"weir_batch", world_find("weir_batch")});
        }
    }
}

UNSANITIZED_TEST(call_whose_callback_forks_does_not_wait_for_a_thread_that_the_child_lacks) {
    CHECK_OK(call_step("weir_model_enqueue"));
    on_another_thread(take_step, "weir_instance_dequeue");
    CHECK_OK(call_step("weir_model_enqueue"));
    callback_hook = fork_and_return;
    const weir_status status = weir_model_close(world_find("weir_model"), WEIR_ABORT, WEIR_FOREVER);
    if (is_in_child) {
        check_is_lost(status);
        end_child();
    }
    CHECK_OK(status);
    world_end();
    CHECK_EQ(complaint_count(), 0);
}

// Each of these makes one round of calls, and returns the status of the last that matters.
typedef weir_status round_fn(void* handle);

typedef struct served_model {
    weir_model* model;
    weir_instance* instance;
} served_model;

static weir_status serve_a_payload(void* handle) {
    const served_model* it = handle;
    weir_payload payload = WEIR_INIT(weir_payload);
    weir_batch* batch = NULL;
    weir_status status = weir_model_enqueue(it->model, &payload, WEIR_FOREVER, NULL);
    status = status ? status : weir_instance_dequeue(it->instance, WEIR_FOREVER, &batch);
    weir_batch_release(batch);
    return status;
}

static weir_status pass_an_item(void* queue) {
    void* item = NULL;
    const weir_status status = weir_queue_push(queue, queue, WEIR_NO_WAIT);
    return status && status != WEIR_FULL ? status : weir_queue_pop(queue, WEIR_FOREVER, &item);
}

static weir_status reserve_a_byte(void* allocator) {
    const weir_status status = weir_allocator_reserve(allocator, 1, WEIR_FOREVER);
    return status ? status : weir_allocator_release(allocator, 1);
}

static weir_status make_use_and_destroy(void* unused) {
    (void)unused;
    weir_queue* queue = new_queue("brief");
    check_that_a_wait_times_out(queue);
    weir_queue_destroy(queue);
    // A model writes to the log when it closes.
    weir_scheduler* scheduler = NULL;
    weir_model* model = NULL;
    CHECK_OK(weir_scheduler_create(NULL, &scheduler));
    CHECK_OK(weir_model_create(scheduler, NULL, &model));
    weir_model_destroy(model);
    weir_scheduler_destroy(scheduler);
    return WEIR_OK;
}

static weir_status observe(void* trace) {
    weir_trace_stats stats = WEIR_INIT(weir_trace_stats);
    CHECK(is_listed("spared"));
    return weir_trace_get_stats(trace, &stats);
}

typedef struct load {
    round_fn* round;
    void* handle;
    pthread_t thread;
} load;

static bool is_stopping;

static void* keep_busy(void* argument) {
    const load* it = argument;
    while (!__atomic_load_n(&is_stopping, __ATOMIC_RELAXED)) {
        CHECK_OK(it->round(it->handle));
    }
    return NULL;
}

static served_model new_served_model(void) {
    CHECK_OK(call_step("weir_scheduler_create"));
    CHECK_OK(call_step("weir_model_create max_delay_ns=20000 preferred_sizes=2"));
    CHECK_OK(call_step("weir_instance_create"));
    return (served_model){world_find("weir_model"), world_find("weir_instance")};
}

UNSANITIZED_TEST(many_forks_beside_busy_threads) {
    served_model idle_model = new_served_model(), busy_model = new_served_model();
    weir_queue *idle_queue = new_queue("spared"), *busy_queue = new_queue("busy");
    CHECK_OK(call_step("weir_logger_create"));
    CHECK_OK(call_step("weir_watchdog_create threshold_ns=1000000"));
    CHECK_OK(call_step("weir_trace_create capacity=1000000"));
    load loads[] = {
        {serve_a_payload, &busy_model, 0},
        {pass_an_item, busy_queue, 0},
        {reserve_a_byte, obtain("weir_allocator"), 0},
        {make_use_and_destroy, NULL, 0},
        {observe, world_find("weir_trace"), 0},
    };
    for (load* it = loads; it < loads + LENGTH(loads); it++) {
        CHECK_EQ(pthread_create(&it->thread, NULL, keep_busy, it), 0);
    }
    const char* count = getenv("WEIR_FORKS");
    for (long left = count ? strtol(count, NULL, 10) : 60; left > 0 && !complaint_count(); left--) {
        if (begin_child()) {
            // The parent's observers were reading these, which does not lose them.
            CHECK_OK(serve_a_payload(&idle_model));
            check_that_a_wait_times_out(idle_queue);
            for (const load* it = loads; it < loads + LENGTH(loads); it++) {
                const weir_status status = it->round(it->handle);
                if (status != WEIR_OK) {
                    check_is_lost(status);
                }
            }
            weir_queue_destroy(busy_queue);
            promises_waive();
            world_end();
            end_child();
        }
    }
    __atomic_store_n(&is_stopping, true, __ATOMIC_RELAXED);
    for (const load* it = loads; it < loads + LENGTH(loads); it++) {
        CHECK_EQ(pthread_join(it->thread, NULL), 0);
    }
    weir_queue_destroy(idle_queue);
    weir_queue_destroy(busy_queue);
    world_end();
    CHECK_EQ(complaint_count(), 0);
}
