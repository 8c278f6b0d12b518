#include "fixture.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST = 64 };

static weir_scheduler* scheduler;
static deployment deployments[MOST];
static weir_instance* extra_instances[MOST];
static size_t deployment_count, extra_count;

// A test that destroys one of these handles itself sets it to NULL.
static void tear_down(void) {
    weir_scheduler_destroy(scheduler);
    for (size_t i = 0; i < MOST; i++) {
        weir_instance_destroy(extra_instances[i]);
        weir_model_destroy(deployments[i].model);
        weir_instance_destroy(deployments[i].instance);
    }
}

weir_scheduler* scheduler_with(weir_scheduler_options options) {
    CHECK(scheduler == NULL && atexit(tear_down) == 0);
    CHECK_OK(weir_scheduler_create(&options, &scheduler));
    return scheduler;
}

weir_scheduler* shared_scheduler(void) {
    weir_scheduler_options options = WEIR_INIT(weir_scheduler_options);
    options.turn_timeout_ns = WEIR_FOREVER;
    return scheduler != NULL ? scheduler : scheduler_with(options);
}

static void log_drop(void* context, void* data, weir_status reason) {
    outcome_log* log = context;
    pthread_mutex_lock(&log->lock);
    log->data[log->count % LOG_SIZE] = (int)(intptr_t)data;
    log->reasons[log->count++ % LOG_SIZE] = reason;
    pthread_mutex_unlock(&log->lock);
}

void log_completion(void* log, void* data) {
    log_drop(log, data, WEIR_OK);
}

static void log_destruction(void* log) {
    ((outcome_log*)log)->destroyed++;
}

size_t logged(deployment* it) {
    pthread_mutex_lock(&it->log.lock);
    const size_t count = it->log.count;
    pthread_mutex_unlock(&it->log.lock);
    return count;
}

deployment* deploy_model(weir_model_options options) {
    CHECK(deployment_count < MOST);
    deployment* it = &deployments[deployment_count++];
    pthread_mutex_init(&it->log.lock, NULL);
    options.on_drop = log_drop;
    options.context = &it->log;
    options.destroy_context = log_destruction;
    CHECK_OK(weir_model_create(shared_scheduler(), &options, &it->model));
    return it;
}

deployment* deploy(weir_model_options options, const weir_instance_options* instance) {
    deployment* it = deploy_model(options);
    CHECK_OK(weir_instance_create(it->model, instance, &it->instance));
    return it;
}

deployment* deploy_rival(uint32_t priority, uint64_t count) {
    const weir_need r1 = need("r1", count);
    weir_instance_options options = needing(&r1, 1);
    options.priority = priority;
    return deploy(batching(0, 0), &options);
}

weir_instance* add_instance(weir_model* model, const weir_instance_options* options) {
    CHECK(extra_count < MOST);
    CHECK_OK(weir_instance_create(model, options, &extra_instances[extra_count]));
    return extra_instances[extra_count++];
}

weir_model_options batching(uint32_t max_batch_size, int64_t max_delay_ns) {
    weir_model_options options = WEIR_INIT(weir_model_options);
    options.max_batch_size = max_batch_size;
    options.max_delay_ns = max_delay_ns;
    return options;
}

weir_need need(const char* pool, uint64_t count) {
    weir_need it = WEIR_INIT(weir_need);
    it.pool = pool;
    it.count = count;
    return it;
}

weir_instance_options needing(const weir_need* needs, size_t count) {
    weir_instance_options options = WEIR_INIT(weir_instance_options);
    options.needs = needs;
    options.need_count = count;
    return options;
}

weir_payload payload_of(int data) {
    weir_payload payload = WEIR_INIT(weir_payload);
    payload.data = (void*)(intptr_t)data;
    return payload;
}

weir_payload chunk_of(uint64_t stream, const char* flags, int data) {
    weir_payload payload = payload_of(data);
    payload.stream = stream;
    payload.stream_first = strstr(flags, "first") != NULL;
    payload.stream_last = strstr(flags, "last") != NULL;
    return payload;
}

weir_ticket submit(weir_model* model, weir_payload payload) {
    weir_ticket ticket = 0;
    CHECK_OK(weir_model_enqueue(model, &payload, WEIR_NO_WAIT, &ticket));
    return ticket;
}

void fill(weir_model* model, int count) {
    for (int data = 0; data < count; data++) {
        submit(model, payload_of(data));
    }
}

weir_batch* take(weir_instance* instance) {
    weir_batch* batch = NULL;
    CHECK_OK(weir_instance_dequeue(instance, WEIR_NO_WAIT, &batch));
    return batch;
}

bool has_nothing(weir_instance* instance) {
    weir_batch* batch = NULL;
    return weir_instance_dequeue(instance, WEIR_NO_WAIT, &batch) == WEIR_TIMEOUT;
}

int data_at(const weir_batch* batch, size_t index) {
    return (int)(intptr_t)weir_batch_data(batch)[index];
}

const char* contents(const weir_batch* batch) {
    static char text[LOG_SIZE * 12];
    size_t length = 0;
    text[0] = '\0';
    for (size_t i = 0; i < weir_batch_count(batch) && i < LOG_SIZE; i++) {
        const char* space = i > 0 ? " " : "";
        length +=
            (size_t)snprintf(text + length, sizeof text - length, "%s%d", space, data_at(batch, i));
    }
    return text;
}

const char* run_next(weir_instance* instance) {
    weir_batch* batch = NULL;
    CHECK_OK(weir_instance_dequeue(instance, WEIR_FOREVER, &batch));
    const char* text = contents(batch);
    weir_batch_release(batch);
    return text;
}

weir_model_stats stats_of(const weir_model* model) {
    weir_model_stats stats = WEIR_INIT(weir_model_stats);
    CHECK_OK(weir_model_get_stats(model, &stats));
    return stats;
}

weir_pool_stats pool_stats(const char* pool, int32_t device) {
    weir_pool_stats stats = WEIR_INIT(weir_pool_stats);
    CHECK_OK(weir_scheduler_get_pool_stats(scheduler, pool, device, &stats));
    return stats;
}

weir_instance_state state_of(const weir_instance* instance) {
    weir_instance_stats stats = WEIR_INIT(weir_instance_stats);
    CHECK_OK(weir_instance_get_stats(instance, &stats));
    return stats.state;
}

static void* wait_for_batch(void* argument) {
    waiter* it = argument;
    it->status = weir_instance_dequeue(it->instance, WEIR_FOREVER, &it->batch);
    return NULL;
}

void start_waiting(waiter* it, const weir_model* model, weir_instance* instance) {
    const uint64_t before = stats_of(model).idle_workers;
    it->instance = instance;
    CHECK_EQ(pthread_create(&it->thread, NULL, wait_for_batch, it), 0);
    WAIT_UNTIL(stats_of(model).idle_workers > before);
}

weir_status finish_waiting(waiter* it) {
    CHECK_EQ(pthread_join(it->thread, NULL), 0);
    return it->status;
}
