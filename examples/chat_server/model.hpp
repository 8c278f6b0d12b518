// A GGUF's weights and vocabulary. There is no Weir in it, and any thread may call it.
#pragma once

#include <llama-cpp.h>

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace chat {

using Tokens = std::vector<llama_token>;

struct Sampling {
    float temperature = 1;
    float top_p = 1;
    std::optional<std::uint64_t> seed;
    bool ignore_eos = false;
};

class Model {
public:
    /// Throws if the file cannot be loaded, or if the generator cannot count the model's cache.
    Model(const std::filesystem::path& file, std::string name);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] llama_model* weights() const { return weights_.get(); }
    [[nodiscard]] const llama_vocab* vocabulary() const { return vocabulary_; }
    [[nodiscard]] const std::vector<std::string>& special_spellings() const { return spellings_; }

    /// The spelling of a special token, such as `<|im_end|>`, becomes that token.
    [[nodiscard]] Tokens tokenise(std::string_view text) const;

    /// Puts the token that begins a text before `prompt`, if the model wants one and it has none.
    [[nodiscard]] Tokens begun(Tokens prompt) const;

    /// A token's bytes, which may be part of a character. A special token has none.
    [[nodiscard]] std::string text_of(llama_token token) const;

    /// The answers of one request have different indices, and so draw differently from its seed.
    [[nodiscard]] llama_sampler_ptr make_sampler(const Sampling& sampling,
                                                 std::uint32_t index) const;

private:
    void append_tokens(std::string_view text, Tokens& tokens) const;

    std::string name_;
    llama_model_ptr weights_;
    const llama_vocab* vocabulary_;
    std::vector<std::string> spellings_;
    /// Rules out every token that ends a text.
    std::vector<llama_logit_bias> no_ending_;
};

}  // namespace chat
