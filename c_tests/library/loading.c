// What Weir does when it is loaded: it notes the process's priority and CPU mask for its threads,
// and prepares for a fork. These tests run with the shared library and with the static one.
#include <pthread.h>
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"

typedef struct scheduling {
    int cores;
    int policy;
    int nice;
} scheduling;

static scheduling of_this_thread(void) {
    cpu_set_t cores;
    CHECK_EQ(sched_getaffinity(0, sizeof cores, &cores), 0);
    return (scheduling){CPU_COUNT(&cores), sched_getscheduler(0), getpriority(PRIO_PROCESS, 0)};
}

static bool are_equal(scheduling a, scheduling b) {
    return a.cores == b.cores && a.policy == b.policy && a.nice == b.nice;
}

static weir_scheduler* scheduler;
static weir_model* model;
static scheduling seen;
static bool has_expired;

static void note_scheduling(void* context, void* data, weir_status reason) {
    (void)context;
    (void)data;
    CHECK_STATUS(reason, WEIR_EXPIRED);
    seen = of_this_thread();
    __atomic_store_n(&has_expired, true, __ATOMIC_RELEASE);
}

static void create_model(void) {
    weir_model_options options = WEIR_INIT(weir_model_options);
    options.timeout_ns = WEIR_US(100);
    options.on_drop = note_scheduling;
    CHECK_OK(weir_scheduler_create(NULL, &scheduler));
    CHECK_OK(weir_model_create(scheduler, &options, &model));
}

static scheduling of_the_timer(void) {
    const weir_payload payload = WEIR_INIT(weir_payload);
    CHECK_OK(weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL));
    WAIT_UNTIL(__atomic_exchange_n(&has_expired, false, __ATOMIC_ACQUIRE));
    return seen;
}

static void pin_to_one_core(void) {
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CHECK_EQ(sched_setaffinity(0, sizeof one, &one), 0);
}

static void set_policy(int policy) {
    const struct sched_param parameters = {0};
    CHECK_EQ(sched_setscheduler(0, policy, &parameters), 0);
}

TEST(timer_keeps_what_the_process_had_at_load_though_the_main_thread_starts_it_pinned) {
    const scheduling at_load = of_this_thread();
    pin_to_one_core();
    set_policy(SCHED_BATCH);
    create_model();
    CHECK(are_equal(of_the_timer(), at_load));
}

static void* start_timer_when_nice(void* unused) {
    CHECK_EQ(setpriority(PRIO_PROCESS, 0, 19), 0);
    create_model();
    return unused;
}

static void* start_timer_when_idle(void* unused) {
    set_policy(SCHED_IDLE);
    create_model();
    return unused;
}

// Linux lets such a process raise no thread's priority, so the timer's thread has to be replaced.
static void check_without_privileges(void* (*starter)(void*)) {
    enum { NOBODY = 65534 };
    const struct rlimit none = {0, 0};
    CHECK_EQ(setrlimit(RLIMIT_NICE, &none), 0);
    CHECK(getuid() != 0 || setuid(NOBODY) == 0);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, starter, NULL), 0);
    CHECK_EQ(pthread_join(thread, NULL), 0);
    // The old thread may still ring the alarm that has it replaced.
    WAIT_UNTIL(are_equal(of_the_timer(), of_this_thread()));
    for (int i = 0; i < 20; i++) {
        CHECK(are_equal(of_the_timer(), of_this_thread()));
    }
}

// A leak checker cannot trace a process that has changed its user.
UNSANITIZED_TEST(timer_does_not_keep_the_nice_value_of_an_unprivileged_starter) {
    check_without_privileges(start_timer_when_nice);
}

UNSANITIZED_TEST(timer_does_not_keep_the_idle_policy_of_an_unprivileged_starter) {
    check_without_privileges(start_timer_when_idle);
}

UNSANITIZED_TEST(timer_starts_again_in_a_child) {
    create_model();
    of_the_timer();
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        create_model();
        _exit(!are_equal(of_the_timer(), of_this_thread()));
    }
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    CHECK_EQ(status, 0);
}
