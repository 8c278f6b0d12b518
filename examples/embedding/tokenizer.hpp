// Text to token ids, as the model was trained to see them.
#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <string_view>
#include <vector>

struct tokenizer_handle;

namespace embedding {

/// The most tokens of one text, with the two that mark its start and end. The rest is cut off.
constexpr std::size_t max_tokens = 256;

using Tokens = std::vector<std::uint32_t>;

class Tokenizer {
public:
    /// Loads `model_dir`/tokenizer.json, or throws std::runtime_error.
    explicit Tokenizer(const std::filesystem::path& model_dir);

    /// Throws std::invalid_argument if `text` is not UTF-8. Any number of threads may call it.
    [[nodiscard]] Tokens encode(std::string_view text) const;

private:
    std::unique_ptr<tokenizer_handle, void (*)(tokenizer_handle*)> handle_;
};

}  // namespace embedding
