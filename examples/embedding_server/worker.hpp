// One Weir instance, and the thread that runs its batches.
#pragma once

#include <string>
#include <thread>
#include <weir/scheduler.hpp>

#include "engine.hpp"
#include "job.hpp"
#include "stats.hpp"
#include "timeline.hpp"

namespace server {

class Worker {
public:
    Worker(std::string name, weir::Model<Text>& model, const weir::InstanceOptions& options,
           const Engine& engine, Tally& tally, Timeline& timeline);
    Worker(const Worker&) = delete;
    Worker& operator=(const Worker&) = delete;
    /// Finishes the batch in hand.
    ~Worker();

private:
    using Batch = weir::Batch<Text>;

    void serve();
    void run_within_memory(Batch& batch);
    void run(const Batch& batch);
    void fail(const Batch& batch, const http::ApiError& error);

    const std::string name_;
    const Engine& engine_;
    Tally& tally_;
    Timeline& timeline_;
    weir::Instance<Text> instance_;
    std::thread thread_;
};

}  // namespace server
