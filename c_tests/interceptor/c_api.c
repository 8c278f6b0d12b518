// The C API by itself: ownership, reading back, and every refusal.
#include <stdlib.h>
#include <string.h>

#include "harness.h"

static void count_call(void* counter) {
    ++*(int*)counter;
}

static weir_graph* new_graph(void) {
    weir_graph* graph = NULL;
    CHECK_OK(weir_graph_create(&graph));
    return graph;
}

static weir_node node_of(int64_t id, const char* type) {
    weir_node node = WEIR_INIT(weir_node);
    node.id = id;
    node.type = type;
    return node;
}

static weir_status add_node(weir_graph* graph, weir_node node) {
    return weir_graph_add_node(graph, &node);
}

static weir_status add_edge(weir_graph* graph, int64_t from, int64_t to, uint64_t buffer) {
    const weir_edge edge = {sizeof edge, WEIR_EDGE_PLAIN, from, to, buffer};
    return weir_graph_add_edge(graph, &edge);
}

/// Destroys the graph, from which no carrier can be made.
static void check_build_fails(weir_graph* graph, weir_status status, const char* message) {
    weir_carrier* carrier = NULL;
    CHECK_STATUS(weir_carrier_create(graph, NULL, &carrier), status);
    CHECK_ERROR_HAS(message);
    CHECK(carrier == NULL);
    weir_graph_destroy(graph);
}

static weir_status ignore(void* state, weir_interceptor* self, weir_message* message) {
    (void)state, (void)self, (void)message;
    return WEIR_OK;
}

static weir_interceptor_type type_of(const char* name, weir_handler_fn handle) {
    weir_interceptor_type type = WEIR_INIT(weir_interceptor_type);
    type.name = name;
    type.handler = handle;
    return type;
}

TEST(registry_refuses_a_duplicate_and_lists_what_it_knows) {
    int destroyed = 0;
    weir_registry* registry = NULL;
    CHECK_OK(weir_registry_create(&registry));
    weir_interceptor_type type = type_of("relay", ignore);
    type.context = &destroyed;
    type.destroy_context = count_call;
    CHECK_OK(weir_registry_add(registry, &type));
    CHECK_STATUS(weir_registry_add(registry, &type), WEIR_ALREADY_EXISTS);
    CHECK_ERROR_HAS("\"relay\"");
    type.name = "sink";
    CHECK_STATUS(weir_registry_add(registry, &type), WEIR_ALREADY_EXISTS);
    type.handler = NULL;
    CHECK_STATUS(weir_registry_add(registry, &type), WEIR_INVALID_ARGUMENT);
    CHECK_EQ(destroyed, 3);

    weir_graph* graph = new_graph();
    CHECK_OK(add_node(graph, node_of(4, "relai")));
    weir_carrier_options options = WEIR_INIT(weir_carrier_options);
    options.registry = registry;
    weir_carrier* carrier = NULL;
    CHECK_STATUS(weir_carrier_create(graph, &options, &carrier), WEIR_NOT_FOUND);
    CHECK_ERROR_HAS("node 4: no interceptor type is named \"relai\"");
    CHECK_ERROR_HAS("known: amplifier, compute, cond, sink, source, relay");
    weir_graph_destroy(graph);
    weir_registry_destroy(registry);
    CHECK_EQ(destroyed, 4);
}

TEST(failed_registration_at_load_is_reported_later) {
    const weir_interceptor_type type = type_of("compute", ignore);
    weir_registry_add_at_load(&type);
    check_build_fails(new_graph(), WEIR_ALREADY_EXISTS,
                      "at load: the interceptor type \"compute\"");
}

static weir_status create_two(void* context, const weir_node* node, void** state) {
    *state = context;
    return node->id < 2 ? WEIR_OK : weir_fail(WEIR_HOST_ERROR, "no third device");
}

TEST(failed_create_destroys_the_interceptors_before_it) {
    static int destroyed = 0;
    weir_interceptor_type type = type_of("scarce", ignore);
    type.create = create_two;
    type.destroy = count_call;
    type.context = &destroyed;
    CHECK_OK(weir_registry_add(NULL, &type));
    weir_graph* graph = new_graph();
    for (int id = 0; id < 4; ++id) {
        CHECK_OK(add_node(graph, node_of(id, "scarce")));
    }
    check_build_fails(graph, WEIR_HOST_ERROR, "node 2 could not be created: no third device");
    CHECK_EQ(destroyed, 2);
}

