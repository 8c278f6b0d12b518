// Each refusal names its cause, and changes nothing.
#include "fixture.h"

#define CHECK_INVALID(call, text)                  \
    do {                                           \
        CHECK_STATUS(call, WEIR_INVALID_ARGUMENT); \
        CHECK_ERROR_HAS(text);                     \
    } while (0)

static void count_destruction(void* count) {
    ++*(int*)count;
}

static void refuse_model(weir_model_options options, const char* text) {
    int destroyed = 0;
    options.context = &destroyed;
    options.destroy_context = count_destruction;
    weir_model* model = (weir_model*)&options;
    CHECK_INVALID(weir_model_create(shared_scheduler(), &options, &model), text);
    CHECK(model == NULL && destroyed == 1);
}

#define MODEL(...) ((weir_model_options){.struct_size = sizeof(weir_model_options), __VA_ARGS__})
#define PAYLOAD(...) (&(weir_payload){.struct_size = sizeof(weir_payload), __VA_ARGS__})

TEST(bad_model_options_are_refused) {
    const uint32_t nine = 9;
    refuse_model(MODEL(.max_batch_size = 8, .preferred_sizes = &nine, .preferred_size_count = 1),
                 "preferred size 9 is not within 1 to max_batch_size 8");
    refuse_model(MODEL(.preferred_size_count = 2), "preferred_sizes is NULL");
    refuse_model(MODEL(.max_delay_ns = 5), "does not batch");
    refuse_model(MODEL(.level_count = UINT32_MAX), "above the limit of 4096");
    refuse_model(MODEL(.level_count = 2, .default_level = 3), "default_level is 3");
    refuse_model(MODEL(.on_expiry = 3), "on_expiry is 3");
    refuse_model(MODEL(.padded_cost = 2), "padded_cost is 2");
    refuse_model(MODEL(.max_stream_backlog = SIZE_MAX), "above the limit of 1048576");
    refuse_model(MODEL(.name = "caf\xe9"), "name is not UTF-8 at byte 3");
}

TEST(bad_payloads_stay_the_callers) {
    deployment* it =
        deploy(MODEL(.max_batch_size = 8, .max_batch_cost = 50, .max_queue_cost = 40), NULL);
    deployment* other = deploy(batching(0, 0), NULL);
    CHECK_INVALID(weir_model_enqueue(it->model, NULL, 0, NULL), "payload is NULL");
    CHECK_INVALID(weir_model_enqueue(it->model, PAYLOAD(.level = 2), 0, NULL), "level is 2");
    CHECK_INVALID(weir_model_enqueue(it->model, PAYLOAD(.operation = 4), 0, NULL),
                  "operation is 4");
    CHECK_INVALID(weir_model_enqueue(it->model, PAYLOAD(.operation = WEIR_OPERATION_EXIT), 0, NULL),
                  "pinned");
    CHECK_INVALID(weir_model_enqueue(it->model, PAYLOAD(.instance = other->instance), 0, NULL),
                  "another model");
    CHECK_STATUS(weir_model_enqueue(it->model, PAYLOAD(.rows = 9), WEIR_FOREVER, NULL),
                 WEIR_TOO_LARGE);
    CHECK_ERROR_HAS("9 rows, above the max_batch_size of 8");
    CHECK_STATUS(weir_model_enqueue(it->model, PAYLOAD(.cost = 51), WEIR_FOREVER, NULL),
                 WEIR_TOO_LARGE);
    CHECK_ERROR_HAS("max_batch_cost, which is 50");
    CHECK_STATUS(weir_model_enqueue(it->model, PAYLOAD(.cost = 41), WEIR_FOREVER, NULL),
                 WEIR_TOO_LARGE);
    CHECK_ERROR_HAS("max_queue_cost of 40");
    CHECK_STATUS(weir_model_enqueue(other->model, PAYLOAD(.cost = UINT64_MAX), 0, NULL),
                 WEIR_TOO_LARGE);
    CHECK(stats_of(it->model).accepted == 0 && logged(it) == 0);
}

