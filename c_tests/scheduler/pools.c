// Pools, and who goes next.
#include "fixture.h"

static void limit_r1(uint64_t limit) {
    CHECK_OK(weir_scheduler_set_pool_limit(shared_scheduler(), "r1", 0, limit));
}

static void start_rival(waiter* worker, deployment* it) {
    fill(it->model, 1);
    start_waiting(worker, it->model, it->instance);
}

// Two backlogged workers that compete from the start, and note the order of their batches.
typedef struct race {
    deployment* racers[2];
    int64_t first_batch_ms;
    int order[2000];
    int length, running;
} race;

typedef struct racer {
    race* race;
    int index;
} racer;

static void* run_racer(void* argument) {
    const racer* self = argument;
    race* it = self->race;
    weir_batch* batch = NULL;
    while (weir_instance_dequeue(it->racers[self->index]->instance, WEIR_FOREVER, &batch) ==
           WEIR_OK) {
        // Only the pool orders these plain accesses, which ThreadSanitizer checks.
        CHECK_EQ(it->running++, 0);
        test_sleep_ms(it->length == 0 ? it->first_batch_ms : 0);
        it->order[it->length++] = self->index;
        it->running--;
        weir_batch_release(batch);
    }
    return NULL;
}

// Returns how many of the first `count` batches were the first racer's.
static int run_race(race* it, int backlog, int count) {
    deployment* gate = deploy_rival(1, pool_stats("r1", 0).limit);
    fill(gate->model, 1);
    weir_batch* held = take(gate->instance);
    pthread_t threads[2];
    racer racers[] = {{it, 0}, {it, 1}};
    for (int i = 0; i < 2; i++) {
        fill(it->racers[i]->model, backlog);
        CHECK_EQ(pthread_create(&threads[i], NULL, run_racer, &racers[i]), 0);
        WAIT_UNTIL(pool_stats("r1", 0).waiters == (uint32_t)i + 1);
    }
    weir_batch_release(held);
    CHECK_OK(weir_scheduler_close(shared_scheduler(), WEIR_DRAIN, WEIR_FOREVER));
    pthread_join(threads[0], NULL);
    pthread_join(threads[1], NULL);
    int turns = 0;
    for (int i = 0; i < count; i++) {
        turns += it->order[i] == 0;
    }
    return turns;
}

TEST(derived_limit_is_largest_need) {
    const weir_need needs[] = {need("X", 4),  need("Y", 4), need("Y", 5),
                               need("Z", 10), need("X", 1), need("Z", 7)};
    for (size_t i = 0; i < 6; i += 2) {
        const weir_instance_options options = needing(&needs[i], 2);
        deploy(batching(0, 0), &options);
    }
    CHECK(pool_stats("X", 0).limit == 4 && pool_stats("Y", 0).limit == 5);
    CHECK_EQ(pool_stats("Z", 0).limit, 10);
}

TEST(limit_below_need_is_refused) {
    limit_r1(3);
    const weir_need four = need("r1", 4);
    const weir_instance_options options = needing(&four, 1);
    weir_instance* instance = NULL;
    CHECK_STATUS(weir_instance_create(deploy_model(batching(0, 0))->model, &options, &instance),
                 WEIR_TOO_LARGE);
    CHECK_ERROR_HAS("\"r1\" of device 0 has a limit of 3, but an instance needs 4");
    deploy_rival(1, 2);
    CHECK_STATUS(weir_scheduler_set_pool_limit(shared_scheduler(), "r1", 0, 1), WEIR_TOO_LARGE);
    CHECK_EQ(pool_stats("r1", 0).limit, 3);
}

