// What only C can get wrong, and the limits.
#include <stdio.h>

#include "harness.h"

static void count_call(void* context) {
    ++*(int*)context;
}

static weir_barrier* barrier_of(size_t members) {
    weir_barrier_options options = WEIR_INIT(weir_barrier_options);
    weir_barrier* barrier = NULL;
    options.member_count = members;
    CHECK_OK(weir_barrier_create(&options, &barrier));
    return barrier;
}

TEST(bad_barrier_options_are_named) {
    const weir_member_id twice[] = {4, 4}, reserved[] = {WEIR_NO_MEMBER};
    int destroyed = 0;
    weir_barrier* barrier = NULL;
    weir_barrier_options options = WEIR_INIT(weir_barrier_options);
    options.context = &destroyed;
    options.destroy_context = count_call;
    options.evict_missing = 1;
    CHECK_STATUS(weir_barrier_create(&options, &barrier), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("no time limit");
    options.round_limit_ns = -5;
    CHECK_STATUS(weir_barrier_create(&options, &barrier), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("round_limit_ns is -5");
    options.round_limit_ns = 5;
    options.member_count = SIZE_MAX;
    CHECK_STATUS(weir_barrier_create(&options, &barrier), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("limit of 65536");
    options.member_count = 2;
    options.members = twice;
    CHECK_STATUS(weir_barrier_create(&options, &barrier), WEIR_ALREADY_EXISTS);
    options.member_count = 1;
    options.members = reserved;
    CHECK_STATUS(weir_barrier_create(&options, &barrier), WEIR_INVALID_ARGUMENT);
    CHECK(barrier == NULL && destroyed == 5);
}

TEST(bad_arguments_record_no_arrival) {
    weir_barrier* barrier = barrier_of(2);
    weir_round unsized = {0};
    weir_barrier_stats stats = WEIR_INIT(weir_barrier_stats);
    CHECK_STATUS(weir_barrier_arrive_and_wait(barrier, 0, 1, 0, &unsized), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_barrier_wait_async(barrier, 0, 1, 0, NULL, NULL, NULL),
                 WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("done is NULL");
    CHECK_STATUS(weir_barrier_wait(barrier, 0, WEIR_THIS_ROUND, 0, NULL), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_barrier_arrive(NULL, 0, 1, NULL), WEIR_INVALID_ARGUMENT);
    CHECK_OK(weir_barrier_get_stats(barrier, &stats));
    CHECK(stats.arrived == 0 && stats.members == 2);
    weir_barrier_destroy(barrier);
    weir_barrier_destroy(NULL);
}

TEST(members_have_a_limit) {
    weir_barrier* barrier = barrier_of(65536);
    weir_round round = WEIR_INIT(weir_round);
    CHECK_STATUS(weir_barrier_join(barrier, 70000, NULL), WEIR_FULL);
    CHECK_OK(weir_barrier_leave(barrier, 0));
    CHECK_OK(weir_barrier_join(barrier, 70000, NULL));
    CHECK_OK(weir_barrier_arrive(barrier, 1, 1, NULL));
    CHECK_STATUS(weir_barrier_wait(barrier, WEIR_NO_MEMBER, 1, WEIR_NO_WAIT, &round), WEIR_TIMEOUT);
    weir_barrier_destroy(barrier);
    CHECK(round.missing_count == 65535 && round.missing[0] == 2 && round.missing[65534] == 70000);
}

static void check_id_and_message(void* context, weir_status status, const weir_round* round) {
    CHECK(*(weir_ticket*)context != 0 && status == WEIR_TIMEOUT && round->missing_count == 1);
    CHECK_ERROR_HAS("timeout");
    *(weir_ticket*)context = 0;
}

TEST(ticket_is_written_before_the_callback_runs) {
    weir_barrier* barrier = barrier_of(1);
    weir_ticket id = 0;
    CHECK_OK(
        weir_barrier_wait_async(barrier, WEIR_NO_MEMBER, 1, 0, check_id_and_message, &id, &id));
    CHECK_EQ(id, 0);
    weir_barrier_destroy(barrier);
}

TEST(monitor_needs_workers_and_a_known_kind) {
    weir_monitor_options options = WEIR_INIT(weir_monitor_options);
    weir_monitor_stats stats = WEIR_INIT(weir_monitor_stats);
    weir_monitor* monitor = NULL;
    CHECK_STATUS(weir_monitor_create(NULL, &monitor), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("member_count is 0");
    options.member_count = 2;
    CHECK_OK(weir_monitor_create(&options, &monitor));
    CHECK_STATUS(weir_monitor_arrive_and_wait(monitor, 2, 0, 0, 0, NULL), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("kind is 2");
    CHECK_STATUS(weir_monitor_reset(monitor, NULL, 0, WEIR_ROUND_SEND), WEIR_INVALID_ARGUMENT);
    CHECK_OK(weir_monitor_get_stats(monitor, &stats));
    CHECK(stats.kind == WEIR_ROUND_RECEIVE && stats.members == 2 && stats.round == 1);
    weir_monitor_destroy(monitor);
}

static weir_coordinator* coordinator;

// Would deadlock under the coordinator's lock.
static void call_back_in(void* context) {
    weir_coordinator_stats stats = WEIR_INIT(weir_coordinator_stats);
    CHECK_OK(weir_coordinator_get_stats(coordinator, &stats));
    count_call(context);
}

static weir_status refuse(void* context, weir_member_id client, void* request) {
    (void)context, (void)client, (void)request;
    return 77;
}

TEST(coordinator_destructors_run_once_and_unlocked) {
    int destroyed = 0;
    weir_phase_options phase = WEIR_INIT(weir_phase_options);
    weir_variable_options variable = WEIR_INIT(weir_variable_options);
    CHECK_OK(weir_coordinator_create(NULL, &coordinator));
    phase.name = variable.name = "x";
    phase.handler = refuse;
    phase.context = variable.context = &destroyed;
    phase.destroy_context = count_call;
    CHECK_OK(weir_coordinator_add_phase(coordinator, &phase));
    CHECK_STATUS(weir_coordinator_dispatch(coordinator, "x", WEIR_NO_MEMBER, 0, NULL, 0, NULL),
                 WEIR_HOST_ERROR);
    CHECK_ERROR_HAS("returned 77");
    phase.destroy_context = variable.destroy_context = call_back_in;
    CHECK_STATUS(weir_coordinator_add_phase(coordinator, &phase), WEIR_ALREADY_EXISTS);
    CHECK_OK(weir_coordinator_publish(coordinator, &variable, NULL));
    CHECK_STATUS(weir_coordinator_publish(coordinator, &variable, NULL), WEIR_ALREADY_EXISTS);
    CHECK_EQ(destroyed, 2);
    CHECK_OK(weir_coordinator_withdraw_all(coordinator));
    CHECK_EQ(destroyed, 3);
    variable.destroy_context = count_call;
    CHECK_OK(weir_coordinator_publish(coordinator, &variable, NULL));
    weir_coordinator_destroy(coordinator);
    CHECK_EQ(destroyed, 5);
}

TEST(phases_and_variables_have_limits) {
    char name[16];
    weir_phase_options phase = WEIR_INIT(weir_phase_options);
    weir_variable_options variable = WEIR_INIT(weir_variable_options);
    CHECK_OK(weir_coordinator_create(NULL, &coordinator));
    phase.name = variable.name = name;
    for (int index = 0; index <= 65536; index++) {
        CHECK(snprintf(name, sizeof name, "%d", index) > 0);
        CHECK_EQ(weir_coordinator_add_phase(coordinator, &phase),
                 index < 1024 ? WEIR_OK : WEIR_FULL);
        CHECK_EQ(weir_coordinator_publish(coordinator, &variable, NULL),
                 index < 65536 ? WEIR_OK : WEIR_FULL);
    }
    weir_coordinator_destroy(coordinator);
}

static void count_closed(void* context, weir_status status, const weir_round* round) {
    (void)round;
    *(int*)context += status == WEIR_CLOSED;
}

TEST(waits_have_a_limit) {
    weir_barrier* barrier = barrier_of(1);
    int started = 0, closed = 0;
    weir_status status;
    while ((status = weir_barrier_wait_async(barrier, WEIR_NO_MEMBER, 1, WEIR_FOREVER, count_closed,
                                             &closed, NULL)) == WEIR_OK) {
        started++;
    }
    CHECK_STATUS(status, WEIR_FULL);
    weir_barrier_destroy(barrier);
    CHECK(started == 1048576 && closed == started);
}
