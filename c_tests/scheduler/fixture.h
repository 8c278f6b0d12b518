// Short ways to set a scheduler up. A payload's data is a small number.
#ifndef WEIR_TEST_SCHEDULER_FIXTURE_H
#define WEIR_TEST_SCHEDULER_FIXTURE_H

#include <pthread.h>

#include "harness.h"

enum { LOG_SIZE = 64 };

// What a model's callbacks have reported. A completion has the reason WEIR_OK.
typedef struct outcome_log {
    pthread_mutex_t lock;
    size_t count;
    int data[LOG_SIZE];
    weir_status reasons[LOG_SIZE];
    int destroyed;
} outcome_log;

// A model with one instance.
typedef struct deployment {
    weir_model* model;
    weir_instance* instance;
    outcome_log log;
} deployment;

// These are destroyed when the test ends. Turns never lapse, so a slow machine changes no order.
weir_scheduler* shared_scheduler(void);
weir_scheduler* scheduler_with(weir_scheduler_options options);
deployment* deploy_model(weir_model_options options);
deployment* deploy(weir_model_options options, const weir_instance_options* instance);
// One payload at a time, with `count` of the pool "r1" for each.
deployment* deploy_rival(uint32_t priority, uint64_t count);
weir_instance* add_instance(weir_model* model, const weir_instance_options* options);

weir_model_options batching(uint32_t max_batch_size, int64_t max_delay_ns);
weir_need need(const char* pool, uint64_t count);
weir_instance_options needing(const weir_need* needs, size_t count);
weir_payload payload_of(int data);
// `flags` may have the words "first" and "last".
weir_payload chunk_of(uint64_t stream, const char* flags, int data);
void log_completion(void* log, void* data);
size_t logged(deployment* it);

weir_ticket submit(weir_model* model, weir_payload payload);
// Enqueues the data 0 to count - 1.
void fill(weir_model* model, int count);
weir_batch* take(weir_instance* instance);
bool has_nothing(weir_instance* instance);
int data_at(const weir_batch* batch, size_t index);
// The batch's data, as in "0 1 2", until the next call.
const char* contents(const weir_batch* batch);
// Takes a batch, however long that takes, and releases it.
const char* run_next(weir_instance* instance);

weir_model_stats stats_of(const weir_model* model);
weir_pool_stats pool_stats(const char* pool, int32_t device);
weir_instance_state state_of(const weir_instance* instance);

// A thread in one dequeue without a timeout.
typedef struct waiter {
    pthread_t thread;
    weir_instance* instance;
    weir_batch* batch;
    weir_status status;
} waiter;

// Returns once it is blocked.
void start_waiting(waiter* it, const weir_model* model, weir_instance* instance);
weir_status finish_waiting(waiter* it);

#endif
