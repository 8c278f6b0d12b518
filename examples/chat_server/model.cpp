#include "model.hpp"

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <stdexcept>
#include <utility>

namespace chat {
namespace {

/// Logits are divided by the temperature, and a lower one could make them overflow.
constexpr float least_temperature = 1e-5F;

void log_errors(ggml_log_level level, const char* text, void* /*context*/) {
    if (level == GGML_LOG_LEVEL_ERROR) std::fputs(text, stderr);
}

/// The generator counts one cell for each token, and expects the cell to stay until it is trimmed.
const char* uncountable_trait(const llama_model* model) {
    if (llama_model_is_recurrent(model) || llama_model_is_hybrid(model)) return "recurrent layers";
    if (llama_model_n_swa(model) > 0) return "sliding-window attention";
    if (llama_model_has_encoder(model)) return "an encoder";
    if (llama_model_is_diffusion(model)) return "a diffusion decoder";
    return nullptr;
}

llama_model_ptr load(const std::filesystem::path& file) {
    if (!std::filesystem::is_regular_file(file)) {
        throw std::runtime_error("there is no file " + file.string());
    }
    llama_log_set(log_errors, nullptr);
    llama_backend_init();
    llama_model_ptr model(llama_model_load_from_file(file.c_str(), llama_model_default_params()));
    if (!model) throw std::runtime_error("llama.cpp cannot load " + file.string());
    if (const char* trait = uncountable_trait(model.get())) {
        throw std::runtime_error(file.string() + " has " + trait +
                                 ", so the generator cannot count its cache");
    }
    return model;
}

std::uint32_t seed_of(const Sampling& sampling, std::uint32_t index) {
    if (!sampling.seed) return LLAMA_DEFAULT_SEED;
    std::uint32_t seed = 0;
    std::seed_seq{*sampling.seed, *sampling.seed >> 32U, std::uint64_t{index}}.generate(&seed,
                                                                                        &seed + 1);
    // That one value would ask for a random seed.
    return seed % LLAMA_DEFAULT_SEED;
}

}  // namespace

Model::Model(const std::filesystem::path& file, std::string name)
    : name_(std::move(name)),
      weights_(load(file)),
      vocabulary_(llama_model_get_vocab(weights_.get())) {
    for (llama_token token = 0; token < llama_vocab_n_tokens(vocabulary_); ++token) {
        if (llama_vocab_is_eog(vocabulary_, token)) no_ending_.push_back({token, -INFINITY});
        const std::string_view spelling = llama_vocab_get_text(vocabulary_, token);
        if (llama_vocab_is_control(vocabulary_, token) && !spelling.empty()) {
            spellings_.emplace_back(spelling);
        }
    }
}

/// llama.cpp's time grows with the square of a text's special tokens, so it gets a few at a time.
Tokens Model::tokenise(std::string_view text) const {
    constexpr std::size_t specials_at_a_time = 256;
    std::vector<std::size_t> specials;
    for (const std::string& spelling : spellings_) {
        for (std::size_t at = 0; (at = text.find(spelling, at)) != text.npos;
             at += spelling.size()) {
            specials.push_back(at);
        }
    }
    std::sort(specials.begin(), specials.end());
    Tokens tokens;
    std::size_t start = 0;
    for (std::size_t i = specials_at_a_time; i < specials.size(); i += specials_at_a_time) {
        append_tokens(text.substr(start, specials[i] - start), tokens);
        start = specials[i];
    }
    append_tokens(text.substr(start), tokens);
    return tokens;
}

void Model::append_tokens(std::string_view text, Tokens& tokens) const {
    // A token has at least one byte, but a tokenizer may add spaces, or spell them with three.
    Tokens room(4 * (text.size() + 1));
    const int count =
        llama_tokenize(vocabulary_, text.data(), static_cast<int>(text.size()), room.data(),
                       static_cast<int>(room.size()), /*add_special=*/false,
                       /*parse_special=*/true);
    if (count < 0) throw std::runtime_error("llama.cpp cannot tokenise the prompt");
    tokens.insert(tokens.end(), room.begin(), room.begin() + count);
}

Tokens Model::begun(Tokens prompt) const {
    const llama_token first = llama_vocab_bos(vocabulary_);
    if (llama_vocab_get_add_bos(vocabulary_) && (prompt.empty() || prompt.front() != first)) {
        prompt.insert(prompt.begin(), first);
    }
    return prompt;
}

std::string Model::text_of(llama_token token) const {
    const auto write = [&](char* out, int room) {
        return llama_token_to_piece(vocabulary_, token, out, room, 0, /*special=*/false);
    };
    const int size = -write(nullptr, 0);
    std::string text(static_cast<std::size_t>(size), '\0');
    if (size > 0) write(text.data(), size);
    return text;
}

llama_sampler_ptr Model::make_sampler(const Sampling& sampling, std::uint32_t index) const {
    llama_sampler_ptr chain(llama_sampler_chain_init(llama_sampler_chain_default_params()));
    const auto add = [&](llama_sampler* step) { llama_sampler_chain_add(chain.get(), step); };
    if (sampling.ignore_eos) {
        add(llama_sampler_init_logit_bias(llama_vocab_n_tokens(vocabulary_),
                                          static_cast<int>(no_ending_.size()), no_ending_.data()));
    }
    if (sampling.temperature < least_temperature) {
        add(llama_sampler_init_greedy());
    } else {
        add(llama_sampler_init_temp(sampling.temperature));
        add(llama_sampler_init_top_p(sampling.top_p, 1));
        add(llama_sampler_init_dist(seed_of(sampling, index)));
    }
    return chain;
}

}  // namespace chat
