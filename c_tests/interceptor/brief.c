// The rules again, for handlers so brief that a thread runs their receivers next itself. They are
// in C, since unoptimised C++ would not be brief.
#include <semaphore.h>
#include <string.h>

#include "harness.h"

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_SEQ_CST)
#define ADD(place, amount) __atomic_add_fetch(&(place), amount, __ATOMIC_SEQ_CST)

// Far more calls than an interceptor needs to count as brief.
enum { WARM_UP = 5000 };

static weir_carrier* start(weir_handler_fn handler, int64_t nodes, uint32_t capacity,
                           uint32_t threads) {
    weir_registry* registry = NULL;
    weir_interceptor_type type = WEIR_INIT(weir_interceptor_type);
    type.name = "brief";
    type.handler = handler;
    CHECK_OK(weir_registry_create(&registry));
    CHECK_OK(weir_registry_add(registry, &type));

    weir_graph* graph = NULL;
    weir_node node = WEIR_INIT(weir_node);
    node.type = "brief";
    node.mailbox_capacity = capacity;
    CHECK_OK(weir_graph_create(&graph));
    for (node.id = 0; node.id < nodes; ++node.id) {
        CHECK_OK(weir_graph_add_node(graph, &node));
    }

    weir_carrier* carrier = NULL;
    weir_carrier_options options = WEIR_INIT(weir_carrier_options);
    options.thread_count = threads;
    options.registry = registry;
    CHECK_OK(weir_carrier_create(graph, &options, &carrier));
    weir_graph_destroy(graph);
    weir_registry_destroy(registry);
    CHECK_OK(weir_carrier_start(carrier, NULL));
    return carrier;
}

static weir_message message_to(int64_t destination, int64_t number) {
    weir_message message = WEIR_INIT(weir_message);
    message.source = WEIR_NO_ID;
    message.destination = destination;
    message.micro_batch = number;
    return message;
}

static weir_status send_to(weir_interceptor* self, int64_t destination, int64_t number) {
    weir_message message = message_to(destination, number);
    return weir_interceptor_send(self, &message);
}

static void post_to(weir_carrier* carrier, int64_t destination, int64_t number) {
    weir_message message = message_to(destination, number);
    CHECK_OK(weir_carrier_post(carrier, &message, WEIR_FOREVER));
}

static void finish(weir_carrier* carrier) {
    CHECK_OK(weir_carrier_wait(carrier, WEIR_FOREVER, NULL));
    weir_carrier_destroy(carrier);
}

// Tokens wander among the nodes. A message's number is its token's hops to come, and its body
// counts the messages from its source to its destination.
enum { MOST_NODES = 12 };
static int64_t mesh_nodes;
static struct {
    int running;
    uint64_t random, handled, sent[MOST_NODES], received[MOST_NODES];
} mesh[MOST_NODES];

static weir_status wander(void* state, weir_interceptor* self, weir_message* message) {
    (void)state;
    if (message->type != WEIR_MESSAGE_DATA) return WEIR_OK;
    const int64_t id = message->destination;
    CHECK(ADD(mesh[id].running, 1) == 1);
    ++mesh[id].handled;
    if (message->source != WEIR_NO_ID) {
        CHECK(*(const uint64_t*)message->body.data == mesh[id].received[message->source]++);
    }
    mesh[id].random = mesh[id].random * 6364136223846793005U + 2 * (uint64_t)id + 1;
    const uint64_t dice = mesh[id].random >> 33;
    if (message->micro_batch > 0) {
        const int64_t to = (id + (dice % 4 > 0 ? 1 : (int64_t)(dice / 4))) % mesh_nodes;
        const uint64_t count = mesh[id].sent[to]++;
        weir_message next = message_to(to, message->micro_batch - 1);
        next.body.data = &count;
        next.body.size = sizeof count;
        CHECK(weir_interceptor_send(self, &next) == WEIR_OK);
    }
    // Long enough for another thread to take over the receiver that this one has kept.
    if (dice % 9973 == 0) test_sleep_ms(1);
    ADD(mesh[id].running, -1);
    return WEIR_OK;
}

TEST(brief_senders_keep_their_order_as_they_change_threads) {
    const int64_t node_counts[] = {3, 5, MOST_NODES}, token_counts[] = {2, 6, 40, 1500};
    for (int shape = 0; shape < 12; ++shape) {
        const int64_t tokens = token_counts[shape % 4], hops = 60000 / tokens;
        mesh_nodes = node_counts[shape / 4];
        memset(mesh, 0, sizeof mesh);
        weir_carrier* carrier = start(wander, mesh_nodes, (uint32_t)tokens, 3);
        for (int64_t token = 0; token < tokens; ++token) {
            post_to(carrier, token % mesh_nodes, hops - 1);
        }
        CHECK_OK(weir_carrier_stop(carrier, WEIR_DRAIN));
        finish(carrier);
        uint64_t handled = 0;
        for (int id = 0; id < mesh_nodes; ++id) {
            handled += mesh[id].handled;
        }
        CHECK_EQ(handled, tokens * hops);
    }
}

