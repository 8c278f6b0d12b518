#include "worker.hpp"

#include <numeric>
#include <string>
#include <utility>
#include <vector>

#include "http/byte_size.hpp"

namespace server {
namespace {

using http::ApiError;

constexpr http::Failure text_exceeds_memory{400, "text_exceeds_memory"};
constexpr http::Failure out_of_memory{503, "out_of_memory"};

void hand_back_later_half(weir::Batch<Text>& batch) {
    std::vector<std::size_t> later_half(batch.size() / 2);
    std::iota(later_half.begin(), later_half.end(), batch.size() - later_half.size());
    static_cast<void>(batch.hand_back(later_half));  // the costs stay, so they fit
}

std::string describe_limit(const ActivationMemory& memory) {
    return "the server's memory limit of " + http::format_byte_size(memory.stats().limit_bytes);
}

ApiError never_fits(const Text& text, const ActivationMemory& memory) {
    return {text_exceeds_memory,
            "input[" + std::to_string(text.index) + "] has " + std::to_string(text.tokens.size()) +
                " tokens, and needs more than " + describe_limit(memory) + "; shorten it",
            "input"};
}

}  // namespace

Worker::Worker(std::string name, weir::Model<Text>& model, const weir::InstanceOptions& options,
               const Engine& engine, Tally& tally, Timeline& timeline)
    : name_(std::move(name)),
      engine_(engine),
      tally_(tally),
      timeline_(timeline),
      instance_(model, options),
      thread_([this] { serve(); }) {}

Worker::~Worker() {
    instance_.close();
    thread_.join();
}

void Worker::serve() {
    while (auto batch = instance_.dequeue()) {
        const std::size_t run_number = timeline_.begin(name_, batch->size());
        try {
            if (engine_.memory) {
                run_within_memory(*batch);
            } else {
                run(*batch);
            }
        } catch (const ApiError& error) {
            fail(*batch, error);
        } catch (const std::exception& error) {
            fail(*batch,
                 {http::failure::internal, std::string("the model failed: ") + error.what()});
        }
        timeline_.end(run_number);
    }
}

void Worker::run_within_memory(Batch& batch) {
    // One owner for all attempts: it keeps its age, so it is not the one to roll back for ever.
    ActivationMemory::Charge charge(*engine_.memory);
    for (;;) {
        try {
            return run(batch);
        } catch (const std::exception&) {
            // By now ONNX Runtime has freed all that the attempt held.
            switch (charge.take_refusal()) {
                case weir::Status::ok:
                    throw;
                case weir::Status::roll_back:
                    break;
                case weir::Status::split:
                case weir::Status::too_large:
                    if (batch.size() == 1) {
                        throw never_fits(batch[0], *engine_.memory);
                    }
                    hand_back_later_half(batch);
                    break;
                default:
                    throw ApiError(out_of_memory,
                                   "its batch did not fit " + describe_limit(*engine_.memory));
            }
        }
    }
}

void Worker::run(const Batch& batch) {
    std::vector<const embedding::Tokens*> texts;
    for (const Text& text : batch) {
        texts.push_back(&text.tokens);
    }
    auto embeddings = engine_.encoder.encode(texts);
    tally_.count_batch(batch.size());
    for (std::size_t i = 0; i < batch.size(); ++i) {
        batch[i].job->succeed(batch[i], std::move(embeddings[i]));
    }
}

void Worker::fail(const Batch& batch, const ApiError& error) {
    for (const Text& text : batch) {
        tally_.count(&DeploymentStats::failed);
        text.job->fail(error);
    }
}

}  // namespace server
