#include "embedding/tokenizer.hpp"

#include <array>
#include <stdexcept>

#include "embedding/model_files.hpp"
#include "embedding/tokenizer_shim/tokenizer_shim.h"

namespace embedding {

Tokenizer::Tokenizer(const std::filesystem::path& model_dir) : handle_(nullptr, tokenizer_close) {
    const auto file = find_model_file(model_dir, "tokenizer.json");
    tokenizer_error error{};
    handle_.reset(tokenizer_open(file.c_str(), max_tokens, &error));
    if (!handle_) {
        throw std::runtime_error("cannot load " + file.string() + ": " + error.message);
    }
}

Tokens Tokenizer::encode(std::string_view text) const {
    std::array<std::uint32_t, max_tokens> ids{};
    tokenizer_error error{};
    const auto count =
        tokenizer_encode(handle_.get(), text.data(), text.size(), ids.data(), &error);
    if (count < 0) {
        throw std::invalid_argument(error.message);
    }
    return {ids.begin(), ids.begin() + count};
}

}  // namespace embedding
