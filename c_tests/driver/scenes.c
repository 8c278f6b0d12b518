// Follows recipes, to bring the world to where a function can be called.
#include <stdio.h>
#include <string.h>

#include "driver.h"

enum { MOST_REPEATS = 64 };

// The rest of a recipe, which is to run inside a callback.
typedef struct sequel {
    const char* callback;
    const char* const* steps;
    const api_function* function;
    scene_fn* scene;
    void* argument;
} sequel;

void (*callback_hook)(const char* path, const api_function* caller);
static __thread const sequel* pending;
static bool is_tolerant;

void tolerate_failed_steps(void) {
    is_tolerant = true;
}

void end_tolerance(void) {
    is_tolerant = false;
}

static const api_function* function_of(const char* step) {
    char name[64];
    snprintf(name, sizeof name, "%.*s", (int)strcspn(step, " "), step);
    const api_function* function = function_named(name);
    if (!function) {
        test_fail(TEST_HERE, "a recipe names %s, which weir.h lacks", name);
    }
    return function;
}

static void take_step(const api_function* function, const char* settings) {
    call call;
    call_prepare(&call, function, settings);
    if (call_make(&call) != WEIR_OK && !is_tolerant) {
        complain("the step %s gave %s: %s", function->name, weir_status_name(call.status),
                 call.message);
        test_fail(TEST_HERE, "a recipe is out of date");
    }
}

weir_status call_step(const char* step) {
    return call_with(function_of(step), step);
}

static void repeat_step(const char* step) {
    for (int i = 0; i < MOST_REPEATS && call_step(step) == WEIR_OK; i++) {
    }
}

static void follow(sequel rest) {
    while (*rest.steps) {
        const char* step = *rest.steps++;
        const bool repeats = setting(step, "repeat") != NULL;
        const sequel* outer = pending;
        if ((rest.callback = setting(step, "inside")) != NULL) {
            pending = &rest;
            for (int i = 0; i < MOST_REPEATS && pending; i++) {
                call_step(step);
            }
            if (pending && !is_tolerant) {
                test_fail(TEST_HERE, "the step \"%s\" never led there", step);
            }
            pending = outer;
            // Such a step is a poll, and the scene may have destroyed its carrier.
            if (repeats && world_find("weir_carrier")) {
                repeat_step(step);
            }
            return;
        }
        if (repeats) {
            repeat_step(step);
        } else {
            take_step(function_of(step), step);
        }
    }
    rest.scene(rest.function, rest.argument);
}

void stage(const api_function* function, const recipe* recipe, scene_fn* scene, void* argument) {
    follow((sequel){NULL, recipe->steps, function, scene, argument});
}

void api_callback_ran(const char* path, void* context, const char* lent_type, void* lent) {
    const object outer = lent_object;
    if (lent_type && strcmp(lent_type, "weir_packet") == 0) {
        world_remember("header", ((weir_packet*)lent)->header, WEIR_PACKET_HEADER_BYTES);
    } else if (lent_type && matches("weir_@(batch|step)", lent_type)) {
        // A batch or a step is given, and not lent.
        if (lent) {
            destroy_handle((object){lent_type, lent});
        }
    } else if (lent_type) {
        lent_object = (object){lent_type, lent};
    }
    if (pending && strcmp(pending->callback, path) == 0) {
        const sequel rest = *pending;
        pending = NULL;
        follow(rest);
    } else if (callback_hook) {
        callback_hook(path, running_function);
    }
    lent_object = outer;
    promise_note_run(context, path);
}

static const char* handle_made_by(const api_function* function) {
    for (size_t i = 0; i < function->arguments->item_count; i++) {
        const api_item* item = &function->arguments->items[i];
        if (item->kind == API_OUTPUT && item->target->items->kind == API_HANDLE) {
            return item->target->items->handle_type;
        }
    }
    return NULL;
}

static const char* handle_taken_by(const api_function* function) {
    return function->arguments->item_count ? function->arguments->items->handle_type : NULL;
}

// NULL for a handle that is only lent to callbacks.
static const api_function* maker_of(const char* type) {
    FOR_EACH_FUNCTION(function) {
        const char *made = handle_made_by(function), *taken = handle_taken_by(function);
        if (made && strcmp(made, type) == 0 && !(taken && strcmp(taken, type) == 0)) {
            return function;
        }
    }
    return NULL;
}

static void step_into(const api_function* function, void* unused) {
    (void)unused;
    take_step(function, NULL);
}

void* obtain(const char* type) {
    const api_function* maker = world_find(type) ? NULL : maker_of(type);
    if (maker) {
        stage(maker, recipe_to_succeed(maker), step_into, NULL);
    }
    return world_find(type);
}

static bool is_within_reach(const char* type) {
    if (world_find(type)) {
        return true;
    }
    const api_function* maker = maker_of(type);
    return maker && handle_taken_by(maker) && is_within_reach(handle_taken_by(maker));
}

static bool leads_inside(const recipe* recipe) {
    for (const char* const* step = recipe->steps; *step; step++) {
        if (setting(*step, "inside")) {
            return true;
        }
    }
    return false;
}

void call_everything(void) {
    tolerate_failed_steps();
    obtain("weir_trace");
    // Backwards, so that children use their parent before its setters change it.
    for (const api_function* it = api_functions + api_function_count; it-- > api_functions;) {
        const char *taken = handle_taken_by(it), *made = handle_made_by(it);
        if (!taken || !is_within_reach(taken) || (made && world_find(made)) ||
            it == destroyer_of(taken) ||
            matches("*_@(close|close_async|deliver|fail|export)", it->name)) {
            continue;
        }
        if (leads_inside(recipe_to_succeed(it))) {
            take_step(it, NULL);
        } else {
            stage(it, recipe_to_succeed(it), step_into, NULL);
        }
    }
    FOR_EACH_FUNCTION(function) {
        if (matches("*_export", function->name)) {
            take_step(function, NULL);
        }
    }
}

bool has_completion(const api_function* function) {
    return argument_named(function, "done") != NULL;
}

bool can_block(const api_function* function) {
    return argument_named(function, "timeout_ns") && !has_completion(function);
}

void exhaust(const api_function* function) {
    const char* settings = recipe_to_wait(function)->settings;
    for (int i = 0; i < MOST_REPEATS && call_with(function, settings) == WEIR_OK; i++) {
    }
}
