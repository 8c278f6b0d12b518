#include "scenarios.h"

#include <stdio.h>
#include <string.h>

struct scenario {
    // NULL if the recipe is all there is.
    const api_function* function;
    const recipe* recipe;
    const char* settings;
    // The pattern of a callback that another thread will run, or NULL.
    const char* awaited;
};

typedef struct visits {
    size_t count;
    struct {
        const char* callback;
        const void* caller;
    } all[1024];
} visits;

// Shared with forked players.
static visits* visited;
static __thread bool is_playing;

// The player and the thread that acts hand the world to each other through `turn`.
enum turn { OVER, BUILDING, WAITING };
static enum turn turn;
static const scenario* armed;
static action_fn* armed_action;

static bool was_visited(const char* callback, const void* caller) {
    for (size_t i = 0; i < visited->count; i++) {
        if (visited->all[i].caller == caller &&
            (!callback || strcmp(visited->all[i].callback, callback) == 0)) {
            return true;
        }
    }
    return false;
}

static void act(const char* callback, const void* caller, const char* place) {
    CHECK(visited->count < LENGTH(visited->all));
    visited->all[visited->count].callback = callback;
    visited->all[visited->count++].caller = caller;
    begin_case("%s, run by %s", callback, place);
    tolerate_failed_steps();
    armed_action();
    __atomic_store_n(&turn, OVER, __ATOMIC_SEQ_CST);
}

static void hook(const char* callback, const api_function* caller) {
    const scenario* it = __atomic_load_n(&armed, __ATOMIC_SEQ_CST);
    if (!it) {
        return;
    }
    const bool is_due =
        it->awaited ? matches(it->awaited, callback) : is_playing && !was_visited(callback, caller);
    if (!is_due || !__atomic_exchange_n(&armed, NULL, __ATOMIC_SEQ_CST)) {
        return;
    }
    WAIT_UNTIL(is_playing || __atomic_load_n(&turn, __ATOMIC_SEQ_CST) == WAITING);
    act(callback, it->awaited ? (const void*)it : caller, is_playing ? caller->name : "a thread");
}

static void call_once(const api_function* function, void* settings) {
    if (function) {
        call_with(function, settings);
    }
}

static void await_callback(const char* pattern) {
    const bool needs_a_destroy = matches("*.destroy_context", pattern);
    const object last = needs_a_destroy ? world.all[--world.count] : (object){NULL, NULL};
    enum turn building = BUILDING;
    __atomic_compare_exchange_n(&turn, &building, WAITING, false, __ATOMIC_SEQ_CST,
                                __ATOMIC_SEQ_CST);
    if (needs_a_destroy) {
        destroy_handle(last);
    }
    WAIT_UNTIL(__atomic_load_n(&turn, __ATOMIC_SEQ_CST) == OVER);
}

bool play(const scenario* scenario, action_fn* action) {
    if (scenario->awaited && was_visited(NULL, scenario)) {
        return false;
    }
    is_playing = true;
    armed_action = action;
    __atomic_store_n(&turn, BUILDING, __ATOMIC_SEQ_CST);
    __atomic_store_n(&armed, scenario, __ATOMIC_SEQ_CST);
    begin_case("%s", scenario->function ? scenario->function->name : scenario->awaited);
    stage(scenario->function, scenario->recipe, call_once, (void*)scenario->settings);
    if (scenario->awaited) {
        await_callback(scenario->awaited);
    }
    while (world.count && __atomic_load_n(&armed, __ATOMIC_SEQ_CST)) {
        destroy_object(world.all[world.count - 1]);
    }
    return !__atomic_exchange_n(&armed, NULL, __ATOMIC_SEQ_CST);
}

static void check_that_none_was_left_out(void) {
    for (const char* const* callback = api_callbacks; *callback; callback++) {
        size_t i = 0;
        while (i < visited->count && strcmp(visited->all[i].callback, *callback) != 0) {
            i++;
        }
        if (i == visited->count) {
            begin_case("%s", *callback);
            complain("no recipe makes this callback run");
        }
    }
    printf("acted in %zu places\n", visited->count);
}

void play_every_scenario(bool (*player)(const scenario* scenario)) {
    // Weir's threads may still read these after their play.
    static scenario all[1024];
    static char settings[LENGTH(all)][64];
    size_t count = 0;
    FOR_EACH_FUNCTION(function) {
        CHECK(count + 64 < LENGTH(all));
        const recipe* waits = recipe_to_wait(function);
        all[count++] = (scenario){function, recipe_to_succeed(function), NULL, NULL};
        if (can_block(function)) {
            all[count++] = (scenario){function, waits, waits->settings, NULL};
        } else if (has_completion(function)) {
            snprintf(settings[count], sizeof *settings, "%s" FOREVER, waits->settings);
            all[count] = (scenario){function, waits, settings[count], NULL};
            count++;
            snprintf(settings[count], sizeof *settings, "%s" SOON, waits->settings);
            all[count] = (scenario){function, waits, settings[count], "*.done"};
            count++;
        }
    }
    for (const recipe* it = recipes_for_weirs_threads; it->pattern; it++) {
        all[count++] = (scenario){NULL, it, NULL, it->pattern};
    }

    visited = test_memory_shared_with_children(sizeof *visited);
    callback_hook = hook;
    for (size_t i = 0; i < count; i++) {
        while (player(&all[i])) {
        }
    }
    check_that_none_was_left_out();
    CHECK_EQ(complaint_count(), 0);
}
