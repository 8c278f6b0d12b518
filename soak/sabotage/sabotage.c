// Preloaded in front of Weir, this breaks the promise that WEIR_SABOTAGE names, to show that the
// check of that promise can fail.

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <weir.h>

#define REAL(function) ((__typeof__(&function))dlsym(RTLD_NEXT, #function))

static bool is(const char* fault) {
    return strcmp(getenv("WEIR_SABOTAGE"), fault) == 0;
}

weir_status weir_model_enqueue(weir_model* model, const weir_payload* payload, int64_t timeout_ns,
                               weir_ticket* ticket) {
    static __typeof__(&weir_model_enqueue) real;
    static unsigned calls;
    if (real == NULL) real = REAL(weir_model_enqueue);
    const unsigned call = __atomic_add_fetch(&calls, 1, __ATOMIC_RELAXED);
    const weir_status status = real(model, payload, timeout_ns, ticket);
    if (status != WEIR_OK || call % 64 != 0) return status;

    if (is("leak")) {
        void* volatile leaked = malloc(256);
        (void)leaked;
    }
    return status;
}

static void forget(void* context, void* data, weir_status reason) {
    (void)context, (void)data, (void)reason;
}

/// Every model of a program has the same one.
static weir_drop_fn real_drop;

static void drop_twice(void* context, void* data, weir_status reason) {
    real_drop(context, data, reason);
    real_drop(context, data, reason);
}

weir_status weir_model_create(weir_scheduler* scheduler, const weir_model_options* options,
                              weir_model** model) {
    weir_model_options changed = *options;
    if (is("lose_payload")) changed.on_drop = forget;
    if (is("repeat_payload")) {
        real_drop = options->on_drop;
        changed.on_drop = drop_twice;
    }
    if (is("pass_queue_limit") && changed.max_queue_size > 0) ++changed.max_queue_size;
    if (is("pass_batch_limit") && changed.max_batch_size > 0) ++changed.max_batch_size;
    return REAL(weir_model_create)(scheduler, &changed, model);
}

weir_status weir_instance_create(weir_model* model, const weir_instance_options* options,
                                 weir_instance** instance) {
    weir_instance_options changed = *options;
    if (is("pass_pool_limit")) changed.need_count = 0;
    return REAL(weir_instance_create)(model, &changed, instance);
}

weir_status weir_allocator_create(const weir_allocator_options* options,
                                  weir_allocator** allocator) {
    weir_allocator_options changed = *options;
    if (is("pass_memory_limit") && changed.limit > 0) ++changed.limit;
    return REAL(weir_allocator_create)(&changed, allocator);
}

weir_status weir_graph_add_edge(weir_graph* graph, const weir_edge* edge) {
    weir_edge changed = *edge;
    if (is("pass_edge_buffer")) ++changed.buffer;
    return REAL(weir_graph_add_edge)(graph, &changed);
}

weir_status weir_barrier_create(const weir_barrier_options* options, weir_barrier** barrier) {
    weir_barrier_options changed = *options;
    if (is("release_early") && changed.member_count > 1) --changed.member_count;
    return REAL(weir_barrier_create)(&changed, barrier);
}

weir_status weir_queue_create(const weir_queue_options* options, weir_queue** queue) {
    weir_queue_options changed = *options;
    if (is("skip_destructor")) changed.destroy_context = NULL;
    return REAL(weir_queue_create)(&changed, queue);
}

weir_status weir_registry_add(weir_registry* registry, const weir_interceptor_type* type) {
    if (is("repeat_destructor")) type->destroy_context(type->context);
    return REAL(weir_registry_add)(registry, type);
}

weir_status weir_queue_pop(weir_queue* queue, int64_t timeout_ns, void** item) {
    while (is("lose_wake_up") && timeout_ns == WEIR_FOREVER) {
        pause();
    }
    return REAL(weir_queue_pop)(queue, timeout_ns, item);
}
