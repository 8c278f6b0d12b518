// What the header does not say: which values are valid, and which calls must come first.
//
// Without a setting a number is 0, a count 1, a string "x", a callback a stub, and a handle in a
// struct NULL. The value * stands for the world's handle, or for the last output of that name.
// Three settings are no argument:
//
//   returns=N     the status of a valid call, if it is not WEIR_OK
//   repeat=1      make the step until it fails
//   inside=PATH   go on from inside that callback
//
// The first recipe that matches counts. A function that needs one and has none fails the tests.
#include <stdio.h>
#include <string.h>

#include "driver.h"

const char default_settings[] =
    "cache_blocks=64 max_waiting=1 "
    "limit=64 size=1 capacity=4 max_batch_size=2 preferred_sizes=1 max_queue_size=4 round=1 "
    "thread_count=0 gated=1 ticket=* header=* rank_count=2 buffer=1 mailbox_capacity=2 "
    "destination=3";

#define IN_A_STEP "weir_generator_submit", "weir_generator_next"
#define FULL_ALLOCATOR "weir_allocator_reserve size=64"
#define TWO_MEMBERS "weir_barrier_create members=NULL member_count=2"
#define OPEN_PHASE "weir_coordinator_add_phase", "weir_coordinator_open"
#define PUBLISHED OPEN_PHASE, "weir_coordinator_publish"
#define UPDATE_DUE \
    "weir_monitor_create first_kind=1", "weir_monitor_arrive_and_wait_async kind=1" FOREVER
// A serving source, a loop, a sink, and an interceptor of the host's own type.
#define PIPELINE                                                                      \
    "weir_registry_add", "weir_graph_add_node id=-1 serves=1 fire=NULL",              \
        "weir_graph_add_node id=1 type=cond", "weir_graph_add_node id=2",             \
        "weir_graph_add_node id=-2", "weir_graph_add_node id=3 type=x fire=NULL",     \
        "weir_graph_add_edge from=-1 to=1", "weir_graph_add_edge from=1 to=2 role=1", \
        "weir_graph_add_edge from=2 to=1 role=2", "weir_graph_add_edge from=1 to=-2", \
        "weir_graph_add_node id=4 fire=NULL", "weir_graph_add_edge from=4 to=3"
#define RUNNING "weir_carrier_start"
#define THREADED PIPELINE, "weir_carrier_create on_ready=NULL thread_count=2", RUNNING
#define IN_A_HANDLER RUNNING, "weir_carrier_poll inside=weir_interceptor_type.handler"
#define IN_A_FIRING RUNNING, "weir_carrier_submit", "weir_carrier_poll inside=weir_node.fire"

