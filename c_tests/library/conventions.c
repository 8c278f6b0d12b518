// The rules at the top of weir.h, tried on the scheduler's structs.
#include <pthread.h>
#include <string.h>

#include "harness.h"

TEST(version_and_status_names) {
    CHECK_STR_EQ(weir_version(), WEIR_VERSION);
    CHECK_STR_EQ(weir_status_name(WEIR_OK), "WEIR_OK");
    CHECK_STR_EQ(weir_status_name(WEIR_SPLIT), "WEIR_SPLIT");
    CHECK_STR_EQ(weir_status_name(WEIR_INTERNAL_ERROR), "WEIR_INTERNAL_ERROR");
    CHECK_STR_EQ(weir_status_name(INT32_MIN), "unknown status");
}

static void* check_no_message(void* unused) {
    CHECK_STR_EQ(weir_last_error(), "");
    return unused;
}

TEST(message_belongs_to_one_call_on_one_thread) {
    CHECK_STATUS(weir_model_cancel(NULL, 1), WEIR_INVALID_ARGUMENT);
    pthread_t other;
    CHECK_EQ(pthread_create(&other, NULL, check_no_message, NULL), 0);
    pthread_join(other, NULL);
    weir_model_destroy(NULL);
    CHECK_STR_EQ(weir_last_error(), "model is NULL");
    weir_scheduler* scheduler = NULL;
    CHECK_OK(weir_scheduler_create(NULL, &scheduler));
    CHECK_STR_EQ(weir_last_error(), "");
    weir_scheduler_destroy(scheduler);
}

TEST(structs_of_older_and_newer_hosts_work) {
    weir_scheduler* scheduler = NULL;
    weir_model* model = NULL;
    CHECK_OK(weir_scheduler_create(NULL, &scheduler));
    struct {
        weir_model_options known;
        uint64_t unknown;
    } options;

    memset(&options, 0xff, sizeof options);
    options.known.struct_size = offsetof(weir_model_options, name);
    CHECK_OK(weir_model_create(scheduler, &options.known, &model));
    weir_model_destroy(model);

    memset(&options.known, 0, sizeof options.known);
    const uint32_t bad_sizes[] = {0, 12, UINT32_MAX - 7};
    for (size_t i = 0; i < 3; i++) {
        options.known.struct_size = bad_sizes[i];
        CHECK_STATUS(weir_model_create(scheduler, &options.known, &model), WEIR_INVALID_ARGUMENT);
        CHECK_ERROR_HAS("use WEIR_INIT(weir_model_options)");
    }
    options.known.struct_size = sizeof options;
    CHECK_STATUS(weir_model_create(scheduler, &options.known, &model), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("this Weir knows only");
    options.unknown = 0;
    CHECK_OK(weir_model_create(scheduler, &options.known, &model));

    struct {
        weir_room known;
        uint64_t unknown;
    } room = {{offsetof(weir_room, cost), 7, 7, 7, 7}, 7};
    CHECK_OK(weir_model_get_room(model, NULL, &room.known));
    CHECK(room.known.payloads == UINT64_MAX && room.known.cost == 7);
    room.known.struct_size = sizeof room;
    CHECK_OK(weir_model_get_room(model, NULL, &room.known));
    CHECK(room.known.struct_size == sizeof room && room.known.cost == UINT64_MAX &&
          room.unknown == 0);
    weir_model_destroy(model);
    weir_scheduler_destroy(scheduler);
}

UNSANITIZED_TEST(one_timer_thread_starts_on_first_need) {
    weir_scheduler* scheduler = NULL;
    weir_model* models[3];
    weir_model_options options = WEIR_INIT(weir_model_options);
    CHECK_OK(weir_scheduler_create(NULL, &scheduler));
    for (int i = 0; i < 3; i++) {
        options.timeout_ns = WEIR_MS(i);
        CHECK_OK(weir_model_create(scheduler, &options, &models[i]));
        CHECK_EQ(test_thread_count(), i == 0 ? 1 : 2);
        weir_model_destroy(models[i]);
    }
    weir_scheduler_destroy(scheduler);
}

TEST(wait_keeps_its_timeout_whatever_the_spin_limit) {
    weir_scheduler* scheduler = NULL;
    weir_selector* set = NULL;
    weir_batch* batch = NULL;
    CHECK_OK(weir_scheduler_create(NULL, &scheduler));
    CHECK_OK(weir_selector_create(scheduler, NULL, &set));
    const int64_t limits[] = {INT64_MIN, 0, WEIR_US(1), WEIR_FOREVER};
    for (size_t i = 0; i < 4; i++) {
        weir_set_spin_limit(limits[i]);
        const int64_t start = test_now_ns();
        CHECK_STATUS(weir_selector_dequeue(set, WEIR_MS(2), &batch), WEIR_TIMEOUT);
        CHECK(test_now_ns() - start >= WEIR_MS(2));
        CHECK_STATUS(weir_selector_dequeue(set, INT64_MIN, &batch), WEIR_TIMEOUT);
    }
    weir_selector_destroy(set);
    weir_scheduler_destroy(scheduler);
}

static void ignore_round(void* context, weir_status status, const weir_round* round) {
    (void)context, (void)status, (void)round;
}

TEST(a_destroy_that_ends_a_wait_leaves_the_last_error_alone) {
    for (int fails = 0; fails < 2; fails++) {
        weir_barrier_options options = WEIR_INIT(weir_barrier_options);
        weir_barrier* barrier = NULL;
        options.member_count = 2;
        CHECK_OK(weir_barrier_create(&options, &barrier));
        CHECK_OK(weir_barrier_wait_async(barrier, WEIR_NO_MEMBER, 0, WEIR_FOREVER, ignore_round,
                                         NULL, NULL));
        if (fails) {
            CHECK_STATUS(weir_barrier_leave(barrier, 7), WEIR_NOT_FOUND);
        }
        weir_barrier_destroy(barrier);
        CHECK_STR_EQ(weir_last_error(), fails ? "no member has id 7" : "");
    }
}
