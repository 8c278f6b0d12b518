// Tenants' shares of a model and of its queue.
#include "fixture.h"

static weir_payload of_tenant(uint64_t tenant, int data, uint64_t cost) {
    weir_payload payload = payload_of(data);
    payload.tenant = tenant;
    payload.cost = cost;
    return payload;
}

TEST(flooding_tenant_shares_batches) {
    weir_model_options options = batching(8, 0);
    options.max_queue_size = 1000;
    deployment* it = deploy(options, NULL);
    fill(it->model, 1000);
    const weir_payload more = payload_of(0), other = of_tenant(2, 0, 1);
    CHECK_STATUS(weir_model_enqueue(it->model, &more, WEIR_NO_WAIT, NULL), WEIR_FULL);
    weir_room room = WEIR_INIT(weir_room);
    CHECK(weir_model_get_room(it->model, &other, &room) == WEIR_OK && room.payloads == 500);
    for (int i = 0; i < 4; i++) {
        submit(it->model, of_tenant(2, 2000 + i, 1));
    }
    CHECK(stats_of(it->model).tenants == 2 && stats_of(it->model).displaced == 4);
    CHECK_STR_EQ(run_next(it->instance), "0 2000 1 2001 2 2002 3 2003");
    WAIT_UNTIL(logged(it) == 4);
    CHECK(it->log.data[0] == 999 && it->log.data[3] == 996 && it->log.reasons[3] == WEIR_FULL);
}

TEST(tenant_weights_share_cost) {
    deployment* it = deploy(batching(8, 0), NULL);
    CHECK_OK(weir_model_set_tenant_weight(it->model, 1, 3));
    for (int i = 0; i < 1000; i++) {
        submit(it->model, of_tenant(1, 0, 10));
        submit(it->model, of_tenant(2, 0, 100));
    }
    uint64_t served[3] = {0};
    for (int i = 0; i < 100; i++) {
        weir_batch* batch = take(it->instance);
        for (size_t index = 0; index < weir_batch_count(batch); index++) {
            weir_payload payload = WEIR_INIT(weir_payload);
            CHECK_OK(weir_batch_get_payload(batch, index, &payload, NULL));
            served[payload.tenant] += payload.cost;
        }
        weir_batch_release(batch);
    }
    CHECK(served[1] * 10 >= served[2] * 27 && served[1] * 10 <= served[2] * 33);
}

TEST(changed_limit_is_shared_in_its_own_unit) {
    deployment* it = deploy(batching(1, 0), NULL);
    for (int i = 0; i < 5; i++) {
        submit(it->model, of_tenant(1, 100 + i, 1));
    }
    submit(it->model, of_tenant(2, 200, 10));
    submit(it->model, of_tenant(2, 201, 10));
    CHECK_OK(weir_model_set_queue_limit(it->model, 0, 7, 0));
    submit(it->model, of_tenant(3, 300, 1));
    CHECK_OK(weir_model_set_queue_limit(it->model, 0, 0, 25));
    submit(it->model, of_tenant(3, 301, 1));
    WAIT_UNTIL(logged(it) == 2);
    CHECK(it->log.data[0] == 104 && it->log.data[1] == 201);
}