static const recipe to_succeed[] = {
    {"weir_scheduler_get_pool_stats", "", {"weir_instance_create"}},
    {"weir_model_@(cancel|destroy)", "", {"weir_model_enqueue"}},
    {"weir_model_cancel_stream", "stream=1", {"weir_model_enqueue stream=1 stream_first=1"}},
    {"weir_instance_dequeue*", "", {"weir_model_enqueue"}},
    {"weir_selector_dequeue*", "", {"weir_instance_create selector=*", "weir_model_enqueue"}},
    {"weir_instance_cancel",
     "",
     {"weir_instance_set_ready", "weir_instance_dequeue_async" FOREVER}},
    {"weir_selector_cancel", "", {"weir_selector_dequeue_async" FOREVER}},
    {"weir_scheduler_cancel",
     "",
     {"weir_model_enqueue", "weir_instance_dequeue", "weir_scheduler_close_async" FOREVER}},
    {"weir_batch_get_stream_end",
     "",
     {"weir_model_enqueue stream=1 stream_first=1", "weir_instance_dequeue",
      "weir_model_cancel_stream", "weir_batch_release_and_dequeue"}},
    {"weir_batch_release_and_dequeue",
     "",
     {"weir_model_enqueue", "weir_instance_dequeue", "weir_model_enqueue"}},

    {"weir_generator_@(next*|cancel|pause|resume|destroy)", "", {"weir_generator_submit"}},
    {"weir_generator_set_time", "", {"weir_generator_create host_clock=1"}},
    {"weir_generator_stop_recording", "", {"weir_generator_start_recording"}},
    {"weir_step_get_@(ending|operation)",
     "",
     {IN_A_STEP, "weir_step_fail", "weir_step_release", IN_A_STEP}},
    {"weir_step_@(offer_drafts|release)", "", {IN_A_STEP, "weir_step_append"}},

    {"weir_allocator_inject_faults", "status=12", {NULL}},
    {"weir_allocator_free", "", {"weir_allocator_allocate"}},
    {"weir_allocator_release", "", {"weir_allocator_reserve"}},
    {"weir_allocator_cancel",
     "",
     {"weir_allocator_reserve", "weir_allocator_request_async size=64" FOREVER}},
    {"weir_owner_free", "", {"weir_owner_allocate"}},
    {"weir_owner_release", "", {"weir_owner_reserve"}},

    {"*_join", "member=1", {NULL}},
    {"weir_barrier_wait?(_async)", "", {"weir_barrier_arrive"}},
    {"weir_barrier_cancel", "", {"weir_barrier_wait_async member=-1" FOREVER}},
    {"weir_coordinator_@(open|publish)", "", {"weir_coordinator_add_phase"}},
    {"weir_coordinator_cancel", "", {"weir_coordinator_wait_members_async count=2" FOREVER}},
    {"weir_coordinator_!(create|add_phase)", "", {PUBLISHED}},
    {"weir_monitor_@(wait_ready*|signal)", "", {UPDATE_DUE}},
    {"weir_monitor_create", "round_limit_ns=9223372036854775807", {NULL}},
    {"weir_monitor_cancel", "", {"weir_monitor_wait_ready_async" FOREVER}},
    {"weir_queue_@(pop*|clear|destroy)", "", {"weir_queue_push"}},
    {"weir_queue_cancel", "", {"weir_queue_pop_async" FOREVER}},

    {"weir_fail", "returns=18", {NULL}},
    {"weir_trace_create", "capacity=1024", {NULL}},
    {"weir_firing_finish", "", {IN_A_FIRING, "weir_firing_defer"}},
    {"weir_firing_*", "", {IN_A_FIRING}},
    {"weir_graph_add_node", "id=9 type=NULL", {NULL}},
    {"weir_graph_add_edge", "from=9 to=-2", {"weir_graph_add_node"}},
    {"weir_graph_!(create)", "id=9", {"weir_graph_add_node"}},
    // There are more messages after the first, so that the new handler runs too. A poll ends
    // after a millisecond, so that can take several.
    {"weir_interceptor_send",
     "",
     {RUNNING, "weir_carrier_post", "weir_carrier_post",
      "weir_carrier_poll repeat=1 inside=weir_interceptor_type.handler",
      "weir_interceptor_set_handler"}},
    {"weir_interceptor_*", "", {IN_A_HANDLER}},
    // The default registry lasts as long as the process.
    {"weir_registry_add_at_load", "destroy_context=NULL", {NULL}},
    // The packet is one that a carrier of rank 1 sends as it closes.
    {"weir_transport_deliver",
     "size=0 data=NULL release=NULL",
     {PIPELINE, "weir_transport_create rank=1", "weir_carrier_create transport=*",
      "weir_carrier_close", "weir_transport_create"}},
    {"weir_transport_fail", "", {PIPELINE, "weir_carrier_create transport=*", RUNNING}},
    {"weir_transport_destroy",
     "",
     {PIPELINE, "weir_carrier_create transport=*", RUNNING, "weir_carrier_poll repeat=1"}},
    {"weir_carrier_create", "registry=*", {PIPELINE}},
    {"weir_carrier_get_interceptor_stats", "id=3", {RUNNING}},
    {"weir_carrier_start", "", {NULL}},
    {"weir_carrier_submit*", "source=-1", {RUNNING}},
    {"weir_carrier_cancel", "", {RUNNING, "weir_carrier_wait_async" FOREVER}},
    {"weir_carrier_wait*",
     "",
     {RUNNING, "weir_carrier_submit", "weir_carrier_stop", "weir_carrier_poll repeat=1"}},
    {"weir_carrier_*", "", {RUNNING, "weir_carrier_submit"}},
    {"*", "", {NULL}},
};

