// The C API: plain use, bad input and faults.
#include <string.h>

#include "harness.h"

static weir_allocator* with_limit(uint64_t limit) {
    weir_allocator_options options = WEIR_INIT(weir_allocator_options);
    options.limit = limit;
    weir_allocator* allocator = NULL;
    CHECK_OK(weir_allocator_create(&options, &allocator));
    return allocator;
}

static weir_allocator_stats stats_of(const weir_allocator* allocator) {
    weir_allocator_stats stats = WEIR_INIT(weir_allocator_stats);
    CHECK_OK(weir_allocator_get_stats(allocator, &stats));
    return stats;
}

static void destroy_empty(weir_allocator* allocator) {
    CHECK_EQ(stats_of(allocator).bytes_in_use, 0);
    CHECK_EQ(stats_of(allocator).waiting_bytes, 0);
    weir_allocator_destroy(allocator);
}

// A backend that gives no block, with the status and message that a test chooses.
typedef struct script {
    weir_status status;
    const char* message;
    int destroyed;
} script;

static weir_status scripted_allocate(void* context, size_t size, size_t alignment, void** block) {
    const script* given = context;
    CHECK(size > 0 && alignment == 16 && *block == NULL);
    return given->message ? weir_fail(given->status, given->message) : given->status;
}

static void scripted_free(void* context, void* block, size_t size, size_t alignment) {
    (void)context, (void)block, (void)size, (void)alignment;
    CHECK(false);
}

static void scripted_destroy(void* context) {
    ((script*)context)->destroyed++;
}

static weir_allocator_options scripted(script* context) {
    weir_allocator_options options = WEIR_INIT(weir_allocator_options);
    options.allocate = scripted_allocate;
    options.free = scripted_free;
    options.context = context;
    options.destroy_context = scripted_destroy;
    return options;
}

TEST(system_memory_is_aligned_and_counted) {
    weir_allocator* allocator = NULL;
    CHECK_OK(weir_allocator_create(NULL, &allocator));
    for (size_t alignment = 0; alignment <= 4096; alignment = alignment ? 2 * alignment : 1) {
        void* block = NULL;
        CHECK_OK(weir_allocator_allocate(allocator, 100, alignment, WEIR_DEFAULT_TIMEOUT, &block));
        CHECK_EQ((uintptr_t)block % (alignment ? alignment : 16), 0);
        memset(block, 1, 100);
        CHECK_EQ(stats_of(allocator).bytes_in_use, 100);
        CHECK_OK(weir_allocator_free(allocator, block, 100, alignment));
    }
    CHECK_EQ(stats_of(allocator).limit, 0);
    destroy_empty(allocator);
}

TEST(size_zero_is_a_null_block) {
    weir_allocator* allocator = with_limit(10);
    CHECK_OK(weir_allocator_reserve(allocator, 10, WEIR_NO_WAIT));
    void* block = &block;
    CHECK_OK(weir_allocator_allocate(allocator, 0, 0, WEIR_FOREVER, &block));
    CHECK(block == NULL);
    CHECK_OK(weir_allocator_reserve(allocator, 0, WEIR_FOREVER));
    CHECK_OK(weir_allocator_free(allocator, NULL, 0, 0));
    CHECK_OK(weir_allocator_free(allocator, NULL, 10, 0));
    CHECK_STATUS(weir_allocator_free(allocator, &block, 0, 0), WEIR_INVALID_ARGUMENT);
    CHECK_OK(weir_allocator_release(allocator, 10));
    destroy_empty(allocator);
}

TEST(bad_alignments_and_sizes_are_refused) {
    weir_allocator* allocator = with_limit(0);
    void* block = &block;
    const size_t alignments[] = {3, 24, (size_t)1 << 31, SIZE_MAX};
    for (size_t i = 0; i < 4; i++) {
        CHECK_STATUS(weir_allocator_allocate(allocator, 8, alignments[i], WEIR_FOREVER, &block),
                     WEIR_INVALID_ARGUMENT);
        CHECK_ERROR_HAS("must be a power of two");
        CHECK(block == NULL);
    }
    const size_t sizes[] = {SIZE_MAX, SIZE_MAX - 4095, SIZE_MAX / 2};
    for (size_t i = 0; i < 3; i++) {
        CHECK_STATUS(weir_allocator_allocate(allocator, sizes[i], 4096, WEIR_FOREVER, &block),
                     WEIR_TOO_LARGE);
        CHECK_ERROR_HAS("once aligned");
    }
    CHECK_STATUS(weir_allocator_reserve(allocator, SIZE_MAX, WEIR_FOREVER), WEIR_TOO_LARGE);
    CHECK_EQ(stats_of(allocator).peak_bytes, 0);
    destroy_empty(allocator);
}

