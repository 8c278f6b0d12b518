// Random calls on carriers.

#include "cluster.hpp"

namespace soak::carrying {
namespace {

Slots<Cluster, 2> clusters;

/// One rank's share of a run.
struct RankRun : Duty {
    RankRun(Cluster& owner, Run& whole, unsigned number)
        : Duty(Kind::run), cluster(owner), run(whole), rank(number) {}

    void leave() {
        --cluster.running_ranks;
        end();
    }

    Cluster& cluster;
    Run& run;
    const unsigned rank;
    std::atomic<weir_status> failure{WEIR_OK};
};

/// A wait in its callback form.
struct Wait : Duty {
    Wait() : Duty(Kind::wait) {}

    /// These two are for a post.
    Body* body = nullptr;
    Order* order = nullptr;
};

void release_scope(void* context, std::int64_t micro_batch, void* /*scope*/) {
    auto& part = open_context<RankRun>(context);
    if (micro_batch >= max_micro_batches) return;
    const std::uint32_t bit = 1U << micro_batch;
    CHECK((part.run.released_scopes[part.rank].fetch_or(bit, relaxed) & bit) == 0,
          "a scope is released once");
}

void on_failure(void* context, const weir_run_result* result) {
    auto& part = open_context<RankRun>(context);
    CHECK(result->status != WEIR_OK && part.failure.exchange(result->status, relaxed) == WEIR_OK,
          "a failure is told once");
    maybe_reenter();
}

void on_end(void* context, const weir_run_result* result) {
    auto& part = open_context<RankRun>(context);
    const Cluster& cluster = part.cluster;
    CHECK(part.failure.load(relaxed) == result->status, "a failure is told before the end");
    if (result->status != WEIR_OK && !cluster.may_lose_work) {
        fail("an undisturbed run ended with %s: %s", weir_status_name(result->status),
             weir_last_error());
    }
    if (result->status == WEIR_OK) {
        const std::uint64_t emitted = part.run.fired[0];
        CHECK(part.run.finished[cluster.node_count - 1] == emitted, "the sink gets every item");
        if (cluster.shape == Cluster::Shape::counted && !cluster.was_drained) {
            CHECK(emitted == part.run.micro_batches, "the source emits every micro-batch");
        }
    }
    maybe_reenter();
    part.leave();
}

void poll_until_closed(Cluster& cluster, unsigned rank, Doorbell* doorbell) {
    const std::int64_t timeout = doorbell != nullptr ? WEIR_NO_WAIT : WEIR_FOREVER;
    const bool reads_link = cluster.reads_own_link[rank];
    if (reads_link) cluster.wire.begin_reading(rank);
    for (weir_status status = WEIR_TIMEOUT; status != WEIR_CLOSED;) {
        if (status == WEIR_TIMEOUT && doorbell != nullptr) doorbell->wait();
        if (reads_link) cluster.wire.deliver_waiting(rank);
        status =
            CALL(weir_carrier_poll(cluster.carriers[rank], timeout), WEIR_TIMEOUT, WEIR_CLOSED);
    }
    if (reads_link) cluster.wire.end_reading(rank);
}

void make_carrier(Cluster& cluster, unsigned rank, weir_graph* graph, weir_registry* registry) {
    auto options = WEIR_INIT(weir_carrier_options);
    options.name = pick_name();
    options.thread_count = cluster.has_threads[rank] ? between(1, 3) : 0;
    options.registry = registry;
    options.transport = cluster.wire.transports[rank];
    Doorbell* doorbell = cluster.reads_own_link[rank] || (options.thread_count == 0 && one_in(2))
                             ? &cluster.doorbells[rank]
                             : nullptr;
    if (doorbell != nullptr) {
        options.on_ready = [](void* context) { static_cast<Doorbell*>(context)->ring(); };
        options.context = doorbell;
    }
    CALL(weir_carrier_create(graph, &options, &cluster.carriers[rank]));
    if (options.thread_count > 0) return;
    cluster.pollers.emplace_back([&cluster, rank, doorbell, seed = pick_seed()] {
        choose_from(seed);
        poll_until_closed(cluster, rank, doorbell);
    });
}

Cluster* make_cluster() {
    auto* cluster = new Cluster;
    cluster->shape = static_cast<Cluster::Shape>(pick(3));
    cluster->is_rough = one_in(2);
    cluster->rank_count = one_of({1, 1, 2, max_ranks});
    cluster->node_count = between(2, max_nodes);
    cluster->source_rank = pick(cluster->rank_count);
    for (unsigned rank = 0; rank < cluster->rank_count; ++rank) {
        cluster->has_threads[rank] = !one_in(3);
        cluster->reads_own_link[rank] =
            cluster->rank_count > 1 && !cluster->has_threads[rank] && one_in(2);
    }
    weir_graph* graph = nullptr;
    weir_registry* registry = nullptr;
    CALL(weir_graph_create(&graph));
    CALL(weir_registry_create(&registry));
    declare_graph(*cluster, graph, registry);
    if (cluster->rank_count > 1) cluster->wire.connect(*cluster);

    for (unsigned rank = 0; rank < cluster->rank_count; ++rank) {
        make_carrier(*cluster, rank, graph, registry);
    }
    weir_graph_destroy(graph);
    weir_registry_destroy(registry);
    return cluster;
}

weir_carrier* pick_carrier(Cluster& cluster) {
    return cluster.carriers[pick(cluster.rank_count)];
}

void start(Cluster& cluster) {
    unsigned none = 0;
    if (!cluster.running_ranks.compare_exchange_strong(none, cluster.rank_count)) return;
    auto* run = new Run;
    const bool is_counted = cluster.shape == Cluster::Shape::counted;
    run->micro_batches = is_counted ? between(1, max_micro_batches) : 0;
    cluster.run = run;
    auto options = WEIR_INIT(weir_run_options);
    options.micro_batches = run->micro_batches;
    options.on_end = on_end;
    options.on_failure = on_failure;
    if (cluster.shape != Cluster::Shape::actors && one_in(2)) options.release_scope = release_scope;

    const unsigned first = pick(cluster.rank_count);
    for (unsigned count = 0; count < cluster.rank_count; ++count) {
        auto* part = new RankRun(cluster, *run, (first + count) % cluster.rank_count);
        options.context = part;
        if (CALL(weir_carrier_start(cluster.carriers[part->rank], &options), WEIR_CLOSED,
                 WEIR_HOST_ERROR) != WEIR_OK) {
            CHECK(cluster.may_lose_work, "a sound carrier starts");
            cluster.is_closed = true;
            part->leave();
        }
    }
}

weir_message make_message(const Cluster& cluster, Body& body) {
    auto message = WEIR_INIT(weir_message);
    message.source = WEIR_NO_ID;
    message.destination = pick(cluster.node_count);
    message.micro_batch = pick(4);
    message.body = body.as_body();
    return message;
}

void send(Cluster& cluster, std::int64_t timeout) {
    if (cluster.shape == Cluster::Shape::counted) return;
    auto* body = new Body(cluster);
    weir_message message = make_message(cluster, *body);
    Order& order = cluster.posts[message.destination];
    order.offer(body->place);
    const weir_status status =
        CALL(cluster.shape == Cluster::Shape::actors
                 ? weir_carrier_post(pick_carrier(cluster), &message, timeout)
                 : weir_carrier_submit(cluster.carriers[cluster.source_rank], 0, &message.body,
                                       timeout, nullptr),
             WEIR_FULL, WEIR_CLOSED);
    CHECK((message.body.release == nullptr) == (status == WEIR_OK), "a refused body stays");
    if (status == WEIR_OK) return order.accept(body->place);
    body->excuse();
    weir_body_release(&message.body);
}

void posted(void* context, weir_status status, std::int64_t /*micro_batch*/, weir_body* body) {
    auto& wait = open_context<Wait>(context);
    CALL(status, WEIR_FULL, WEIR_CLOSED, WEIR_CANCELLED);
    CHECK((body->release == nullptr) == (status == WEIR_OK), "a refused body comes back");
    status == WEIR_OK ? wait.order->accept(wait.body->place) : wait.body->excuse();
    if (one_in(2)) weir_body_release(body);
    maybe_reenter();
    wait.end();
}

void send_async(Cluster& cluster) {
    if (cluster.shape == Cluster::Shape::counted) return;
    auto* wait = new Wait;
    wait->body = new Body(cluster);
    weir_message message = make_message(cluster, *wait->body);
    wait->order = &cluster.posts[message.destination];
    wait->order->offer(wait->body->place);
    const std::int64_t timeout = pick_async_timeout();
    weir_ticket ticket = 0;
    const weir_status status =
        CALL(cluster.shape == Cluster::Shape::actors
                 ? weir_carrier_post_async(pick_carrier(cluster), &message, timeout, posted, wait,
                                           &ticket)
                 : weir_carrier_submit_async(cluster.carriers[cluster.source_rank], 0,
                                             &message.body, timeout, posted, wait, &ticket),
             WEIR_FULL, WEIR_CLOSED);
    CHECK((message.body.release == nullptr) == (status == WEIR_OK), "a refused body stays");
    if (status == WEIR_OK) return cluster.latest_ticket.store(ticket, relaxed);
    posted(wait, status, 0, &message.body);
    weir_body_release(&message.body);
}

void wait(Cluster& cluster, std::int64_t timeout) {
    CALL(weir_carrier_wait(pick_carrier(cluster), timeout, nullptr), WEIR_TIMEOUT, WEIR_CLOSED,
         WEIR_CANCELLED, WEIR_HOST_ERROR, WEIR_INVALID_STATE);
}

void wait_async(Cluster& cluster) {
    const auto done = [](void* context, weir_status status, const weir_run_result* result) {
        auto& wait = open_context<Wait>(context);
        CALL(status, WEIR_TIMEOUT, WEIR_CLOSED, WEIR_CANCELLED, WEIR_HOST_ERROR);
        CHECK(result != nullptr ? result->status == status
                                : status != WEIR_OK && status != WEIR_HOST_ERROR,
              "a wait has a result if its run has ended");
        maybe_reenter();
        wait.end();
    };
    auto* wait = new Wait;
    weir_ticket ticket = 0;
    const weir_status status = CALL(
        weir_carrier_wait_async(pick_carrier(cluster), pick_async_timeout(), done, wait, &ticket),
        WEIR_TIMEOUT, WEIR_CLOSED, WEIR_INVALID_STATE);
    status == WEIR_OK ? cluster.latest_ticket.store(ticket, relaxed) : wait->end();
}

void cancel(Cluster& cluster) {
    const weir_ticket ticket = cluster.latest_ticket.load(relaxed);
    CALL(weir_carrier_cancel(pick_carrier(cluster), ticket), WEIR_NOT_FOUND);
}

void read_stats(Cluster& cluster) {
    auto stats = WEIR_INIT(weir_carrier_stats);
    CALL(weir_carrier_get_stats(pick_carrier(cluster), &stats));
    CHECK(stats.stalled_runs == 0, "none of these graphs stalls");
    auto source = WEIR_INIT(weir_interceptor_stats);
    CALL(weir_carrier_get_interceptor_stats(cluster.carriers[cluster.source_rank], 0, &source));
}

void drain(Cluster& cluster) {
    cluster.was_drained = true;
    CALL(weir_carrier_stop(pick_carrier(cluster), WEIR_DRAIN));
}

void disturb(Cluster& cluster) {
    if (!cluster.roughly_one_in(1)) return;
    const unsigned rank = pick(cluster.rank_count);
    if (one_in(8)) {
        CALL(weir_carrier_close(cluster.carriers[rank]));
    } else if (cluster.rank_count > 1 && one_in(8)) {
        CALL(weir_transport_fail(cluster.wire.transports[rank], "on purpose"));
    } else {
        CALL(weir_carrier_stop(cluster.carriers[rank], WEIR_ABORT));
    }
}

void finish() {
    while (deferred_firings.give_one_back()) {
    }
    clusters.for_each([](Cluster& cluster) {
        if (one_in(4)) return;
        eventually("senders to get room", [&] { return cluster.blocked_senders == 0; });
        eventually("a run to end", [&] {
            if (cluster.shape != Cluster::Shape::counted) drain(cluster);
            return cluster.running_ranks == 0 && cluster.blocked_waiters == 0;
        });
    });
    clusters.retire_all();
}

}  // namespace

bool Cluster::roughly_one_in(unsigned count) {
    if (!is_rough || !one_in(count)) return false;
    may_lose_work = true;
    return true;
}

void Cluster::close() {
    may_lose_work = true;
    for (unsigned rank = 0; rank < rank_count; ++rank) {
        CALL(weir_carrier_close(carriers[rank]));
        doorbells[rank].ring();
    }
}

void Cluster::destroy() {
    may_lose_work = true;
    if (!pollers.empty()) close();
    for (std::thread& poller : pollers) {
        poller.join();
    }
    for (weir_carrier* carrier : carriers) {
        weir_carrier_destroy(carrier);
    }
    wire.disconnect();
    end();
}

}  // namespace soak::carrying