TEST(scope_conflict_is_refused) {
    weir_need r2 = need("r2", 1);
    const weir_instance_options options = needing(&r2, 1);
    r2.global = 1;
    deployment* it = deploy(batching(0, 0), &options);
    r2.global = 0;
    weir_instance* instance = NULL;
    CHECK_STATUS(weir_instance_create(it->model, &options, &instance), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("global pool \"r2\"");
    CHECK_OK(weir_instance_close(it->instance, WEIR_ABORT, WEIR_NO_WAIT));
    add_instance(it->model, &options);
}

TEST(limit_for_one_device_overrides_that_for_every_device) {
    const weir_pool_limit limits[] = {{sizeof(weir_pool_limit), 1, "r1", 7},
                                      {sizeof(weir_pool_limit), WEIR_EVERY_DEVICE, "r1", 3}};
    weir_scheduler_options options = WEIR_INIT(weir_scheduler_options);
    options.limits = limits;
    options.limit_count = 2;
    scheduler_with(options);
    const weir_need two = need("r1", 2);
    weir_instance_options instance = needing(&two, 1);
    for (instance.device = 0; instance.device < 2; instance.device++) {
        deploy(batching(0, 0), &instance);
    }
    CHECK(pool_stats("r1", 0).limit == 3 && pool_stats("r1", 1).limit == 7);
    CHECK_OK(weir_scheduler_set_pool_limit(shared_scheduler(), "r1", WEIR_EVERY_DEVICE, 0));
    CHECK(pool_stats("r1", 0).limit == 2 && pool_stats("r1", 1).limit == 7);
}

TEST(priority_shares_turns) {
    static race it;
    it.racers[0] = deploy_rival(1, 4);
    it.racers[1] = deploy_rival(2, 2);
    CHECK_EQ(run_race(&it, 1000, 900), 600);
}

TEST(priority_is_idle_without_contention) {
    limit_r1(6);
    deployment* both[] = {deploy_rival(1, 4), deploy_rival(2, 2)};
    fill(both[0]->model, 10);
    fill(both[1]->model, 10);
    for (int turn = 0; turn < 10; turn++) {
        weir_batch* first = take(both[0]->instance);
        weir_batch_release(take(both[1]->instance));
        weir_batch_release(first);
    }
}

TEST(time_fairness_shares_time) {
    weir_scheduler_options options = WEIR_INIT(weir_scheduler_options);
    options.share_time = 1;
    options.turn_timeout_ns = WEIR_FOREVER;
    scheduler_with(options);
    // The first racer's first batch weighs as much as an hour of the second's, or more.
    static race it = {.first_batch_ms = 1};
    it.racers[0] = deploy_rival(4000000, 1);
    it.racers[1] = deploy_rival(1, 1);
    CHECK_EQ(run_race(&it, 50, 51), 1);
}

TEST(newcomer_has_no_credit) {
    static race it;
    it.racers[0] = deploy_rival(1, 1);
    fill(it.racers[0]->model, 10000);
    for (int i = 0; i < 10000; i++) {
        run_next(it.racers[0]->instance);
    }
    it.racers[1] = deploy_rival(1, 1);
    CHECK(run_race(&it, 100, 20) >= 9);
}

TEST(blocked_waiter_holds_back_only_rivals) {
    deployment* holder = deploy_rival(1, 1);
    deployment* rival = deploy_rival(1, 1);
    deployment* unrelated = deploy(batching(0, 0), NULL);
    fill(holder->model, 1);
    CHECK_EQ(state_of(holder->instance), WEIR_INSTANCE_AVAILABLE);
    weir_batch* held = take(holder->instance);
    waiter worker;
    start_rival(&worker, rival);
    CHECK_EQ(state_of(holder->instance), WEIR_INSTANCE_ALLOCATED);
    CHECK_EQ(state_of(rival->instance), WEIR_INSTANCE_STAGED);
    fill(unrelated->model, 1);
    weir_batch_release(take(unrelated->instance));
    weir_batch_release(held);
    CHECK_OK(finish_waiting(&worker));
    weir_batch_release(worker.batch);
}

TEST(release_grants_all_that_fit) {
    deployment* holder = deploy_rival(1, 4);
    fill(holder->model, 1);
    weir_batch* held = take(holder->instance);
    waiter workers[4];
    for (int i = 0; i < 4; i++) {
        start_rival(&workers[i], deploy_rival(1, 1));
    }
    weir_batch_release(held);
    CHECK(pool_stats("r1", 0).used == 4 && pool_stats("r1", 0).waiters == 0);
    for (int i = 0; i < 4; i++) {
        CHECK_OK(finish_waiting(&workers[i]));
        weir_batch_release(workers[i].batch);
    }
}

TEST(large_need_does_not_starve) {
    deployment* large = deploy_rival(1, 10);
    deployment* small[] = {deploy_rival(1, 4), deploy_rival(1, 4)};
    fill(small[0]->model, 5);
    fill(small[1]->model, 5);
    weir_batch* held = take(small[0]->instance);
    waiter worker;
    start_rival(&worker, large);
    CHECK(has_nothing(small[1]->instance));
    weir_payload nested = payload_of(0);
    nested.nested = 1;
    deployment* inner = deploy_rival(1, 4);
    submit(inner->model, nested);
    weir_batch_release(take(inner->instance));
    weir_batch_release(held);
    CHECK_OK(finish_waiting(&worker));
    weir_batch_release(worker.batch);
}

TEST(need_scales_with_cost) {
    limit_r1(10);
    weir_need each_row = need("r1", 0);
    each_row.count_per_cost = 1;
    const weir_instance_options options = needing(&each_row, 1);
    deployment* a = deploy(batching(32, 0), &options);
    deployment* b = deploy(batching(32, 0), &options);
    fill(a->model, 2);
    fill(b->model, 12);
    weir_batch* held = take(a->instance);
    CHECK_STR_EQ(run_next(b->instance), "0 1 2 3 4 5 6 7");

    weir_payload heavy = payload_of(99);
    heavy.cost = 11;
    CHECK_STATUS(weir_model_enqueue(a->model, &heavy, WEIR_NO_WAIT, NULL), WEIR_TOO_LARGE);
    CHECK_ERROR_HAS("costs 11, above what the instances' pools can hold, which is 10");
    heavy.cost = 10;
    submit(a->model, heavy);
    limit_r1(9);
    CHECK(logged(a) == 1 && a->log.reasons[0] == WEIR_TOO_LARGE);
    weir_batch_release(held);
}

TEST(cancelled_payload_never_runs) {
    deployment* holder = deploy_rival(1, 1);
    deployment* it = deploy_rival(1, 1);
    fill(holder->model, 1);
    weir_batch* held = take(holder->instance);
    const weir_ticket ticket = submit(it->model, payload_of(7));
    waiter worker;
    start_waiting(&worker, it->model, it->instance);
    CHECK_OK(weir_model_cancel(it->model, ticket));
    CHECK(logged(it) == 1 && it->log.data[0] == 7 && it->log.reasons[0] == WEIR_CANCELLED);
    weir_batch_release(held);
    CHECK_EQ(pool_stats("r1", 0).used, 0);
    CHECK_OK(weir_model_close(it->model, WEIR_DRAIN, WEIR_NO_WAIT));
    CHECK_STATUS(finish_waiting(&worker), WEIR_CLOSED);
}

TEST(raised_limit_starts_a_waiter_and_exit_needs_no_pool) {
    deployment* holder = deploy_rival(1, 1);
    deployment* it = deploy_rival(1, 1);
    fill(holder->model, 1);
    weir_batch* held = take(holder->instance);
    weir_payload stop = payload_of(0);
    stop.operation = WEIR_OPERATION_EXIT;
    stop.instance = it->instance;
    submit(it->model, stop);
    weir_batch_release(take(it->instance));
    waiter worker;
    start_rival(&worker, it);
    limit_r1(2);
    CHECK_OK(finish_waiting(&worker));
    limit_r1(1);
    CHECK_EQ(pool_stats("r1", 0).used, 2);
    weir_batch_release(worker.batch);
    weir_batch_release(held);
}

TEST(worker_that_never_comes_back_hangs_nobody) {
    weir_scheduler_options options = WEIR_INIT(weir_scheduler_options);
    options.turn_timeout_ns = WEIR_MS(5);
    scheduler_with(options);
    deployment* both[] = {deploy_rival(1, 1), deploy_rival(1, 1)};
    fill(both[0]->model, 2);
    fill(both[1]->model, 1);
    run_next(both[0]->instance);
    const int64_t start = test_now_ns();
    CHECK_STR_EQ(run_next(both[1]->instance), "0");
    CHECK(test_now_ns() - start >= WEIR_MS(5));
    CHECK_STR_EQ(run_next(both[0]->instance), "1");
}

TEST(pools_can_be_ignored) {
    weir_scheduler_options options = WEIR_INIT(weir_scheduler_options);
    options.ignore_resources_and_priority = 1;
    scheduler_with(options);
    limit_r1(1);
    deployment* both[] = {deploy_rival(1, 5), deploy_rival(9, 5)};
    fill(both[0]->model, 1);
    fill(both[1]->model, 1);
    weir_batch* held = take(both[0]->instance);
    weir_batch_release(take(both[1]->instance));
    weir_batch_release(held);
}

TEST(instance_that_links_two_pools_under_load_keeps_their_holders_and_waiters) {
    const weir_need needs[] = {need("a", 1), need("b", 1)};
    weir_batch* held[2];
    waiter blocked[2];
    for (size_t i = 0; i < 2; i++) {
        const weir_instance_options options = needing(&needs[i], 1);
        deployment* holder = deploy(batching(0, 0), &options);
        deployment* rival = deploy(batching(0, 0), &options);
        fill(holder->model, 1);
        fill(rival->model, 1);
        held[i] = take(holder->instance);
        start_waiting(&blocked[i], rival->model, rival->instance);
    }
    const weir_instance_options options = needing(needs, 2);
    deployment* both = deploy(batching(0, 0), &options);
    fill(both->model, 1);
    for (size_t i = 0; i < 2; i++) {
        CHECK(has_nothing(both->instance));
        CHECK(pool_stats(needs[i].pool, 0).used == 1 && pool_stats(needs[i].pool, 0).waiters == 1);
        weir_batch_release(held[i]);
        CHECK_OK(finish_waiting(&blocked[i]));
        weir_batch_release(blocked[i].batch);
    }
    CHECK_STR_EQ(run_next(both->instance), "0");
}
