// As many waiting owners as the queue takes, all ending together.
#include "harness.h"

enum { CROWD = 16384 };

static weir_owner* owners[CROWD];
static int endings[WEIR_INTERNAL_ERROR + 1];

static void count_ending(void* context, weir_status status, void* block) {
    (void)block;
    // A victim frees its byte, which is too little for anybody.
    if (status == WEIR_ROLL_BACK || status == WEIR_SPLIT) CHECK_OK(weir_owner_release(context, 1));
    __atomic_fetch_add(&endings[status], 1, __ATOMIC_SEQ_CST);
}

static int ended_with(weir_status status) {
    return __atomic_load_n(&endings[status], __ATOMIC_SEQ_CST);
}

static weir_status ask(weir_allocator* allocator, weir_owner* owner, int64_t timeout_ns) {
    weir_memory_request request = WEIR_INIT(weir_memory_request);
    request.size = CROWD + 1;
    request.reserve_only = 1;
    request.owner = owner;
    return weir_allocator_request_async(allocator, &request, timeout_ns, count_ending, owner, NULL);
}

// Each owner holds a byte and waits for all. One byte without an owner prevents a verdict.
static weir_allocator* crowded(int count, int64_t timeout_ns) {
    weir_allocator_options options = WEIR_INIT(weir_allocator_options);
    options.limit = CROWD + 1;
    weir_allocator* allocator = NULL;
    CHECK_OK(weir_allocator_create(&options, &allocator));
    CHECK_OK(weir_allocator_reserve(allocator, 1, WEIR_NO_WAIT));
    for (int i = 0; i < count; i++) {
        CHECK_OK(weir_owner_create(allocator, NULL, &owners[i]));
        CHECK_OK(weir_owner_reserve(owners[i], 1, WEIR_NO_WAIT));
        CHECK_OK(ask(allocator, owners[i], timeout_ns));
    }
    return allocator;
}

// The timer thread may be the one to end a request, and would say WEIR_CLOSED after the allocator.
static void destroy_all(weir_allocator* allocator, int cancellations) {
    for (int i = 0; i < CROWD; i++) {
        weir_owner_destroy(owners[i]);
    }
    WAIT_UNTIL(ended_with(WEIR_CANCELLED) == cancellations);
    weir_allocator_destroy(allocator);
}

TEST(crowd_of_holders_times_out) {
    weir_allocator* allocator = crowded(CROWD, WEIR_MS(100));
    WAIT_UNTIL(ended_with(WEIR_OUT_OF_MEMORY) == CROWD);
    // Threads outlive their work by a second, so a thread for each wait would show.
    CHECK(test_thread_count() < CROWD / 10);
    destroy_all(allocator, 0);
}

TEST(crowd_of_holders_is_closed_one_by_one) {
    destroy_all(crowded(CROWD, WEIR_FOREVER), CROWD);
}

TEST(crowd_of_holders_rolls_back_to_the_last) {
    weir_allocator* allocator = crowded(CROWD, WEIR_FOREVER);
    CHECK_OK(weir_allocator_release(allocator, 1));
    // A victim is counted after it has freed its byte, and so perhaps after the next victim.
    WAIT_UNTIL(ended_with(WEIR_ROLL_BACK) + ended_with(WEIR_SPLIT) == CROWD);
    CHECK_EQ(ended_with(WEIR_SPLIT), 1);
    destroy_all(allocator, 0);
}

TEST(owner_has_a_limit_on_its_waiting_requests) {
    weir_allocator* allocator = crowded(1, WEIR_FOREVER);
    for (int waiting = 1; waiting < 1024; waiting++) {
        CHECK_OK(ask(allocator, owners[0], WEIR_FOREVER));
    }
    CHECK_STATUS(ask(allocator, owners[0], WEIR_FOREVER), WEIR_FULL);
    CHECK_ERROR_HAS("1024 requests of the owner");
    CHECK_OK(ask(allocator, NULL, WEIR_FOREVER));
    destroy_all(allocator, 1024);
    WAIT_UNTIL(ended_with(WEIR_CLOSED) == 1);
}
