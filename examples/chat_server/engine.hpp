// The generator, and the thread that runs its steps on llama.cpp. It decides nothing itself.
#pragma once

#include <llama-cpp.h>

#include <thread>

#include "completion.hpp"
#include "http/reply.hpp"
#include "model.hpp"
#include "options.hpp"
#include "request.hpp"
#include "step_log.hpp"

namespace chat {

class Engine {
public:
    /// Throws if llama.cpp cannot run the model in the way that the generator needs.
    Engine(const Model& model, const Options& options);
    Engine(const Engine&) = delete;
    Engine& operator=(const Engine&) = delete;
    ~Engine();

    /// Returns at once. The reply ends when the answers have, or with the reason why they cannot.
    void complete(CompletionRequest request, const http::Reply& reply);

    Generator& generator() { return generator_; }
    [[nodiscard]] const StepLog& step_log() const { return step_log_; }

private:
    using Step = weir::Step<Answer>;

    void run_steps();
    void run(Step& step);
    void apply_operations(const Step& step);
    void decode(const Step& step);
    void sample(Step& step);

    const Model& model_;
    const Options options_;
    const llama_context_ptr context_;
    Generator generator_;
    StepLog step_log_;
    llama_batch batch_;
    std::thread thread_;
};

}  // namespace chat