TEST(bad_streams_and_weights_are_refused) {
    deployment* it = deploy(batching(0, 0), NULL);
    CHECK_INVALID(weir_model_enqueue(it->model, PAYLOAD(.stream_first = 1), 0, NULL),
                  "stream_first is set, but payload.stream is 0");
    CHECK_INVALID(weir_model_enqueue(it->model, PAYLOAD(.stream = 1, .stream_last = 2), 0, NULL),
                  "stream_last is 2");
    CHECK_INVALID(
        weir_model_enqueue(
            it->model, PAYLOAD(.stream = 1, .stream_first = 1, .instance = it->instance), 0, NULL),
        "Weir's to choose");
    CHECK_INVALID(weir_model_set_tenant_weight(it->model, 1, 1000001), "limit of 1000000");
    weir_instance_options options = WEIR_INIT(weir_instance_options);
    options.stream_slots = 65537;
    weir_instance* instance = NULL;
    CHECK_INVALID(weir_instance_create(it->model, &options, &instance), "limit of 65536");
    CHECK(stats_of(it->model).accepted == 0 && stats_of(it->model).streams_in_backlog == 0);
}

TEST(bad_needs_are_refused) {
    weir_model* model = deploy_model(batching(0, 0))->model;
    weir_instance* instance = NULL;
    const weir_need needs[] = {need("a", 1), need("a", 1), need("b", 0), need(NULL, 1)};
    weir_instance_options options = needing(needs, 2);
    CHECK_INVALID(weir_instance_create(model, &options, &instance), "twice");
    options = needing(&needs[2], 1);
    CHECK_INVALID(weir_instance_create(model, &options, &instance), "neither count");
    options = needing(&needs[3], 1);
    CHECK_INVALID(weir_instance_create(model, &options, &instance), "pool is NULL");
    options = needing(needs, SIZE_MAX);
    CHECK_INVALID(weir_instance_create(model, &options, &instance), "limit of 64");
    options = needing(needs, 1);
    options.device = -1;
    CHECK_INVALID(weir_instance_create(model, &options, &instance), "device is -1");
    options.device = 0;
    CHECK_INVALID(weir_instance_create(model, &options, NULL), "instance is NULL");
    weir_pool_stats stats = WEIR_INIT(weir_pool_stats);
    CHECK_STATUS(weir_scheduler_get_pool_stats(shared_scheduler(), "a", 0, &stats), WEIR_NOT_FOUND);
}

TEST(bad_calls_on_a_batch_leave_it_whole) {
    deployment* it = deploy(MODEL(.max_batch_size = 8, .max_batch_cost = 50), NULL);
    fill(it->model, 3);
    CHECK_INVALID(weir_instance_dequeue(it->instance, 0, NULL), "batch is NULL");
    weir_batch* batch = take(it->instance);
    const size_t indices[] = {1, 1, 3};
    const uint64_t too_much = 51;
    CHECK_INVALID(weir_batch_hand_back(batch, indices, NULL, 2), "must rise");
    CHECK_INVALID(weir_batch_hand_back(batch, indices + 1, NULL, 2), "index is 3");
    CHECK_STATUS(weir_batch_hand_back(batch, indices, &too_much, 1), WEIR_TOO_LARGE);
    CHECK_INVALID(weir_batch_release_and_dequeue(batch, 0, NULL), "next is NULL");
    CHECK_INVALID(weir_model_close(it->model, 2, 0), "mode is 2");
    weir_stream_end end = WEIR_INIT(weir_stream_end);
    CHECK_STATUS(weir_batch_get_stream_end(batch, &end), WEIR_INVALID_STATE);
    CHECK_STR_EQ(contents(batch), "0 1 2");
    weir_batch_release(batch);
    CHECK(weir_batch_count(NULL) == 0 && weir_batch_data(NULL) == NULL);
}
