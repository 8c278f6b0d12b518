// The model, which all deployments share.
#pragma once

#include <memory>

#include "activation_memory.hpp"
#include "embedding/encoder.hpp"
#include "embedding/tokenizer.hpp"
#include "options.hpp"

namespace server {

struct Engine {
    explicit Engine(const Options& options)
        : memory(options.memory_limit == 0 ? nullptr
                                           : std::make_unique<ActivationMemory>(
                                                 options.memory_limit, options.memory_retry)),
          tokenizer(options.model_dir),
          encoder(options.model_dir,
                  {static_cast<int>(options.threads), memory ? memory->ort_allocator() : nullptr}) {
    }

    /// Null if there is no limit.
    const std::unique_ptr<ActivationMemory> memory;
    const embedding::Tokenizer tokenizer;
    const embedding::Encoder encoder;
};

}  // namespace server
