// The third stage: an asynchronous body that lets the scheduler put lines into batches.
#pragma once

#include <filesystem>
#include <thread>

#include <weir/interceptor.hpp>
#include <weir/scheduler.hpp>

#include "embedding/encoder.hpp"
#include "item.hpp"

namespace embed_file {

class ModelStage {
public:
    ModelStage(const std::filesystem::path& model_dir, int threads);
    ModelStage(const ModelStage&) = delete;
    ModelStage& operator=(const ModelStage&) = delete;
    ~ModelStage();

    /// Returns at once. The firing finishes when its batch has run.
    void enqueue(weir::Firing& firing);

    /// Drops the lines that wait for a batch, and takes no more. It does not block.
    void give_up();

private:
    struct Job {
        Label label;
        embedding::Tokens tokens;
        weir::DeferredFiring firing;
    };

    void run(const weir::Batch<Job>& batch) const;

    embedding::Encoder encoder_;
    weir::Scheduler scheduler_;
    weir::Model<Job> model_;
    weir::Instance<Job> instance_;
    std::thread worker_;
};

}  // namespace embed_file
