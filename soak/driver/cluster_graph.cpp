// Random graphs, and what their bodies and handlers check.

#include "cluster.hpp"

namespace soak::carrying {

Bag deferred_firings;

namespace {

struct Node : Duty {
    Node(Cluster& owner, unsigned number) : Duty(Kind::context), cluster(owner), id(number) {}

    Cluster& cluster;
    const unsigned id;
    bool is_cond = false;
    /// To nodes that count their firings.
    std::vector<weir_edge> outputs;
    Gauge running;
    /// Plain, so that ThreadSanitizer sees whether one call happens before the next.
    std::uint64_t calls = 0;
};

struct Deferred : Bag::Held {
    Deferred(Node& owner, Run& current) : Held(Kind::body), node(owner), run(current) {}

    void give_back() override {
        run.finished[node.id].fetch_add(1, relaxed);
        const bool fails = node.cluster.roughly_one_in(100);
        CALL(weir_firing_finish(firing, fails ? WEIR_HOST_ERROR : WEIR_OK, nullptr));
        end();
    }

    Node& node;
    Run& run;
    weir_firing* firing = nullptr;
};

Node& enter(void* context) {
    auto& node = open_context<Node>(context);
    node.running.raise(1, 1, "a node runs one callback at a time");
    ++node.calls;
    maybe_reenter();
    return node;
}

weir_status leave(Node& node) {
    node.running.lower();
    return node.cluster.roughly_one_in(200) ? weir_fail(WEIR_HOST_ERROR, "on purpose") : WEIR_OK;
}

Body* arrived(const weir_body& body) {
    if (body.size == 0) return nullptr;
    auto& record = open_context<Body>(const_cast<void*>(body.data));
    record.has_arrived.store(true, relaxed);
    return &record;
}

void take_inputs(weir_firing* firing) {
    for (std::size_t index = 0; index < weir_firing_input_count(firing); ++index) {
        auto input = WEIR_INIT(weir_message);
        CALL(weir_firing_get_input(firing, index, &input));
        CHECK(input.micro_batch == weir_firing_micro_batch(firing), "a join matches its inputs");
        arrived(input.body);
    }
}

weir_status fire(void* context, weir_firing* firing) {
    Node& node = enter(context);
    Run& run = *node.cluster.run.load(relaxed);
    const std::uint64_t earlier = run.fired[node.id].fetch_add(1, relaxed);
    CHECK(weir_firing_micro_batch(firing) == static_cast<std::int64_t>(earlier),
          "items come in order, and none is left out");
    for (const weir_edge& edge : node.outputs) {
        CHECK(earlier < run.finished[edge.to].load(relaxed) + edge.buffer,
              "an edge's buffer is passed");
    }
    take_inputs(firing);
    if (node.id + 1 < node.cluster.node_count && one_in(2)) {
        weir_body output = (new Body(node.cluster))->as_body();
        CALL(weir_firing_set_output(firing, &output));
    }
    if (one_in(6)) {
        auto* deferred = new Deferred(node, run);
        CALL(weir_firing_defer(firing, &deferred->firing));
        deferred_firings.keep(*deferred);
    } else {
        run.finished[node.id].fetch_add(1, relaxed);
    }
    return leave(node);
}

weir_status decide(void* context, weir_firing* firing) {
    Node& node = enter(context);
    take_inputs(firing);
    if (one_in(2)) CALL(weir_firing_repeat(firing));
    return leave(node);
}

/// Passes each posted message on to other actors, for as many hops as its micro_batch says.
weir_status relay(void* state, weir_interceptor* self, weir_message* message) {
    Node& node = enter(state);
    Cluster& cluster = node.cluster;
    if (const Body* body = arrived(message->body); body != nullptr && cluster.rank_count == 1) {
        Order& order = cluster.posts[node.id];
        if (message->source == WEIR_NO_ID) {
            order.leave(body->place, order.latest_left(), "a mailbox keeps its order");
        }
    }
    for (unsigned sends = message->micro_batch > 0 ? pick(3) : 0; sends > 0; --sends) {
        auto* body = new Body(cluster);
        auto next = WEIR_INIT(weir_message);
        next.destination = pick(cluster.node_count);
        next.micro_batch = message->micro_batch - 1;
        next.body = body->as_body();
        if (CALL(weir_interceptor_send(self, &next), WEIR_FULL, WEIR_CLOSED) != WEIR_OK) {
            body->excuse();
            weir_body_release(&next.body);
        }
    }
    if (cluster.roughly_one_in(300)) CALL(weir_interceptor_stop_carrier(self, WEIR_ABORT));
    return leave(node);
}

weir_node describe(Cluster& cluster, std::int64_t id) {
    auto node = WEIR_INIT(weir_node);
    node.id = id;
    node.name = pick_name();
    node.rank = id == 0 ? cluster.source_rank : pick(cluster.rank_count);
    node.thread = cluster.has_threads[node.rank] && one_in(4);
    return node;
}

weir_edge connect(weir_graph* graph, std::int64_t from, std::int64_t to, weir_edge_role role) {
    auto edge = WEIR_INIT(weir_edge);
    edge.role = role;
    edge.from = from;
    edge.to = to;
    edge.buffer = one_of({1, 2, 3, 16});
    CALL(weir_graph_add_edge(graph, &edge));
    return edge;
}

void link(weir_graph* graph, Node& from, const Node& to) {
    const weir_edge edge = connect(graph, from.id, to.id, WEIR_EDGE_PLAIN);
    if (!to.is_cond) from.outputs.push_back(edge);
}

void declare_loop(Cluster& cluster, weir_graph* graph, unsigned cond) {
    const weir_node inner = describe(cluster, max_nodes + cond);
    CALL(weir_graph_add_node(graph, &inner));
    connect(graph, cond, inner.id, WEIR_EDGE_LOOP);
    connect(graph, inner.id, cond, WEIR_EDGE_BACK);
}

/// A chain from a source to a sink, with loops, and with edges that skip ahead.
void declare_pipeline(Cluster& cluster, weir_graph* graph) {
    std::vector<Node*> chain;
    for (unsigned id = 0; id < cluster.node_count; ++id) {
        auto& record = *new Node(cluster, id);
        const bool is_inner = id > 0 && id + 1 < cluster.node_count;
        record.is_cond = is_inner && one_in(5);
        weir_node node = describe(cluster, id);
        node.type = id == 0 ? "source" : "sink";
        if (is_inner) node.type = record.is_cond ? "cond" : one_in(4) ? "amplifier" : "compute";
        node.serves = id == 0 && cluster.shape == Cluster::Shape::serving;
        node.fire = record.is_cond ? decide : fire;
        set_context(node, record);
        CALL(weir_graph_add_node(graph, &node));
        if (record.is_cond) declare_loop(cluster, graph, id);
        if (id > 0) link(graph, *chain.back(), record);
        if (is_inner && id > 1 && !record.is_cond && one_in(2)) {
            link(graph, *chain[pick(id - 1)], record);
        }
        chain.push_back(&record);
    }
}

void declare_actors(Cluster& cluster, weir_graph* graph, weir_registry* registry) {
    auto type = WEIR_INIT(weir_interceptor_type);
    type.name = "relay";
    type.handler = relay;
    set_context(type, *new Duty(Kind::context));
    CALL(weir_registry_add(registry, &type));
    for (unsigned id = 0; id < cluster.node_count; ++id) {
        weir_node node = describe(cluster, id);
        node.type = type.name;
        node.mailbox_capacity = one_of({1, 2, 5, 0});
        set_context(node, *new Node(cluster, id));
        CALL(weir_graph_add_node(graph, &node));
    }
}

}  // namespace

weir_body Body::as_body() {
    const auto release = [](void* context) {
        auto& body = *static_cast<Body*>(context);
        CHECK(body.has_arrived.load(relaxed) || body.cluster.may_lose_work,
              "an accepted message is handled");
        body.end();
    };
    return {this, sizeof *this, release, this};
}

void declare_graph(Cluster& cluster, weir_graph* graph, weir_registry* registry) {
    cluster.shape == Cluster::Shape::actors ? declare_actors(cluster, graph, registry)
                                            : declare_pipeline(cluster, graph);
}

}  // namespace soak::carrying
