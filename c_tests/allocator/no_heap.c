// When the heap has run out too, every way to ask for memory gives a status, and none aborts.
#include <glob.h>
#include <pthread.h>
#include <stdio.h>

#include "harness.h"

static int ended[WEIR_INTERNAL_ERROR + 1];

static void count_ending(void* context, weir_status status, void* block) {
    (void)context, (void)block;
    CHECK(status == WEIR_OK || *weir_last_error() != '\0');
    __atomic_fetch_add(&ended[status], 1, __ATOMIC_SEQ_CST);
}

static int ended_with(weir_status status) {
    return __atomic_load_n(&ended[status], __ATOMIC_SEQ_CST);
}

static weir_status ask(weir_allocator* allocator, size_t size, int64_t timeout_ns,
                       weir_ticket* ticket) {
    weir_memory_request request = WEIR_INIT(weir_memory_request);
    request.size = size;
    request.reserve_only = 1;
    return weir_allocator_request_async(allocator, &request, timeout_ns, count_ending, NULL,
                                        ticket);
}

static bool other_threads_sleep(void) {
    glob_t threads;
    CHECK_EQ(glob("/proc/self/task/*/stat", 0, NULL, &threads), 0);
    int awake = 0;
    for (size_t i = 0; i < threads.gl_pathc; i++) {
        char state = 'S';
        FILE* file = fopen(threads.gl_pathv[i], "r");
        if (file) {
            awake += fscanf(file, "%*[^)]) %c", &state) != 1 || state != 'S';
            CHECK_EQ(fclose(file), 0);
        }
    }
    globfree(&threads);
    return awake == 1;
}

static void ignore_line(void* context, const weir_log_entry* entry) {
    (void)context, (void)entry;
}

// A logger and a trace are on, since both take their memory from the heap.
static weir_allocator* full_and_observed(void) {
    weir_logger* logger = NULL;
    weir_logger_options logging = WEIR_INIT(weir_logger_options);
    logging.on_log = ignore_line;
    CHECK_OK(weir_logger_create(&logging, &logger));
    weir_trace* trace = NULL;
    CHECK_OK(weir_trace_create(NULL, &trace));
    weir_allocator_options options = WEIR_INIT(weir_allocator_options);
    options.limit = 100;
    weir_allocator* allocator = NULL;
    CHECK_OK(weir_allocator_create(&options, &allocator));
    CHECK_OK(weir_allocator_reserve(allocator, 90, WEIR_NO_WAIT));
    return allocator;
}

COUNTING_TEST(requests_begin_without_the_heap) {
    weir_allocator* allocator = full_and_observed();
    WAIT_UNTIL(other_threads_sleep());
    test_heap_refuse_above(0);
    CHECK_STATUS(weir_allocator_reserve(allocator, 20, WEIR_MS(1)), WEIR_OUT_OF_MEMORY);
    CHECK_STATUS(ask(allocator, 20, WEIR_FOREVER, NULL), WEIR_OUT_OF_MEMORY);
    CHECK_STATUS(ask(allocator, 101, WEIR_FOREVER, NULL), WEIR_TOO_LARGE);
    CHECK_ERROR_HAS("above the allocator's limit of 100");
    CHECK_OK(ask(allocator, 10, WEIR_FOREVER, NULL));
    CHECK_EQ(ended_with(WEIR_OK), 1);
    test_heap_refuse_above(SIZE_MAX);
}

COUNTING_TEST(callback_waits_end_in_every_way_without_the_heap) {
    weir_allocator* allocator = full_and_observed();
    weir_ticket ticket = 0;
    CHECK_OK(ask(allocator, 20, WEIR_FOREVER, NULL));
    CHECK_OK(ask(allocator, 50, WEIR_FOREVER, &ticket));
    CHECK_OK(ask(allocator, 60, WEIR_FOREVER, NULL));
    CHECK_OK(ask(allocator, 100, WEIR_FOREVER, NULL));
    CHECK_OK(ask(allocator, 70, WEIR_MS(100), NULL));
    // A thread takes some memory as it starts, which it would not get below.
    WAIT_UNTIL(other_threads_sleep());
    test_heap_refuse_above(0);
    WAIT_UNTIL(ended_with(WEIR_OUT_OF_MEMORY) == 1);
    CHECK_OK(weir_allocator_cancel(allocator, ticket));
    CHECK_STATUS(weir_allocator_cancel(allocator, ticket), WEIR_NOT_FOUND);
    CHECK_OK(weir_allocator_release(allocator, 10));
    WAIT_UNTIL(ended_with(WEIR_OK) == 1);
    CHECK_OK(weir_allocator_set_limit(allocator, 99));
    CHECK_OK(weir_allocator_close(allocator));
    WAIT_UNTIL(ended_with(WEIR_CANCELLED) && ended_with(WEIR_TOO_LARGE) && ended_with(WEIR_CLOSED));
    test_heap_refuse_above(SIZE_MAX);
}

static pthread_barrier_t heap_is_gone;

static void* fail_often(void* allocator) {
    pthread_barrier_wait(&heap_is_gone);
    pthread_barrier_wait(&heap_is_gone);
    for (int i = 0; i < 20000; i++) {
        CHECK_STATUS(ask(allocator, 20, WEIR_NO_WAIT, NULL), WEIR_OUT_OF_MEMORY);
    }
    return NULL;
}

// A thread's first sleep on a lock registers it with the lock library, which takes memory.
COUNTING_TEST(threads_contend_for_the_lock_without_the_heap) {
    weir_allocator* allocator = full_and_observed();
    pthread_t threads[8];
    CHECK_EQ(pthread_barrier_init(&heap_is_gone, NULL, 8 + 1), 0);
    for (int i = 0; i < 8; i++) {
        CHECK_EQ(pthread_create(&threads[i], NULL, fail_often, allocator), 0);
    }
    pthread_barrier_wait(&heap_is_gone);
    WAIT_UNTIL(other_threads_sleep());
    test_heap_refuse_above(0);
    pthread_barrier_wait(&heap_is_gone);
    for (int i = 0; i < 8; i++) {
        CHECK_EQ(pthread_join(threads[i], NULL), 0);
    }
    test_heap_refuse_above(SIZE_MAX);
}
