// Destroys handles in every order: idle, under a blocked caller, and under a callback that waits.
#include <stdio.h>

#include "driver.h"

typedef struct order {
    unsigned number;
    // Known once the world is built.
    unsigned count;
} order;

// Each number below the factorial of the world's size stands for one order.
static void destroy_in_order(order* order) {
    unsigned rest = order->number;
    for (order->count = 1; world.count;) {
        const unsigned left = (unsigned)world.count;
        order->count *= left;
        destroy_object(world.all[rest % left]);
        rest /= left;
    }
}

static void in_every_order(const api_function* function, const recipe* recipe, scene_fn* scene) {
    for (order it = {0, 1}; it.number < it.count; it.number++) {
        begin_case("%s, then order %u", function->name, it.number);
        stage(function, recipe, scene, &it);
        world_end();
    }
}

static void call_and_destroy(const api_function* function, void* order) {
    call_with(function, NULL);
    destroy_in_order(order);
}

static void destroy_after_each_call(void) {
    FOR_EACH_FUNCTION(function) {
        in_every_order(function, recipe_to_succeed(function), call_and_destroy);
    }
    CHECK_EQ(complaint_count(), 0);
}

TEST(handles_are_destroyed_in_every_order_after_each_call) {
    destroy_after_each_call();
}

// A leak checker misses what a global table still points to. A leak grows the heap in every pass.
// Weir's threads come and go, and glibc keeps a little for each, but that grows it only in some.
COUNTING_TEST(destroyed_handles_leave_nothing_on_the_heap) {
    enum { PASSES = 16, MOST_FOR_THREADS = 16 << 10 };
    destroy_after_each_call();
    const int64_t warm = test_heap_live_bytes();
    int growing_passes = 0;
    for (int pass = 0; pass < PASSES; pass++) {
        const int64_t before = test_heap_live_bytes();
        destroy_after_each_call();
        growing_passes += test_heap_live_bytes() > before;
    }
    CHECK(growing_passes < PASSES * 3 / 4);
    WAIT_UNTIL(test_heap_live_bytes() < warm + MOST_FOR_THREADS);
}

static void destroy_under_a_sleeper(const api_function* function, void* order) {
    sleeper sleeper;
    exhaust(function);
    sleeper_start(&sleeper, function, WEIR_FOREVER);
    if (!sleeper_sleeps(&sleeper)) {
        complain("its recipe does not make it wait");
    }
    destroy_in_order(order);
    sleeper_join(&sleeper);
}

TEST(handles_are_destroyed_in_every_order_under_each_blocked_call) {
    FOR_EACH_FUNCTION(function) {
        if (can_block(function)) {
            in_every_order(function, recipe_to_wait(function), destroy_under_a_sleeper);
        }
    }
    CHECK_EQ(complaint_count(), 0);
}

static void destroy_under_a_completion(const api_function* function, void* order) {
    char settings[128];
    snprintf(settings, sizeof settings, "%s" FOREVER, recipe_to_wait(function)->settings);
    call call;
    call_prepare(&call, function, settings);
    if (call_make(&call) != WEIR_OK || promise_runs(call.promise) != 0) {
        complain("its recipe does not make it wait");
    }
    destroy_in_order(order);
}

TEST(handles_are_destroyed_in_every_order_under_each_callback_wait) {
    FOR_EACH_FUNCTION(function) {
        if (has_completion(function)) {
            in_every_order(function, recipe_to_wait(function), destroy_under_a_completion);
        }
    }
    CHECK_EQ(complaint_count(), 0);
}
