#include <weir/interceptor.hpp>

#include "harness/measure.hpp"
#include "sides.hpp"

namespace {

using weir::Body;
using weir::Interceptor;
using weir::Message;
using weir::Status;

/// How far the posting threads may run ahead.
constexpr std::uint64_t backlog = 16384;

/// An interceptor that gets the number in each data message.
template <class Handler>
void add_type(weir::Registry& registry, const char* name, Handler handler) {
    registry.add_handler(name, [=](Interceptor& self, Message& message) {
        if (message.type != WEIR_MESSAGE_DATA) return Status::ok;
        return handler(self, message.destination, message.body.as<std::uint64_t>());
    });
}

void add_tally_type(weir::Registry& registry, Tally& tally, std::uint64_t count) {
    add_type(registry, "tally", [&tally, count](Interceptor& self, auto, std::uint64_t value) {
        if (tally.add(value, count)) self.stop_carrier();
        return Status::ok;
    });
}

void post(weir::Carrier& carrier, std::uint64_t value) {
    bench::check(carrier.post({0, Body::of(value)}, weir::forever) == Status::ok,
                 "a post accepted");
}

/// Times `feed` and the wait for the run's end.
template <class Feed>
void run(Tally& tally, const weir::Graph& graph, const weir::CarrierOptions& options, Feed feed) {
    weir::Carrier carrier(graph, options);
    carrier.start();
    tally.time([&] {
        feed(carrier);
        bench::check(carrier.wait().status == Status::ok, "a run that ends well");
    });
}

}  // namespace

Tally weir_ping_pong(std::uint64_t count, int threads) {
    Tally tally;
    weir::Registry registry;
    add_type(registry, "player", [&](Interceptor& self, std::int64_t id, std::uint64_t value) {
        if (!tally.add(value, count)) return self.send({1 - id, Body::of(value + 1)});
        self.stop_carrier();
        return Status::ok;
    });
    weir::Graph graph;
    graph.add(weir::Node(0).type("player")).add(weir::Node(1).type("player"));
    run(tally, graph, {static_cast<std::uint32_t>(threads), &registry},
        [](weir::Carrier& carrier) { post(carrier, 0); });
    return tally;
}

Tally weir_pipeline(std::uint64_t count) {
    Tally tally;
    weir::Registry registry;
    add_tally_type(registry, tally, count);
    add_type(registry, "stage", [](Interceptor& self, std::int64_t id, std::uint64_t value) {
        return self.send({id + 1, Body::of(value + 1)});
    });
    weir::Graph graph;
    for (int id = 0; id < stages; ++id) {
        // The first mailbox holds the caller back. The others never refuse, like the peers'.
        weir::Node node(id);
        graph.add(
            node.type(id + 1 < stages ? "stage" : "tally").mailbox_capacity(id ? count : backlog));
    }
    run(tally, graph, {worker_threads, &registry}, [&](weir::Carrier& carrier) {
        for (std::uint64_t value = 0; value < count; ++value) {
            post(carrier, value);
        }
    });
    return tally;
}

Tally weir_fan_in(std::uint64_t count) {
    Tally tally;
    weir::Registry registry;
    add_tally_type(registry, tally, count);
    weir::Graph graph;
    graph.add(weir::Node(0).type("tally").mailbox_capacity(backlog));
    run(tally, graph, {worker_threads, &registry}, [&](weir::Carrier& carrier) {
        send_from_threads(count, [&](std::uint64_t value) { post(carrier, value); });
    });
    return tally;
}
