// One model with many instances, each with a worker that waits, on a pool of two.
#pragma once

#include <chrono>
#include <ctime>
#include <thread>
#include <vector>

#include "handles.hpp"
#include "harness/suite.hpp"

namespace bench {

/// Requests come every 200 µs and a batch takes 1 ms, so the pool is always wanted. A sample is the
/// sender's CPU time for an enqueue, in nanoseconds.
class ManyInstances {
public:
    explicit ManyInstances(std::uint32_t count) {
        auto options = WEIR_INIT(weir_model_options);
        options.max_batch_size = 8;
        model_ = create(weir_model_create, scheduler_, options);
        for (std::uint32_t i = 0; i < count; ++i) {
            instances_.push_back(create_instance(model_, true));
            workers_.emplace_back(work, instances_.back().get());
        }
    }

    ManyInstances(const ManyInstances&) = delete;
    ManyInstances& operator=(const ManyInstances&) = delete;
    ~ManyInstances() { ok(weir_model_close(model_.get(), WEIR_DRAIN, WEIR_FOREVER)); }

    double sample(const Effort& effort) {
        wait_until_all_are_idle();
        const int requests = effort.pick(200, 1000);
        double total = 0;
        for (int i = 0; i < requests; ++i) {
            const double before = cpu_ns();
            enqueue(model_.get(), nullptr);
            total += cpu_ns() - before;
            std::this_thread::sleep_for(std::chrono::microseconds(200));
        }
        wait_until_all_are_idle();
        const weir_model_stats stats = stats_of(model_);
        check_equal(stats.completed, stats.accepted, "the count of completed payloads");
        return total / requests;
    }

private:
    static void work(weir_instance* instance) {
        weir_batch* batch = nullptr;
        while (weir_instance_dequeue(instance, WEIR_FOREVER, &batch) == WEIR_OK) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
            weir_batch_release(batch);
        }
    }

    static double cpu_ns() {
        timespec time{};
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
        return static_cast<double>(time.tv_sec) * 1e9 + static_cast<double>(time.tv_nsec);
    }

    void wait_until_all_are_idle() const {
        for (auto stats = stats_of(model_);
             stats.waiting > 0 || stats.idle_workers < workers_.size(); stats = stats_of(model_)) {
            std::this_thread::sleep_for(std::chrono::milliseconds(1));
        }
    }

    Owned<weir_scheduler> scheduler_ = create_scheduler(2);
    Owned<weir_model> model_;
    std::vector<Owned<weir_instance>> instances_;
    std::vector<std::jthread> workers_;
};

}  // namespace bench