TEST(bad_nodes_and_edges_are_refused) {
    int destroyed = 0;
    weir_graph* graph = new_graph();
    weir_node node = node_of(1, "amplifier");
    node.context = &destroyed;
    node.destroy_context = count_call;
    node.run_per_steps = node.run_at_offset = 6;
    CHECK_STATUS(add_node(graph, node), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("node 1: run_at_offset 6 is past its period of 6");
    node.run_at_offset = 5;
    CHECK_OK(add_node(graph, node));
    CHECK_STATUS(add_node(graph, node), WEIR_ALREADY_EXISTS);
    node.type = NULL;
    CHECK_STATUS(add_node(graph, node), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("only an amplifier");
    CHECK_EQ(destroyed, 3);
    CHECK_STATUS(add_node(graph, node_of(-3, NULL)), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(add_node(graph, node_of(2, "cond")), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_graph_add_node(graph, NULL), WEIR_INVALID_ARGUMENT);

    CHECK_STATUS(add_edge(graph, 1, 2, 0), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("edge 1 -> 2: buffer is 0");
    CHECK_STATUS(add_edge(graph, 1, 2, (UINT64_C(1) << 32) + 1), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(add_edge(graph, 1, 1, 1), WEIR_INVALID_ARGUMENT);
    CHECK_OK(add_edge(graph, 1, 2, 1));
    CHECK_STATUS(add_edge(graph, 1, 2, 3), WEIR_ALREADY_EXISTS);
    check_build_fails(graph, WEIR_NOT_FOUND, "edge 1 -> 2: the graph has no node with id 2");
    CHECK_EQ(destroyed, 4);
}

static weir_status leave_loop(void* context, weir_firing* firing) {
    (void)context, (void)firing;
    return WEIR_OK;
}

TEST(graphs_that_cannot_run_are_refused_at_build) {
    weir_node nodes[5] = {node_of(WEIR_SOURCE_ID, NULL), node_of(WEIR_SINK_ID, NULL),
                          node_of(0, "cond"), node_of(0, NULL), node_of(0, NULL)};
    nodes[2].fire = leave_loop;
    nodes[3].rank = 1;
    nodes[4].thread = 2;
    const char* messages[5] = {"a source needs an output", "a sink needs an input",
                               "a cond needs one entry edge", "is on rank 1", "pinned to thread 2"};
    for (int i = 0; i < 5; ++i) {
        weir_graph* graph = new_graph();
        CHECK_OK(add_node(graph, nodes[i]));
        check_build_fails(graph, WEIR_INVALID_ARGUMENT, messages[i]);
    }
}

TEST(graph_is_read_back_and_written_as_dot) {
    weir_graph* graph = new_graph();
    weir_node node = node_of(7, NULL);
    node.name = "say \"hi\" &lt;\\N\n";
    node.rank = 1;
    CHECK_OK(add_node(graph, node));
    CHECK_OK(add_node(graph, node_of(WEIR_SOURCE_ID, NULL)));
    CHECK_OK(add_edge(graph, WEIR_SOURCE_ID, 7, 3));
    CHECK_OK(weir_graph_get_node(graph, 7, &node));
    CHECK(strcmp(node.type, "compute") == 0 && node.rank == 1 && node.mailbox_capacity == 1024);
    CHECK_STATUS(weir_graph_get_node(graph, 8, &node), WEIR_NOT_FOUND);

    weir_text* dot = NULL;
    CHECK_OK(weir_graph_export_dot(graph, &dot));
    CHECK_STR_EQ(weir_text_data(dot),
                 "digraph weir {\n  rankdir=LR;\n  node [shape=box];\n"
                 "  subgraph cluster_0 {\n    label=\"rank 0\";\n"
                 "    \"-1\" [label=\"-1\\nsource\"];\n  }\n"
                 "  subgraph cluster_1 {\n    label=\"rank 1\";\n"
                 "    \"7\" [label=\"7 say \\\"hi\\\" &amp;lt;\\\\N\\n\\ncompute\"];\n  }\n"
                 "  \"-1\" -> \"7\" [label=\"3\"];\n}\n");
    weir_text_destroy(dot);
    weir_graph_destroy(graph);
}

static weir_body kept;
static int root, mini_batch, micro_batches[2];

/// Sends a buffer on from 10 to 500, which keeps that of micro-batch 1.
static weir_status relay(void* state, weir_interceptor* self, weir_message* message) {
    weir_node node = WEIR_INIT(weir_node);
    weir_scopes scopes = WEIR_INIT(weir_scopes);
    weir_edge edge = WEIR_INIT(weir_edge);
    CHECK_OK(weir_interceptor_get_node(self, &node));
    CHECK(node.id == weir_interceptor_id(self) && node.id == message->destination && !state);
    CHECK_STR_EQ(node.type, "relay");
    CHECK_OK(weir_interceptor_get_scopes(self, 3, &scopes));
    CHECK(scopes.root == &root && scopes.mini_batch == &mini_batch);
    CHECK(scopes.micro_batch == &micro_batches[1]);
    CHECK_STATUS(weir_interceptor_get_edge(self, 0, &edge), WEIR_INVALID_ARGUMENT);
    if (message->type == WEIR_MESSAGE_START) return WEIR_OK;
    if (node.id == 500) {
        CHECK_EQ(message->source, 10);
        if (message->micro_batch == 1) {
            kept = message->body;
            message->body.release = NULL;
        }
        return WEIR_OK;
    }
    message->destination = 11;
    CHECK_STATUS(weir_interceptor_send(self, message), WEIR_NOT_FOUND);
    CHECK_ERROR_HAS("no interceptor has id 11");
    message->destination = 500;
    return weir_interceptor_send(self, message);
}

TEST(buffer_has_one_owner_at_a_time) {
    const weir_interceptor_type type = type_of("relay", relay);
    CHECK_OK(weir_registry_add(NULL, &type));
    weir_graph* graph = new_graph();
    CHECK_OK(add_node(graph, node_of(10, "relay")));
    CHECK_OK(add_node(graph, node_of(500, "relay")));
    weir_carrier_options options = WEIR_INIT(weir_carrier_options);
    options.root_scope = &root;
    weir_carrier* carrier = NULL;
    CHECK_OK(weir_carrier_create(graph, &options, &carrier));
    weir_graph_destroy(graph);

    int released = 0;
    const char bytes[100] = "";
    weir_message message = WEIR_INIT(weir_message);
    message.destination = 10;
    message.body = (weir_body){bytes, sizeof bytes, count_call, &released};
    CHECK_STATUS(weir_carrier_post(carrier, &message, WEIR_FOREVER), WEIR_CLOSED);
    CHECK(message.body.release == count_call);

    void* const scopes[] = {&micro_batches[0], &micro_batches[1]};
    weir_run_options run = WEIR_INIT(weir_run_options);
    run.mini_batch_scope = &mini_batch;
    run.micro_batch_scopes = scopes;
    run.micro_batch_scope_count = 2;
    CHECK_OK(weir_carrier_start(carrier, &run));
    for (message.micro_batch = 0; message.micro_batch < 3; ++message.micro_batch) {
        message.body.release = count_call;
        CHECK_OK(weir_carrier_post(carrier, &message, WEIR_NO_WAIT));
        CHECK(message.body.release == NULL);
    }
    CHECK_STATUS(weir_carrier_post(carrier, &message, WEIR_NO_WAIT), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("body.size is 100");
    CHECK_OK(weir_carrier_stop(carrier, WEIR_DRAIN));
    CHECK_OK(weir_carrier_wait(carrier, WEIR_FOREVER, NULL));
    weir_carrier_destroy(carrier);
    CHECK(released == 2 && kept.data == bytes);
    weir_body_release(&kept);
    weir_body_release(&kept);
    CHECK_EQ(released, 3);
}

static weir_status misuse_firing(void* context, weir_firing* firing) {
    weir_message input = WEIR_INIT(weir_message);
    CHECK_STATUS(weir_firing_get_input(firing, 0, &input), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_firing_pass_on(firing, 0), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_firing_repeat(firing), WEIR_INVALID_STATE);
    CHECK_STATUS(weir_firing_defer(firing, NULL), WEIR_INVALID_ARGUMENT);
    CHECK_OK(weir_firing_set_output(firing, NULL));
    (void)context;
    return 1234;
}

TEST(misuse_of_a_carrier_is_refused) {
    weir_graph* graph = new_graph();
    weir_node node = node_of(0, NULL);
    node.fire = misuse_firing;
    CHECK_OK(add_node(graph, node));
    weir_carrier* carrier = NULL;
    CHECK_OK(weir_carrier_create(graph, NULL, &carrier));
    CHECK_STATUS(weir_carrier_wait(carrier, WEIR_FOREVER, NULL), WEIR_INVALID_STATE);
    weir_run_options run = WEIR_INIT(weir_run_options);
    run.micro_batches = 1;
    CHECK_OK(weir_carrier_start(carrier, &run));
    CHECK_STATUS(weir_carrier_start(carrier, &run), WEIR_INVALID_STATE);

    weir_message message = WEIR_INIT(weir_message);
    CHECK_STATUS(weir_carrier_post(carrier, &message, 0), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("node 0 is built in");
    message.type = 15;
    CHECK_STATUS(weir_carrier_post(carrier, &message, 0), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("reserved");
    CHECK_STATUS(weir_carrier_post(carrier, NULL, 0), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_carrier_submit(carrier, 0, NULL, 0, NULL), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_carrier_stop(carrier, 2), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_interceptor_send(NULL, &message), WEIR_INVALID_ARGUMENT);

    weir_run_result result = WEIR_INIT(weir_run_result);
    CHECK_STATUS(weir_carrier_wait(carrier, WEIR_FOREVER, &result), WEIR_HOST_ERROR);
    CHECK_ERROR_HAS("node 0 failed at micro-batch 0: it returned 1234");
    CHECK(result.status == WEIR_HOST_ERROR && result.id == 0 && result.micro_batch == 0);
    weir_carrier_destroy(carrier);
    weir_carrier_destroy(NULL);
    weir_graph_destroy(graph);
}

static weir_status refuse_packet(void* context, uint32_t rank, weir_packet* packet) {
    (void)context, (void)rank, (void)packet;
    return WEIR_SYSTEM_ERROR;
}

TEST(transport_refuses_misuse_and_leaves_a_refused_body) {
    int destroyed = 0, released = 0;
    weir_transport_options options = {sizeof options, 2,          2,   refuse_packet,
                                      &destroyed,     count_call, NULL};
    weir_transport* transport = NULL;
    CHECK_STATUS(weir_transport_create(&options, &transport), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("rank is 2, but rank_count is 2");
    options.rank = 1;
    CHECK_OK(weir_transport_create(&options, &transport));
    weir_packet packet = {"not a header", {"x", 1, count_call, &released}};
    CHECK_STATUS(weir_transport_deliver(transport, &packet), WEIR_INVALID_ARGUMENT);

    weir_graph* graph = new_graph();
    CHECK_OK(add_node(graph, node_of(0, "lives on rank 0")));
    weir_carrier_options with = WEIR_INIT(weir_carrier_options);
    with.transport = transport;
    weir_carrier *carrier = NULL, *second = NULL;
    CHECK_OK(weir_carrier_create(graph, &with, &carrier));
    CHECK_STATUS(weir_carrier_create(graph, &with, &second), WEIR_INVALID_STATE);
    CHECK_OK(weir_carrier_start(carrier, NULL));
    weir_message message = WEIR_INIT(weir_message);
    message.body = packet.body;
    CHECK_STATUS(weir_carrier_post(carrier, &message, WEIR_FOREVER), WEIR_HOST_ERROR);
    CHECK(message.body.release == count_call && released == 0);
    weir_run_result result = WEIR_INIT(weir_run_result);
    CHECK_STATUS(weir_carrier_wait(carrier, WEIR_FOREVER, &result), WEIR_HOST_ERROR);
    CHECK(result.cause == WEIR_SYSTEM_ERROR && result.rank == 1 && result.id == WEIR_NO_ID);

    weir_transport_destroy(transport);
    CHECK_STATUS(weir_carrier_start(carrier, NULL), WEIR_HOST_ERROR);
    CHECK_ERROR_HAS("it was destroyed");
    CHECK_EQ(destroyed, 1);
    weir_carrier_destroy(carrier);
    CHECK_EQ(destroyed, 2);
    weir_graph_destroy(graph);
}