TEST(sums_of_sizes_do_not_overflow) {
    weir_allocator* allocator = with_limit(0);
    for (int round = 0; round < 5; round++) {
        CHECK_OK(weir_allocator_reserve(allocator, INT64_MAX, WEIR_NO_WAIT));
        CHECK_STATUS(weir_allocator_reserve(allocator, INT64_MAX, INT64_MIN), WEIR_OUT_OF_MEMORY);
        CHECK_EQ(stats_of(allocator).bytes_in_use, INT64_MAX);
        CHECK_OK(weir_allocator_release(allocator, INT64_MAX));
    }
    destroy_empty(allocator);
}

TEST(giving_back_too_much_changes_nothing) {
    weir_allocator* allocator = with_limit(100);
    weir_owner* owner = NULL;
    void *plain = NULL, *owned = NULL;
    CHECK_OK(weir_owner_create(allocator, NULL, &owner));
    CHECK_OK(weir_allocator_allocate(allocator, 40, 0, WEIR_NO_WAIT, &plain));
    CHECK_OK(weir_allocator_reserve(allocator, 10, WEIR_NO_WAIT));
    CHECK_OK(weir_owner_allocate(owner, 20, 0, WEIR_NO_WAIT, &owned));
    CHECK_OK(weir_owner_reserve(owner, 5, WEIR_NO_WAIT));

    CHECK_STATUS(weir_allocator_release(allocator, 11), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("size is 11, but only 10 bytes are reserved");
    CHECK_STATUS(weir_owner_release(owner, 6), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_owner_free(owner, owned, 21, 0), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_allocator_free(allocator, plain, 76, 0), WEIR_INVALID_ARGUMENT);
    CHECK_EQ(stats_of(allocator).bytes_in_use, 75);
    CHECK_EQ(stats_of(allocator).reserved_bytes, 15);
    weir_owner_stats held = WEIR_INIT(weir_owner_stats);
    CHECK_OK(weir_owner_get_stats(owner, &held));
    CHECK_EQ(held.bytes_in_use, 25);
    CHECK_EQ(held.reserved_bytes, 5);

    // What an owner leaves behind goes back through the allocator.
    CHECK_OK(weir_owner_release(owner, 2));
    CHECK_EQ(stats_of(allocator).owners, 1);
    weir_owner_destroy(owner);
    CHECK_EQ(stats_of(allocator).owners, 0);
    CHECK_OK(weir_allocator_release(allocator, 13));
    CHECK_OK(weir_allocator_free(allocator, owned, 20, 0));
    CHECK_OK(weir_allocator_free(allocator, plain, 40, 0));
    destroy_empty(allocator);
}

TEST(backend_that_misbehaves_is_an_error) {
    script backend = {WEIR_OK, NULL, 0};
    const weir_allocator_options options = scripted(&backend);
    weir_allocator* allocator = NULL;
    void* block = NULL;
    CHECK_OK(weir_allocator_create(&options, &allocator));
    CHECK_STATUS(weir_allocator_allocate(allocator, 8, 0, WEIR_FOREVER, &block), WEIR_HOST_ERROR);
    CHECK_ERROR_HAS("reported success, but gave a NULL block");

    // An unknown status, with a message that is long and not UTF-8.
    char message[2000] = {0};
    memset(message, 0xff, sizeof message - 1);
    backend.status = -7;
    backend.message = message;
    CHECK_STATUS(weir_allocator_allocate(allocator, 8, 0, WEIR_FOREVER, &block), WEIR_HOST_ERROR);
    CHECK_ERROR_HAS("\xef\xbf\xbd (asked for 8 bytes");

    // No text is left over from the failure before.
    backend.message = NULL;
    CHECK_STATUS(weir_allocator_allocate(allocator, 8, 0, WEIR_FOREVER, &block), WEIR_HOST_ERROR);
    CHECK_ERROR_HAS("the backend failed (asked for 8 bytes");
    CHECK_EQ(stats_of(allocator).peak_bytes, 0);
    destroy_empty(allocator);
    CHECK_EQ(backend.destroyed, 1);
}

COUNTING_TEST(backend_says_why_without_the_heap) {
    script backend = {WEIR_OUT_OF_MEMORY, "the pool is full", 0};
    const weir_allocator_options options = scripted(&backend);
    weir_allocator* allocator = NULL;
    void* block = NULL;
    CHECK_OK(weir_allocator_create(&options, &allocator));
    const int64_t calls = test_heap_calls_on_this_thread();
    CHECK_STATUS(weir_allocator_allocate(allocator, 8, 0, WEIR_MS(1), &block), WEIR_OUT_OF_MEMORY);
    CHECK_EQ(test_heap_calls_on_this_thread(), calls);
    CHECK_ERROR_HAS("out of memory: the pool is full (");
    destroy_empty(allocator);
}

TEST(bad_options_are_refused_and_their_context_destroyed) {
    script backend = {WEIR_OK, NULL, 0};
    weir_allocator_options options[] = {scripted(&backend), scripted(&backend), scripted(&backend)};
    options[0].free = NULL;
    options[1].max_hold_ns = -1;
    options[2].poll_interval_ns = -2;
    const char* causes[] = {"given together", "max_hold_ns is -1", "poll_interval_ns is -2"};
    for (int i = 0; i < 3; i++) {
        weir_allocator* allocator = NULL;
        CHECK_STATUS(weir_allocator_create(&options[i], &allocator), WEIR_INVALID_ARGUMENT);
        CHECK_ERROR_HAS(causes[i]);
        CHECK_EQ(backend.destroyed, i + 1);
    }
}

static void never_done(void* context, weir_status status, void* block) {
    (void)context, (void)status, (void)block;
    CHECK(false);
}

TEST(missing_and_foreign_arguments_are_refused) {
    weir_allocator *allocator = with_limit(100), *other = with_limit(100);
    weir_memory_request request = WEIR_INIT(weir_memory_request);
    request.size = 8;
    void* block = NULL;
    weir_ticket ticket = 1;
    const weir_status refused[] = {
        weir_allocator_allocate(NULL, 8, 0, 0, &block),
        weir_allocator_allocate(allocator, 8, 0, 0, NULL),
        weir_allocator_request(allocator, NULL, 0, &block),
        weir_allocator_request(allocator, &request, 0, NULL),
        weir_allocator_request_async(allocator, &request, 0, NULL, NULL, NULL),
        weir_allocator_get_stats(allocator, NULL),
        weir_allocator_notify(NULL),
        weir_allocator_set_limit(NULL, 1),
        weir_owner_create(allocator, NULL, NULL),
        weir_owner_close(NULL),
    };
    for (size_t i = 0; i < sizeof refused / sizeof *refused; i++) {
        CHECK_STATUS(refused[i], WEIR_INVALID_ARGUMENT);
    }
    CHECK_OK(weir_owner_create(other, NULL, &request.owner));
    CHECK_STATUS(weir_allocator_request_async(allocator, &request, 0, never_done, NULL, &ticket),
                 WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("another allocator");
    CHECK_EQ(ticket, 0);
    request.reserve_only = 2;
    CHECK_STATUS(weir_allocator_request(other, &request, 0, NULL), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_owner_set_idle(request.owner, 2), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_allocator_cancel(allocator, 12345), WEIR_NOT_FOUND);
    CHECK_EQ(stats_of(allocator).owners, 0);
    weir_owner_destroy(request.owner);
    weir_owner_destroy(NULL);
    weir_allocator_destroy(NULL);
    destroy_empty(allocator);
    destroy_empty(other);
}

TEST(faults_skip_then_fail_then_end) {
    weir_allocator* allocator = with_limit(0);
    const weir_status kinds[] = {WEIR_OUT_OF_MEMORY, WEIR_HOST_ERROR, WEIR_ROLL_BACK, WEIR_SPLIT};
    for (size_t kind = 0; kind < 4; kind++) {
        CHECK_OK(weir_allocator_inject_faults(allocator, 2, 3, kinds[kind]));
        for (int attempt = 0; attempt < 7; attempt++) {
            const bool fails = attempt >= 2 && attempt < 5;
            void* block = NULL;
            CHECK_STATUS(weir_allocator_allocate(allocator, 8, 0, WEIR_NO_WAIT, &block),
                         fails ? kinds[kind] : WEIR_OK);
            CHECK_ERROR_HAS(fails ? "an injected fault" : "");
            CHECK_OK(weir_allocator_free(allocator, block, 8, 0));
        }
    }
    // A request that may wait outlasts them, though nothing is freed.
    CHECK_OK(weir_allocator_inject_faults(allocator, 0, 5, WEIR_OUT_OF_MEMORY));
    CHECK_OK(weir_allocator_reserve(allocator, 8, WEIR_FOREVER));
    CHECK_EQ(stats_of(allocator).waits, 1);
    CHECK_OK(weir_allocator_release(allocator, 8));
    CHECK_STATUS(weir_allocator_inject_faults(allocator, 0, 1, WEIR_OK), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_allocator_inject_faults(allocator, 0, 1, WEIR_FULL), WEIR_INVALID_ARGUMENT);
    destroy_empty(allocator);
}

TEST(owner_outlives_its_allocator) {
    weir_allocator* allocator = with_limit(100);
    weir_owner *owner = NULL, *late = NULL;
    void* block = NULL;
    CHECK_OK(weir_owner_create(allocator, NULL, &owner));
    CHECK_OK(weir_owner_allocate(owner, 8, 0, WEIR_NO_WAIT, &block));
    CHECK_OK(weir_allocator_close(allocator));
    CHECK_STATUS(weir_owner_create(allocator, NULL, &late), WEIR_CLOSED);
    weir_allocator_destroy(allocator);
    CHECK_STATUS(weir_owner_reserve(owner, 1, WEIR_FOREVER), WEIR_CLOSED);
    CHECK_OK(weir_owner_free(owner, block, 8, 0));
    weir_owner_destroy(owner);
}
