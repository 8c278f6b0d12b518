// One step of each hot path, on one thread, so that its counts repeat. budgets.txt has their
// limits.

#include <array>
#include <cstddef>
#include <memory>
#include <vector>

#include <weir/barrier.hpp>
#include <weir/generator.hpp>
#include <weir/interceptor.hpp>
#include <weir/observe.hpp>

#include "counts/meter.hpp"
#include "scheduler/handles.hpp"

namespace bench {
namespace {

/// A step enqueues a whole batch, dequeues it and releases it.
void count_batch(const char* name, std::uint32_t size, bool needs_pool) {
    const auto scheduler = create_scheduler(1);
    auto options = WEIR_INIT(weir_model_options);
    options.max_batch_size = size;
    options.max_delay_ns = size > 1 ? WEIR_SECONDS(3600) : 0;
    const auto model = create(weir_model_create, scheduler, options);
    const auto instance = create_instance(model, needs_pool);
    count(name, [&] {
        for (std::uint32_t i = 0; i < size; ++i) {
            enqueue(model.get(), nullptr);
        }
        weir_batch* batch = nullptr;
        ok(weir_instance_dequeue(instance.get(), WEIR_NO_WAIT, &batch));
        check(weir_batch_count(batch) == size, "the batch is whole");
        weir_batch_release(batch);
    });
}

/// A step cancels a payload among 10,000 that have deadlines, and enqueues another.
void count_cancel() {
    const auto scheduler = create_scheduler(1);
    const auto model = create(weir_model_create, scheduler, WEIR_INIT(weir_model_options));
    std::vector<weir_ticket> tickets(10'000);
    for (weir_ticket& ticket : tickets) {
        enqueue(model.get(), nullptr, WEIR_SECONDS(3600), &ticket);
    }
    std::size_t next = 0;
    count("scheduler_cancel", [&] {
        next = (next + 7919) % tickets.size();
        ok(weir_model_cancel(model.get(), tickets[next]));
        enqueue(model.get(), nullptr, WEIR_SECONDS(3600), &tickets[next]);
    });
}

/// A step gives each of 32 sequences a token, in a cache that is full.
void count_generator() {
    weir::GeneratorOptions options;
    options.cache_blocks = 32 * 200;
    weir::Generator<int> generator(options, [](auto /*request*/, weir::Status /*reason*/) {});
    const auto run_step = [&] {
        auto step = generator.next(weir::no_wait);
        for (const auto& work : step->work()) {
            if (work.sample_count > 0) step->append(work, 1);
        }
        return step->info().generation_tokens;
    };
    check(bool(generator.submit({}, std::vector<weir::Token>(100'000), {1})), "a submit");
    while (generator.stats().reached_max_length == 0) {
        run_step();
    }
    for (weir::Token first = 1; first <= 32; ++first) {
        check(bool(generator.submit({}, {&first, 1}, {3100})), "a submit");
    }
    run_step();
    count("generator_32_tokens", [&] { check(run_step() == 32, "all generate"); });
}

/// A step allocates and frees, over a backend that costs next to nothing.
void count_allocator(const char* name, std::uint64_t limit) {
    alignas(cache_line) std::array<std::byte, 256> only_block{};
    auto options = WEIR_INIT(weir_allocator_options);
    options.limit = limit;
    options.context = only_block.data();
    options.allocate = [](void* context, size_t, size_t, void** block) -> weir_status {
        *block = context;
        return WEIR_OK;
    };
    options.free = [](void*, void*, size_t, size_t) {};
    weir_allocator* allocator = nullptr;
    ok(weir_allocator_create(&options, &allocator));
    count(name, [&] {
        void* block = nullptr;
        ok(weir_allocator_allocate(allocator, only_block.size(), 0, WEIR_FOREVER, &block));
        ok(weir_allocator_free(allocator, block, only_block.size(), 0));
    });
    weir_allocator_destroy(allocator);
}

void count_queue() {
    auto options = WEIR_INIT(weir_queue_options);
    options.capacity = 1024;
    weir_queue* queue = nullptr;
    ok(weir_queue_create(&options, &queue));
    count("queue_item", [&] {
        void* item = nullptr;
        ok(weir_queue_push(queue, &options, WEIR_FOREVER));
        ok(weir_queue_pop(queue, WEIR_FOREVER, &item));
    });
    weir_queue_destroy(queue);
}

/// A step is a round of two members, in which the last to arrive also waits.
void count_barrier() {
    weir::Barrier barrier(2);
    std::uint64_t round = 0;
    count("barrier_round", [&] {
        check(bool(barrier.arrive(0, ++round)), "a member arrives");
        check(bool(barrier.arrive_and_wait(1, weir::forever)), "the round ends");
    });
}

/// A step posts a message, which is then handled `hops` times on its way round a ring of stages.
void count_interceptors(const char* name, std::int64_t stages, std::int64_t hops) {
    bool has_arrived = false;
    weir::Registry registry;
    registry.add_handler("stage", [&](weir::Interceptor& self, weir::Message& message) {
        if (message.type != WEIR_MESSAGE_DATA) return weir::Status::ok;
        const std::int64_t next = message.body.as<std::int64_t>() + 1;
        has_arrived = next == hops;
        return has_arrived ? weir::Status::ok : self.send({next % stages, weir::Body::of(next)});
    });
    weir::Graph graph;
    for (std::int64_t id = 0; id < stages; ++id) {
        graph.add(weir::Node(id).type("stage"));
    }
    weir::CarrierOptions options;
    options.registry = &registry;
    weir::Carrier carrier(graph, options);
    carrier.start();
    count(name, [&] {
        has_arrived = false;
        check(carrier.post({0, weir::Body::of(std::int64_t{0})}, weir::forever) == weir::Status::ok,
              "a post");
        while (!has_arrived) {
            check(carrier.poll(weir::no_wait) == weir::Status::ok, "a handler is ready to run");
        }
    });
}

/// A step is 100 messages from another rank, which the carrier asks its transport for.
void count_fetches() {
    constexpr std::int64_t messages = 100;
    std::vector<weir::Packet> link;
    link.reserve(2 * messages);
    std::size_t next = 0;
    std::int64_t handled = 0;
    weir::Registry registry;
    registry.add_handler("tally", [&](weir::Interceptor&, weir::Message& message) {
        handled += message.type == WEIR_MESSAGE_DATA;
    });
    weir::Graph graph;
    graph.add(weir::Node(0).type("tally").rank(1));
    weir::Transport near(0, 2,
                         [&](auto, weir::Packet& packet) { link.push_back(std::move(packet)); });
    weir::Transport far(
        1, 2, [&](auto, weir::Packet& credit) { near.deliver(std::move(credit)); },
        [&](weir::Packet& packet) {
            if (next == link.size()) return false;
            packet = std::move(link[next++]);
            return true;
        });
    weir::Carrier sender(graph, {0, &registry, &near}), receiver(graph, {0, &registry, &far});
    sender.start();
    receiver.start();
    count("interceptor_100_fetched", [&] {
        link.clear();
        next = handled = 0;
        for (std::int64_t i = 0; i < messages; ++i) {
            check(sender.post({0}, weir::no_wait) == weir::Status::ok, "a post");
        }
        while (handled < messages) {
            if (next < link.size()) far.deliver(std::move(link[next++]));
            check(receiver.poll(weir::no_wait) == weir::Status::ok, "a handler is ready to run");
        }
    });
}

}  // namespace
}  // namespace bench

int main() {
    // Shows that allocations are seen.
    bench::count("malloc_and_free", [] { bench::keep(std::make_unique<int>().get()); });
    bench::count_batch("scheduler_one", 1, false);
    if (const auto trace = weir::Trace::start()) {
        bench::count_batch("scheduler_one_traced", 1, false);
    }
    bench::count_batch("scheduler_one_pooled", 1, true);
    bench::count_batch("scheduler_32_pooled", 32, true);
    bench::count_cancel();
    bench::count_generator();
    bench::count_allocator("allocator_block", 0);
    bench::count_allocator("allocator_block_limit", 1 << 20);
    bench::count_queue();
    bench::count_barrier();
    bench::count_interceptors("interceptor_8_stages", 8, 8);
    bench::count_interceptors("interceptor_100_bounces", 2, 100);
    bench::count_fetches();
}
