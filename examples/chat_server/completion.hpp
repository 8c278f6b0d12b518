// One request, from its submit to its reply. Each of its answers is a sequence of the generator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <vector>
#include <weir/generator.hpp>

#include "answer_text.hpp"
#include "http/reply.hpp"
#include "model.hpp"
#include "request.hpp"
#include "response.hpp"

namespace chat {

class Completion;

/// What the generator owns of a sequence, and the engine sees of it.
struct Answer {
    std::shared_ptr<Completion> completion;
    std::uint32_t index;
    llama_sampler_ptr sampler;
};

using Generator = weir::Generator<Answer>;

/// Its answers keep it alive. It succeeds or fails as a whole, and any thread may call it.
class Completion : public std::enable_shared_from_this<Completion> {
public:
    Completion(CompletionRequest request, http::Reply reply, const Model& model,
               Generator& generator);

    void submit(weir::Timeout first_token_timeout);

    /// Passes a token on to the client. Returns false if it ends the answer.
    bool add_token(std::uint32_t index, llama_token token);

    void end(std::uint32_t index, weir::Status reason, std::size_t cached_tokens = 0);

private:
    struct Progress {
        AnswerText text;
        bool has_sent = false;
        const char* finish_reason = nullptr;
        std::size_t cached_tokens = 0;
    };

    void tell_generator(weir::Status (Generator::*call)(weir::Ticket));

    // These need the lock.
    void send_chunk(std::uint32_t index, std::string text);
    void send_last();
    [[nodiscard]] Usage usage() const;

    const CompletionRequest request_;
    const Heading heading_;
    const http::Reply reply_;
    const Model& model_;
    Generator& generator_;

    std::mutex mutex_;
    std::vector<weir::Ticket> tickets_;
    std::vector<Progress> answers_;
    std::size_t new_tokens_ = 0;
    std::size_t ended_ = 0;
};

}  // namespace chat
