// Token ids to sentence embeddings: a BERT model on ONNX Runtime, mean pooling, L2 normalisation.
#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <vector>

#include "embedding/tokenizer.hpp"

struct OrtAllocator;

namespace embedding {

/// A vector of length 1, so the dot product of two is their cosine similarity.
using Embedding = std::vector<float>;

struct EncoderOptions {
    /// Threads that work on one batch, the caller's included.
    int threads = 1;
    /// Replaces ONNX Runtime's arena, for the whole process. It must outlive the encoder.
    OrtAllocator* allocator = nullptr;
};

class Encoder {
public:
    /// Loads `model_dir`/onnx/model.onnx, or throws a std::exception that says why not.
    explicit Encoder(const std::filesystem::path& model_dir, const EncoderOptions& options = {});
    Encoder(const Encoder&) = delete;
    Encoder& operator=(const Encoder&) = delete;
    ~Encoder();

    /// Runs the texts as one batch, padded to the longest. Any number of threads may call it.
    [[nodiscard]] std::vector<Embedding> encode(const std::vector<const Tokens*>& texts) const;

    /// How many numbers an embedding has.
    [[nodiscard]] std::size_t dimensions() const { return dimensions_; }

private:
    struct Runtime;
    std::unique_ptr<Runtime> runtime_;
    std::size_t dimensions_ = 0;
};

}  // namespace embedding
