#include "embedding/encoder.hpp"

#include <onnxruntime_cxx_api.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numeric>

#include "embedding/model_files.hpp"

namespace embedding {
namespace {

constexpr std::array input_names{"input_ids", "attention_mask", "token_type_ids"};
constexpr const char* output_name = "last_hidden_state";

/// The model's inputs: a row for each text, filled up with zeros to the longest.
struct PaddedBatch {
    explicit PaddedBatch(const std::vector<const Tokens*>& texts) {
        for (const Tokens* text : texts) {
            width = std::max(width, text->size());
        }
        for (const Tokens* text : texts) {
            ids.insert(ids.end(), text->begin(), text->end());
            mask.insert(mask.end(), text->size(), 1);
            ids.insert(ids.end(), width - text->size(), 0);
            mask.insert(mask.end(), width - text->size(), 0);
        }
        types.resize(ids.size());
    }

    std::size_t width = 0;
    std::vector<std::int64_t> ids;
    std::vector<std::int64_t> mask;
    std::vector<std::int64_t> types;
};

/// The mean of the tokens' vectors, at length 1. Scaling makes dividing by the count needless.
Embedding pool(const float* states, std::size_t tokens, std::size_t dimensions) {
    Embedding sum(dimensions);
    for (std::size_t token = 0; token < tokens; ++token) {
        std::transform(sum.begin(), sum.end(), states + token * dimensions, sum.begin(),
                       std::plus<>());
    }
    const float length = std::sqrt(std::inner_product(sum.begin(), sum.end(), sum.begin(), 0.0F));
    for (float& value : sum) {
        value /= std::max(length, 1e-12F);
    }
    return sum;
}

}  // namespace

struct Encoder::Runtime {
    // Every failure also arrives as an exception, so the log would only repeat it.
    Ort::Env env{ORT_LOGGING_LEVEL_FATAL, "embedding"};
    Ort::MemoryInfo cpu = Ort::MemoryInfo::CreateCpu(OrtDeviceAllocator, OrtMemTypeDefault);
    Ort::Session session{nullptr};
};

Encoder::Encoder(const std::filesystem::path& model_dir, const EncoderOptions& options)
    : runtime_(std::make_unique<Runtime>()) {
    runtime_->env.DisableTelemetryEvents();
    Ort::SessionOptions settings;
    settings.SetIntraOpNumThreads(options.threads);
    // Between batches the cores belong to the host's other threads.
    settings.AddConfigEntry("session.force_spinning_stop", "1");
    // A memory pattern is planned and kept for each shape, and batches come in thousands.
    settings.DisableMemPattern();
    if (options.allocator != nullptr) {
        Ort::ThrowOnError(Ort::GetApi().RegisterAllocator(runtime_->env, options.allocator));
        settings.AddConfigEntry("session.use_env_allocators", "1");
    }
    const auto file = find_model_file(model_dir, "model.onnx");
    runtime_->session = Ort::Session(runtime_->env, file.c_str(), settings);

    // A trial run: a model with other inputs or outputs fails here, not at the first request.
    const Tokens trial{0};
    dimensions_ = encode({&trial}).front().size();
}

Encoder::~Encoder() = default;

std::vector<Embedding> Encoder::encode(const std::vector<const Tokens*>& texts) const {
    if (texts.empty()) {
        return {};
    }
    PaddedBatch batch(texts);
    const std::array shape{static_cast<std::int64_t>(texts.size()),
                           static_cast<std::int64_t>(batch.width)};
    const auto tensor = [&](std::vector<std::int64_t>& values) {
        return Ort::Value::CreateTensor(runtime_->cpu, values.data(), values.size(), shape.data(),
                                        shape.size());
    };
    const std::array inputs{tensor(batch.ids), tensor(batch.mask), tensor(batch.types)};
    const auto outputs = runtime_->session.Run(Ort::RunOptions{nullptr}, input_names.data(),
                                               inputs.data(), inputs.size(), &output_name, 1);

    const auto dimensions =
        static_cast<std::size_t>(outputs.front().GetTensorTypeAndShapeInfo().GetShape().at(2));
    const auto* states = outputs.front().GetTensorData<float>();
    std::vector<Embedding> embeddings;
    embeddings.reserve(texts.size());
    for (const Tokens* text : texts) {
        embeddings.push_back(pool(states, text->size(), dimensions));
        states += batch.width * dimensions;
    }
    return embeddings;
}

}  // namespace embedding
