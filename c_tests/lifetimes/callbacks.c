// What a callback may do, tried in every callback.
#include "scenarios.h"

static action_fn* chosen_action;
static pthread_t destroyer;
static bool destroyer_lives;

static bool play_here(const scenario* scenario) {
    const bool has_acted = play(scenario, chosen_action);
    if (destroyer_lives) {
        CHECK_EQ(pthread_join(destroyer, NULL), 0);
        destroyer_lives = false;
    }
    world_end();
    return has_acted;
}

static void in_every_callback(action_fn* action) {
    chosen_action = action;
    play_every_scenario(play_here);
}

static void call_back_in(void) {
    call_everything();
}

TEST(every_callback_may_call_back_in) {
    in_every_callback(call_back_in);
}

static void* call_in(void* unused) {
    call_everything();
    return unused;
}

static void wait_for_a_caller(void) {
    pthread_t caller;
    CHECK_EQ(pthread_create(&caller, NULL, call_in, NULL), 0);
    CHECK_EQ(pthread_join(caller, NULL), 0);
}

TEST(every_callback_may_block_while_another_thread_calls) {
    in_every_callback(wait_for_a_caller);
}

static void destroy_parents_first(void) {
    while (world.count) {
        destroy_object(world.all[0]);
    }
}

TEST(every_callback_may_destroy_all_handles_parents_first) {
    in_every_callback(destroy_parents_first);
}

static void destroy_children_first(void) {
    while (world.count) {
        destroy_object(world.all[world.count - 1]);
    }
}

TEST(every_callback_may_destroy_all_handles_children_first) {
    in_every_callback(destroy_children_first);
}

static bool all_are_destroyed;

static void* destroy_all(void* argument) {
    const objects* doomed = argument;
    for (size_t i = 0; i < doomed->count; i++) {
        destroy_handle(doomed->all[i]);
    }
    __atomic_store_n(&all_are_destroyed, true, __ATOMIC_RELAXED);
    return NULL;
}

static void wait_for_a_destroyer(void) {
    static objects doomed;
    doomed = world;
    world.count = 0;
    all_are_destroyed = false;
    CHECK_EQ(pthread_create(&destroyer, NULL, destroy_all, &doomed), 0);
    // Some destroy functions wait for the callback, so it gives up in time. Either order is valid.
    const int64_t limit = test_now_ns() + WEIR_MS(20);
    WAIT_UNTIL(__atomic_load_n(&all_are_destroyed, __ATOMIC_RELAXED) || test_now_ns() > limit);
    destroyer_lives = !__atomic_load_n(&all_are_destroyed, __ATOMIC_RELAXED);
    if (!destroyer_lives) {
        CHECK_EQ(pthread_join(destroyer, NULL), 0);
    }
}

TEST(every_callback_may_block_while_another_thread_destroys_all_handles) {
    in_every_callback(wait_for_a_destroyer);
}
