// Many threads in one scheduler.
#pragma once

#include <latch>
#include <thread>
#include <vector>

#include "handles.hpp"
#include "harness/suite.hpp"

namespace bench {

/// Each thread has an instance of one of the models, and enqueues, dequeues and releases in a loop.
/// Nanoseconds of wall time for each request.
inline Sampler time_threads(unsigned threads, unsigned model_count) {
    return [=](const Effort& effort) {
        const auto scheduler = create_scheduler(1);
        std::vector<Owned<weir_model>> models;
        for (unsigned i = 0; i < model_count; ++i) {
            models.push_back(create(weir_model_create, scheduler, WEIR_INIT(weir_model_options)));
        }
        const auto completed = [&] {
            std::uint64_t sum = 0;
            for (const auto& model : models) {
                sum += stats_of(model).completed;
            }
            return sum;
        };

        std::atomic<std::uint64_t> released{0};
        std::latch started(threads + 1);
        const auto work = [&](const std::stop_token& stop, unsigned index) {
            const Owned<weir_model>& model = models[index % model_count];
            const auto instance = create_instance(model, false);
            started.arrive_and_wait();
            std::uint64_t steps = 0;
            for (; !stop.stop_requested(); ++steps) {
                enqueue(model.get(), nullptr);
                weir_batch* batch = nullptr;
                ok(weir_instance_dequeue(instance.get(), WEIR_FOREVER, &batch));
                weir_batch_release(batch);
            }
            released += steps;
        };
        std::vector<std::jthread> workers;
        for (unsigned i = 0; i < threads; ++i) {
            workers.emplace_back(work, i);
        }
        started.arrive_and_wait();
        std::this_thread::sleep_for(std::chrono::milliseconds(20));

        const std::uint64_t before = completed();
        const Stopwatch watch;
        std::this_thread::sleep_for(std::chrono::milliseconds(effort.pick(50, 300)));
        const auto requests = static_cast<double>(completed() - before);
        const double ns = watch.ns() / requests;

        for (std::jthread& worker : workers) {
            worker.request_stop();
        }
        workers.clear();
        check_equal(completed(), released, "the count of completed payloads");
        return ns;
    };
}

}  // namespace bench
