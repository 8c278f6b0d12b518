// Bytes of heap for each of many objects. Threads' stacks are not counted.
#pragma once

#include <malloc.h>

#include <weir/barrier.hpp>
#include <weir/interceptor.hpp>

#include "clients.hpp"
#include "handles.hpp"
#include "triton/server.hpp"

namespace bench {

class HeapMeter {
public:
    [[nodiscard]] double bytes_for_each(double count) const { return (in_use() - start_) / count; }

private:
    static double in_use() {
        const auto heap = mallinfo2();
        return static_cast<double>(heap.uordblks + heap.hblkhd);
    }

    double start_ = in_use();
};

/// What 64 more models cost a server, each with an instance that has served a request.
template <class Server>
double bytes_per_model(const Effort& /*effort*/) {
    const auto bytes_for = [](std::size_t models) {
        const HeapMeter heap;
        Client<Server> client({.models = std::vector<Model>(models)});
        client.serve_each_caller();
        return heap.bytes_for_each(1);
    };
    // The first server also pays for whatever the process needs once.
    bytes_for(1);
    return (bytes_for(65) - bytes_for(1)) / 64;
}

constexpr Caller waiting_payloads = 10'000;

inline Sampler bytes_per_weir_payload() {
    return [](const Effort& /*effort*/) {
        const auto scheduler = create_scheduler(1);
        const auto model = create(weir_model_create, scheduler, WEIR_INIT(weir_model_options));
        const HeapMeter heap;
        for (Caller i = 0; i < waiting_payloads; ++i) {
            enqueue(model.get(), nullptr);
        }
        check_equal(stats_of(model).waiting, waiting_payloads, "the count of waiting payloads");
        return heap.bytes_for_each(waiting_payloads);
    };
}

/// The first batch holds the instance until the process ends, so the clients are never destroyed.
inline double bytes_per_triton_payload(const Effort& /*effort*/) {
    const auto bytes_for = [](Caller callers) {
        const HeapMeter heap;
        auto& client =
            *new Client<TritonServer>({.models = {{.hold = 1h}}, .callers_per_model = callers});
        for (Caller caller = 0; caller < callers; ++caller) {
            client.send(caller);
        }
        check(!client.has_reply(), "every request waits");
        return heap.bytes_for_each(1);
    };
    bytes_for(1);
    return (bytes_for(waiting_payloads + 1) - bytes_for(1)) / waiting_payloads;
}

/// All but one of the members have arrived.
inline Sampler bytes_per_member(unsigned members) {
    return [=](const Effort& /*effort*/) {
        const weir::Barrier first(1);
        const HeapMeter heap;
        weir::Barrier barrier(members);
        for (unsigned member = 1; member < members; ++member) {
            check(bool(barrier.arrive(member, 1)), "a member arrives");
        }
        return heap.bytes_for_each(members);
    };
}

/// Each interceptor has handled a message.
inline Sampler bytes_per_interceptor(unsigned interceptors) {
    return [=](const Effort& /*effort*/) {
        unsigned handled = 0;
        weir::Registry registry;
        registry.add_handler("counter", [&](weir::Interceptor&, weir::Message& message) {
            handled += message.type == WEIR_MESSAGE_DATA ? 1 : 0;
            return weir::Status::ok;
        });
        const HeapMeter heap;
        weir::Graph graph;
        for (unsigned id = 0; id < interceptors; ++id) {
            graph.add(weir::Node(id).type("counter"));
        }
        weir::CarrierOptions options;
        options.registry = &registry;
        weir::Carrier carrier(graph, options);
        carrier.start();
        for (unsigned id = 0; id < interceptors; ++id) {
            check(carrier.post({id, weir::Body::of(id)}, weir::no_wait) == weir::Status::ok,
                  "a post is accepted");
        }
        while (carrier.poll(weir::no_wait) == weir::Status::ok) {
        }
        check_equal(handled, interceptors, "the count of handled messages");
        return heap.bytes_for_each(interceptors);
    };
}

}  // namespace bench
