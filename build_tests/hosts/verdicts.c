// Tests of the harness itself, as C and as C++. Each name says what its verdict must be.
#include <pthread.h>
#include <stdlib.h>

#include "harness.h"

static void* fail_a_check(void* argument) {
    CHECK(argument != NULL);
    return NULL;
}

TEST(passes_every_kind_of_check) {
    CHECK_EQ(sizeof(char), 1);
    CHECK_STR_EQ("weir", "weir");
    CHECK_CONTAINS("a weir", "weir");
    CHECK_OK(WEIR_OK);
    CHECK_STATUS(WEIR_FULL, WEIR_FULL);
    const int64_t start = test_now_ns();
    test_sleep_ms(2);
    CHECK(test_now_ns() - start >= WEIR_MS(2));
    WAIT_UNTIL(test_now_ns() - start >= WEIR_MS(5));
    CHECK(test_now_ns() - start >= WEIR_MS(5));
}

COUNTING_TEST(passes_counting_calls_and_bytes) {
    const int64_t calls = test_heap_calls();
    const int64_t own_calls = test_heap_calls_on_this_thread();
    const int64_t bytes = test_heap_live_bytes();
    void* aligned = NULL;
    CHECK_EQ(posix_memalign(&aligned, 256, 1000), 0);
    void* grown = realloc(calloc(10, 10), 2000);
    CHECK_EQ(test_heap_calls() - calls, 3);
    CHECK_EQ(test_heap_calls_on_this_thread() - own_calls, 3);
    CHECK(test_heap_live_bytes() - bytes >= 3000);
    free(aligned);
    free(grown);
    CHECK_EQ(test_heap_live_bytes(), bytes);
}

TEST(fails_on_another_thread) {
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, fail_a_check, NULL), 0);
    pthread_join(thread, NULL);
}

TEST(fails_on_unequal_integers) {
    CHECK_EQ(1 + 1, 3);
}

TEST(fails_on_unequal_text) {
    CHECK_STR_EQ("a weir", "weir");
}

TEST(fails_on_a_missing_message) {
    CHECK_ERROR_HAS("anything");
}

TEST(fails_on_a_bad_status) {
    CHECK_OK(WEIR_FULL);
}

TEST(fails_on_the_wrong_status) {
    CHECK_STATUS(WEIR_OK, WEIR_FULL);
}

TEST(fails_on_a_crash) {
    CHECK(true);
    abort();
}

TEST(fails_without_a_check) {}
