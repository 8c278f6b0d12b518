// Crosses the boundary once in each way: structs in and out, statuses and their messages, text that
// the library owns, and callbacks from the library's own thread. boundary.rs builds and runs it.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <weir.h>

#define CHECK(condition) ((condition) ? (void)0 : fail(__LINE__, #condition))
#define CHECK_OK(call) CHECK((call) == WEIR_OK)
#define PATIENCE WEIR_MS(60000)

static void fail(int line, const char* condition) {
    (void)fprintf(stderr, "boundary.c:%d: %s is false. %s\n", line, condition, weir_last_error());
    exit(1);
}

static void misuse_is_explained(void) {
    weir_queue* queue = NULL;
    weir_queue_options options = WEIR_INIT(weir_queue_options);
    options.struct_size = 0;
    CHECK(weir_queue_create(&options, &queue) == WEIR_INVALID_ARGUMENT);
    CHECK(strstr(weir_last_error(), "struct_size") != NULL);
}

static void statistics_come_back(void) {
    weir_allocator* allocator = NULL;
    weir_allocator_options options = WEIR_INIT(weir_allocator_options);
    options.name = "from C";
    options.limit = 1000;
    CHECK_OK(weir_allocator_create(&options, &allocator));
    CHECK_OK(weir_allocator_reserve(allocator, 600, WEIR_NO_WAIT));
    CHECK(weir_allocator_reserve(allocator, 600, WEIR_NO_WAIT) == WEIR_OUT_OF_MEMORY);

    weir_allocator_stats stats = WEIR_INIT(weir_allocator_stats);
    CHECK_OK(weir_allocator_get_stats(allocator, &stats));
    CHECK(stats.reserved_bytes == 600 && stats.limit == 1000 && stats.out_of_memory == 1);

    weir_text* metrics = NULL;
    CHECK_OK(weir_metrics_export(&metrics));
    CHECK(strstr(weir_text_data(metrics), "_limit_bytes{allocator=\"from C\"} 1000\n") != NULL);
    weir_text_destroy(metrics);

    CHECK_OK(weir_allocator_release(allocator, 600));
    weir_allocator_destroy(allocator);
}

static void keep_expired(void* expired, void* data, weir_status reason) {
    CHECK(reason == WEIR_EXPIRED);
    CHECK_OK(weir_queue_push(expired, data, WEIR_NO_WAIT));
}

static void one_payload_expires_and_one_runs(void) {
    weir_queue* expired = NULL;
    weir_queue_options one_item = WEIR_INIT(weir_queue_options);
    one_item.capacity = 1;
    CHECK_OK(weir_queue_create(&one_item, &expired));

    weir_scheduler* scheduler = NULL;
    weir_model* model = NULL;
    weir_instance* instance = NULL;
    weir_model_options options = WEIR_INIT(weir_model_options);
    options.on_drop = keep_expired;
    options.context = expired;
    CHECK_OK(weir_scheduler_create(NULL, &scheduler));
    CHECK_OK(weir_model_create(scheduler, &options, &model));
    CHECK_OK(weir_instance_create(model, NULL, &instance));

    int requests[2] = {0};
    void* dropped = NULL;
    weir_payload payload = WEIR_INIT(weir_payload);
    payload.data = &requests[0];
    payload.timeout_ns = WEIR_MS(1);
    CHECK_OK(weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL));
    CHECK_OK(weir_queue_pop(expired, PATIENCE, &dropped));
    CHECK(dropped == &requests[0]);

    weir_batch* batch = NULL;
    payload.data = &requests[1];
    payload.timeout_ns = PATIENCE;
    CHECK_OK(weir_model_enqueue(model, &payload, WEIR_NO_WAIT, NULL));
    CHECK_OK(weir_instance_dequeue(instance, PATIENCE, &batch));
    CHECK(weir_batch_count(batch) == 1 && weir_batch_data(batch)[0] == &requests[1]);
    weir_batch_release(batch);

    weir_instance_destroy(instance);
    weir_model_destroy(model);
    weir_scheduler_destroy(scheduler);
    weir_queue_destroy(expired);
}

int main(void) {
    misuse_is_explained();
    statistics_come_back();
    one_payload_expires_and_one_runs();
    printf("weir %s\n", weir_version());
    return 0;
}
