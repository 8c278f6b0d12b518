// Calls that come after their object, its parent or their work has ended.
#include <stdio.h>
#include <string.h>

#include "driver.h"

// These wait, yet have no reason to refuse: they end work, or hand out what was accepted.
static const char outlasts_close[] =
    "@(*_close?(_async)|*_@(dequeue|next)_async|weir_queue_pop*|weir_barrier_wait*|"
    "weir_carrier_@(wait*|poll))";

typedef struct ending {
    // Which of the world's handles ends.
    size_t index;
    bool by_destroy;
    bool is_past_the_last;
} ending;

static const api_function* closer_of(const char* type) {
    char name[64];
    snprintf(name, sizeof name, "%s_close", type);
    return function_named(name);
}

static bool uses(const call* call, const void* handle) {
    for (const slot* it = call->slots; it < call->slots + call->slot_count; it++) {
        if (it->item->kind == API_HANDLE && slot_get(it) == (uintptr_t)handle) {
            return true;
        }
    }
    return false;
}

static void call_after_the_end(const api_function* function, void* argument) {
    ending* ending = argument;
    call call;
    call_prepare(&call, function, NULL);
    ending->is_past_the_last = ending->index >= world.count;
    bool must_refuse = false;
    if (!ending->is_past_the_last) {
        const object ended = world.all[ending->index];
        begin_case("%s after the %s of a %s", function->name,
                   ending->by_destroy ? "destroy" : "close", ended.type);
        if (ending->by_destroy && !uses(&call, ended.handle)) {
            destroy_object(ended);
        } else if (!ending->by_destroy && closer_of(ended.type)) {
            call_with(closer_of(ended.type), "mode=1");
            must_refuse = uses(&call, ended.handle) && argument_named(function, "timeout_ns") &&
                          !matches(outlasts_close, function->name);
        }
    }
    const weir_status refusal =
        matches("weir_owner_*", function->name) ? WEIR_CANCELLED : WEIR_CLOSED;
    if (call_make(&call) != refusal && must_refuse) {
        complain("it gave %s", weir_status_name(call.status));
    }
}

static void end_each_handle_before_each_call(bool by_destroy) {
    FOR_EACH_FUNCTION(function) {
        for (ending it = {0, by_destroy, false}; !it.is_past_the_last; it.index++) {
            stage(function, recipe_to_succeed(function), call_after_the_end, &it);
            world_end();
        }
    }
    CHECK_EQ(complaint_count(), 0);
}

TEST(calls_after_close) {
    end_each_handle_before_each_call(false);
}

TEST(calls_after_a_relative_is_destroyed) {
    end_each_handle_before_each_call(true);
}

TEST(ticket_of_an_ended_payload_never_hits_a_later_one) {
    enum { COUNT = 70000 };
    static weir_ticket ended[COUNT];
    weir_model* model = obtain("weir_model");
    weir_instance* instance = obtain("weir_instance");
    const weir_payload payload = WEIR_INIT(weir_payload);
    for (size_t i = 0; i < COUNT; i++) {
        weir_batch* batch = NULL;
        CHECK_OK(weir_model_enqueue(model, &payload, WEIR_NO_WAIT, &ended[i]));
        // The payload that waits now has taken the place of all before it.
        for (size_t age = 1; age <= i; age *= 2) {
            CHECK_STATUS(weir_model_cancel(model, ended[i - age]), WEIR_NOT_FOUND);
        }
        if (i % 2) {
            CHECK_OK(weir_model_cancel(model, ended[i]));
        } else {
            CHECK_OK(weir_instance_dequeue(instance, WEIR_NO_WAIT, &batch));
            weir_batch_release(batch);
        }
    }
    world_end();
    CHECK_EQ(complaint_count(), 0);
}

static void cancel_twice(const api_function* function, void* unused) {
    (void)unused;
    CHECK_OK(call_with(function, NULL));
    CHECK_STATUS(call_with(function, NULL), WEIR_NOT_FOUND);
}

TEST(second_cancel_finds_nothing) {
    FOR_EACH_FUNCTION(function) {
        if (matches("*_cancel", function->name) && function->arguments->item_count > 1) {
            begin_case("%s", function->name);
            stage(function, recipe_to_succeed(function), cancel_twice, NULL);
            world_end();
        }
    }
    CHECK_EQ(complaint_count(), 0);
}
