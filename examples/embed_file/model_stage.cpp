#include "model_stage.hpp"

#include <stdexcept>

namespace embed_file {
namespace {

// The queue needs no limit: the stage has no more firings under way than its edges have slots.
weir::ModelOptions model_options() {
    weir::ModelOptions options;
    options.max_batch_size = 32;
    // In tokens. Larger batches are no faster, and need more memory.
    options.max_batch_cost = 2 * embedding::max_tokens;
    return options;
}

}  // namespace

ModelStage::ModelStage(const std::filesystem::path& model_dir, int threads)
    : encoder_(model_dir, {threads}),
      model_(scheduler_, model_options()),
      instance_(model_),
      worker_([this] {
          while (const auto batch = instance_.dequeue()) {
              run(*batch);
          }
      }) {}

ModelStage::~ModelStage() {
    model_.close(weir::CloseMode::abort);
    worker_.join();
}

void ModelStage::give_up() {
    model_.close(weir::CloseMode::abort, weir::no_wait);
}

void ModelStage::enqueue(weir::Firing& firing) {
    const Item item(firing.input());
    if (item.label.content != Content::tokens) return;

    // Only lines of one length share a batch. So nothing is padded, and a line's numbers do not
    // depend, even in their last bit, on which others happened to be waiting.
    weir::PayloadOptions options;
    options.key = options.cost = item.label.tokens;
    auto job =
        std::make_unique<Job>(Job{item.label, item.numbers<std::uint32_t>(), firing.defer()});
    if (!model_.enqueue(std::move(job), options)) throw std::runtime_error(weir::last_error());
}

void ModelStage::run(const weir::Batch<Job>& batch) const {
    try {
        std::vector<const embedding::Tokens*> texts;
        for (const Job& job : batch) {
            texts.push_back(&job.tokens);
        }
        const std::vector<embedding::Embedding> embeddings = encoder_.encode(texts);
        batch[0].label.new_batches = 1;
        for (std::size_t i = 0; i < batch.size(); ++i) {
            batch[i].firing.output(pack(batch[i].label, Content::embedding, embeddings[i]));
        }
    } catch (const std::exception& error) {
        return batch[0].firing.fail(error.what());
    }
    for (Job& job : batch) {
        job.firing.finish();
    }
}

}  // namespace embed_file