// These serve the callback forms too.
static const recipe to_wait[] = {
    {"weir_model_enqueue*", "", {"weir_model_enqueue repeat=1"}},
    {"weir_generator_@(submit|close)*", "", {"weir_generator_submit"}},
    {"weir_@(scheduler|model|instance)_close*",
     "",
     {"weir_model_enqueue", "weir_instance_dequeue"}},
    {"weir_selector_dequeue*", "", {"weir_instance_create selector=* need_count=0"}},
    {"weir_@(allocator|owner)_*", "", {FULL_ALLOCATOR}},
    {"weir_barrier_wait*", "member=-1", {NULL}},
    {"weir_barrier_*", "", {"weir_barrier_join"}},
    {"weir_coordinator_wait_members*", "count=2", {NULL}},
    {"weir_coordinator_*", "", {"weir_coordinator_add_phase"}},
    {"weir_monitor_arrive*", "", {"weir_monitor_join"}},
    {"weir_queue_push*", "", {"weir_queue_create capacity=1", "weir_queue_push"}},
    {"weir_carrier_post_async", "", {RUNNING, "weir_carrier_post repeat=1"}},
    {"weir_carrier_submit_async", "", {RUNNING, "weir_carrier_submit repeat=1"}},
    {"weir_carrier_*", "", {RUNNING}},
    {"*", "", {NULL}},
};

const recipe recipes_for_weirs_threads[] = {
    {"weir_model_options.on_drop", "", {"weir_model_enqueue" SOON}},
    {"weir_selector_options.on_ready",
     "",
     {"weir_model_create max_delay_ns=1000000 preferred_sizes=2", "weir_instance_create selector=*",
      "weir_model_enqueue"}},
    {"weir_generator_options.on_drop",
     "",
     {"weir_generator_submit first_token_timeout_ns=1000000"}},
    {"weir_interceptor_type.handler", "", {THREADED}},
    {"weir_node.fire", "", {THREADED, "weir_carrier_submit"}},
    {"*.release_scope", "", {THREADED, "weir_carrier_submit"}},
    {"*.on_end", "", {THREADED, "weir_carrier_stop"}},
    {"*.on_failure", "", {THREADED, "weir_carrier_post destination=1 type=2"}},
    {"*.on_log",
     "",
     {"weir_logger_create", TWO_MEMBERS " round_limit_ns=1", "weir_barrier_arrive"}},
    {"*.on_stall",
     "",
     {TWO_MEMBERS, "weir_barrier_arrive", "weir_watchdog_create threshold_ns=1000000"}},
    {"weir_logger_options.destroy_context", "", {"weir_logger_create"}},
    {"weir_watchdog_options.destroy_context", "", {"weir_watchdog_create"}},
    {NULL, NULL, {NULL}},
};

static const recipe* first_match(const recipe* recipes, const api_function* function) {
    while (!matches(recipes->pattern, function->name)) {
        recipes++;
    }
    return recipes;
}

const recipe* recipe_to_succeed(const api_function* function) {
    // Each field of each call asks.
    static const recipe* known[512];
    CHECK(api_function_count <= LENGTH(known));
    const recipe** found = &known[function - api_functions];
    return *found ? *found : (*found = first_match(to_succeed, function));
}

const recipe* recipe_to_wait(const api_function* function) {
    return first_match(to_wait, function);
}