namespace soak {

using namespace carrying;

// Not reentrant: destroying a carrier waits for its callbacks, so two that destroyed each other
// would wait for ever.
const Subject carrier_subject = {
    "the carriers' end",
    {
        {10, [] { clusters.fill_one(make_cluster); }},
        {20, [] { clusters.with_one(start); }},
        {60, [] { clusters.with_one([](Cluster& cluster) { send(cluster, pick_timeout()); }); }},
        {4,
         [] {
             clusters.with_one([](Cluster& cluster) {
                 cluster.wait_forever(cluster.blocked_senders,
                                      [&] { send(cluster, WEIR_FOREVER); });
             });
         }},
        {20, [] { clusters.with_one([](Cluster& cluster) { wait(cluster, pick_timeout()); }); }},
        {2,
         [] {
             clusters.with_one([](Cluster& cluster) {
                 cluster.wait_forever(cluster.blocked_waiters,
                                      [&] { wait(cluster, WEIR_FOREVER); });
             });
         }},
        {20, [] { clusters.with_one(send_async); }},
        {6, [] { clusters.with_one(wait_async); }},
        {6, [] { clusters.with_one(cancel); }},
        {25, [] { deferred_firings.give_one_back(); }},
        {3, [] { clusters.with_one(read_stats); }},
        {3, [] { clusters.with_one(drain); }},
        {3, [] { clusters.with_one(disturb); }},
        {1, [] { clusters.retire_one(); }},
    },
    false,
    carrying::finish};

}  // namespace soak
