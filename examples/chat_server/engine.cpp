#include "engine.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <memory>
#include <stdexcept>
#include <utility>

namespace chat {
namespace {

/// Runs two tokens and takes the second back, which shows that the cache can be cut at any token.
/// It also pages the weights in, so that the generator does not learn from a slow first step.
bool can_trim_cache(llama_context* context) {
    llama_memory_t cache = llama_get_memory(context);
    std::array<llama_token, 2> tokens{};
    return cache != nullptr &&
           llama_decode(context, llama_batch_get_one(tokens.data(), tokens.size())) == 0 &&
           llama_memory_seq_rm(cache, 0, 1, -1) && llama_memory_seq_rm(cache, 0, 0, -1);
}

llama_context_ptr make_context(const Model& model, const Options& options) {
    llama_context_params params = llama_context_default_params();
    // llama.cpp makes a batch no larger than the cache, and wants room in it for every slot.
    params.n_ctx = std::max(options.context, slot_count);
    params.n_seq_max = slot_count;
    // All slots are in one pool of cells, so a copy of a prefix shares its cells.
    params.kv_unified = true;
    params.n_threads = params.n_threads_batch = static_cast<int>(options.threads);
    if (options.weights == "f32") {
        // Attention in half floats rounds by the order of the cells, which other requests change.
        params.type_k = params.type_v = GGML_TYPE_F32;
        params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_DISABLED;
    } else if (options.model.empty()) {
        // A build without F16C emulates half floats, which more than doubles a short step's time.
        params.type_k = params.type_v = GGML_TYPE_Q8_0;
        params.flash_attn_type = LLAMA_FLASH_ATTN_TYPE_ENABLED;
    }
    llama_context_ptr context(llama_init_from_model(model.weights(), params));
    if (!context) {
        throw std::runtime_error("llama.cpp cannot make a cache of " +
                                 std::to_string(options.context) + " tokens");
    }
    if (!can_trim_cache(context.get())) {
        throw std::runtime_error(model.name() +
                                 " keeps no cell for each token, so the generator cannot count "
                                 "its cache");
    }
    return context;
}

Generator make_generator(const Model& model, const Options& options, const llama_context* context) {
    weir::GeneratorOptions settings;
    settings.name = model.name();
    settings.cache_blocks = options.context;
    settings.slot_count = slot_count;
    settings.max_sequence_tokens =
        std::min<std::uint32_t>(options.context, llama_model_n_ctx_train(model.weights()));
    settings.max_step_tokens = llama_n_batch(context);
    settings.max_running = options.max_running;
    settings.max_waiting = options.queue_limit;
    settings.gap_target = std::chrono::milliseconds(options.gap_ms);
    settings.pause_timeout = weir::forever;  // The HTTP layer drops a client that stops reading.
    return Generator(settings, [](std::unique_ptr<Answer> answer, weir::Status reason) {
        answer->completion->end(answer->index, reason);
    });
}

}  // namespace

Engine::Engine(const Model& model, const Options& options)
    : model_(model),
      options_(options),
      context_(make_context(model, options)),
      generator_(make_generator(model, options, context_.get())),
      batch_(llama_batch_init(static_cast<int>(llama_n_batch(context_.get())), 0, 1)),
      thread_([this] { run_steps(); }) {}

Engine::~Engine() {
    generator_.close(weir::CloseMode::abort);
    thread_.join();
    llama_batch_free(batch_);
}

void Engine::complete(CompletionRequest request, const http::Reply& reply) {
    // A 429 would tell the client to try again, and it would never get in.
    if (request.answer_count() > options_.queue_limit) {
        throw http::ApiError(http::failure::invalid_request,
                             "the request asks for " + std::to_string(request.answer_count()) +
                                 " answers, but only " + std::to_string(options_.queue_limit) +
                                 " may wait",
                             "n");
    }
    const std::chrono::milliseconds timeout(options_.first_token_ms);
    std::make_shared<Completion>(std::move(request), reply, model_, generator_)->submit(timeout);
}

void Engine::run_steps() {
    while (auto step = generator_.next()) {
        try {
            run(*step);
        } catch (const std::exception& error) {
            std::cerr << std::string("a step failed: ") + error.what() + '\n';
            step->fail();
        }
    }
}

void Engine::run(Step& step) {
    const auto started = StepLog::Clock::now();
    apply_operations(step);
    while (const auto ending = step.take_ending()) {
        const Answer& answer = *ending->request;
        answer.completion->end(answer.index, ending->reason, ending->cached_tokens);
    }
    const weir_step_info& info = step.info();
    if (info.token_count == 0) return;
    decode(step);
    sample(step);
    step_log_.add({started, StepLog::Clock::now(), info.prompt_tokens, info.generation_tokens});
}

void Engine::apply_operations(const Step& step) {
    llama_memory_t cache = llama_get_memory(context_.get());
    for (const weir::SlotOperation& it : step.operations()) {
        const auto slot = static_cast<llama_seq_id>(it.slot);
        const auto position = static_cast<llama_pos>(it.position);
        if (it.action == weir::SlotAction::share) {
            llama_memory_seq_cp(cache, static_cast<llama_seq_id>(it.source), slot, 0, position);
        } else {
            llama_memory_seq_rm(cache, slot, position, -1);
        }
    }
}

void Engine::decode(const Step& step) {
    for (const auto& work : step.work()) {
        for (std::size_t i = 0, row = work.row; i < work.token_count; ++i, ++row) {
            batch_.token[row] = work.tokens[i];
            batch_.pos[row] = static_cast<llama_pos>(work.position + i);
            batch_.n_seq_id[row] = 1;
            batch_.seq_id[row][0] = static_cast<llama_seq_id>(work.slot);
            batch_.logits[row] = work.token_count - i <= work.sample_count ? 1 : 0;
        }
    }
    batch_.n_tokens = static_cast<int>(step.info().token_count);
    if (const int status = llama_decode(context_.get(), batch_); status != 0) {
        throw std::runtime_error("llama_decode returned " + std::to_string(status));
    }
    // On a GPU the decode only starts the work, and the generator must see how long it takes.
    llama_synchronize(context_.get());
}

void Engine::sample(Step& step) {
    for (const auto& work : step.work()) {
        if (work.sample_count == 0) continue;
        const Answer& answer = work.request();
        const auto row = static_cast<int>(work.row + work.token_count - 1);
        const llama_token token = llama_sampler_sample(answer.sampler.get(), context_.get(), row);
        step.append(work, token);
        if (!answer.completion->add_token(answer.index, token)) step.finish(work);
    }
}

}  // namespace chat