// 0 and 1 answer each other, until 0 sends and then blocks until 1 has that message. Meanwhile 2
// may keep the other thread busy.
static int has_arrived;

static weir_status send_and_block(void* state, weir_interceptor* self, weir_message* message) {
    (void)state;
    const int64_t id = message->destination, left = message->micro_batch;
    if (message->type != WEIR_MESSAGE_DATA) return WEIR_OK;
    if (id == 2) return weir_interceptor_is_stopping(self) ? WEIR_OK : send_to(self, 2, 0);
    if (left < 0) {
        ADD(has_arrived, 1);
        return WEIR_OK;
    }
    CHECK(send_to(self, 1 - id, left - 1) == WEIR_OK);
    if (left > 0) return WEIR_OK;
    WAIT_UNTIL(LOAD(has_arrived));
    return weir_interceptor_stop_carrier(self, WEIR_DRAIN);
}

TEST(brief_handler_that_blocks_strands_nothing) {
    for (int round = 0; round < 20; ++round) {
        has_arrived = 0;
        weir_carrier* carrier = start(send_and_block, 3, 0, 2);
        if (round % 2 == 1) post_to(carrier, 2, 0);
        post_to(carrier, 0, WARM_UP + 2 * round);
        finish(carrier);
    }
}

static sem_t unblocked;

static weir_status block_at_last(void* state, weir_interceptor* self, weir_message* message) {
    (void)state;
    const int64_t id = message->destination, left = message->micro_batch;
    if (message->type != WEIR_MESSAGE_DATA) return WEIR_OK;
    if (left > 0) return send_to(self, 1 - id, left - 1);
    CHECK(sem_wait(&unblocked) == 0);
    return weir_interceptor_stop_carrier(self, WEIR_DRAIN);
}

static int64_t wake_ups_in_half_a_second(void) {
    const int64_t before = test_wake_ups_of_other_threads();
    test_sleep_ms(500);
    return test_wake_ups_of_other_threads() - before;
}

TEST(brief_handler_that_stays_blocked_keeps_no_thread_awake) {
    CHECK_EQ(sem_init(&unblocked, 0, 0), 0);
    weir_carrier* carrier = start(block_at_last, 2, 0, 2);
    post_to(carrier, 0, WARM_UP);
    // A monitor that came in every time slice would wake at least 500 times.
    WAIT_UNTIL(wake_ups_in_half_a_second() < 100);
    CHECK_EQ(sem_post(&unblocked), 0);
    finish(carrier);
}

static uint32_t flooded;

static weir_status flood(void* state, weir_interceptor* self, weir_message* message) {
    (void)state;
    const int64_t id = message->destination, left = message->micro_batch;
    if (message->type != WEIR_MESSAGE_DATA || left < 0) return WEIR_OK;
    if (left > 0) return send_to(self, 1 - id, left - 1);
    while (send_to(self, 1 - id, -1) == WEIR_OK) {
        ++flooded;
    }
    CHECK_ERROR_HAS("no room");
    weir_message control = message_to(1 - id, 0);
    control.type = WEIR_MESSAGE_STOP;
    CHECK_OK(weir_interceptor_send(self, &control));
    return weir_interceptor_stop_carrier(self, WEIR_DRAIN);
}

TEST(brief_sender_gets_exactly_the_capacity) {
    const uint32_t capacities[] = {1, 8, 255, 256, 257, 1000};
    for (size_t i = 0; i < sizeof capacities / sizeof *capacities; ++i) {
        flooded = 0;
        weir_carrier* carrier = start(flood, 2, capacities[i], 0);
        post_to(carrier, 0, WARM_UP);
        finish(carrier);
        CHECK_EQ(flooded, capacities[i]);
    }
}

static int live_buffers;

static void release_buffer(void* context) {
    (void)context;
    CHECK(ADD(live_buffers, -1) >= 0);
}

static weir_status pass_on(void* state, weir_interceptor* self, weir_message* message) {
    (void)state;
    if (message->type != WEIR_MESSAGE_DATA) return WEIR_OK;
    if (++message->destination < 4) return weir_interceptor_send(self, message);
    return message->micro_batch < WARM_UP ? WEIR_OK : weir_fail(WEIR_HOST_ERROR, "enough");
}

TEST(failure_releases_each_buffer_of_a_batch_once) {
    for (uint32_t threads = 0; threads < 3; ++threads) {
        weir_carrier* carrier = start(pass_on, 4, 2 * WARM_UP, threads);
        for (int64_t number = 0; number < 2 * WARM_UP; ++number) {
            weir_message message = message_to(0, number);
            message.body.release = release_buffer;
            ADD(live_buffers, 1);
            if (weir_carrier_post(carrier, &message, WEIR_NO_WAIT) != WEIR_OK) {
                weir_body_release(&message.body);
            }
        }
        CHECK_STATUS(weir_carrier_wait(carrier, WEIR_FOREVER, NULL), WEIR_HOST_ERROR);
        CHECK_ERROR_HAS("node 3 failed at micro-batch 5000: enough");
        CHECK_EQ(LOAD(live_buffers), 0);
        weir_carrier_destroy(carrier);
    }
}
