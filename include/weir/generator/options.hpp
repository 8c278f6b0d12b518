// SPDX-License-Identifier: Apache-2.0
// The generator's options. Each field is the one in weir.h, which has its default and its limit.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "../core.hpp"

namespace weir {

using Token = weir_token;

/// Tokens that lie in the caller's array, vector or span.
class Tokens {
public:
    Tokens(const Token* data, std::size_t size) noexcept : data_(data), size_(size) {}
    template <class Container,
              class = std::enable_if_t<std::is_convertible_v<
                  decltype(std::declval<const Container&>().data()), const Token*>>>
    Tokens(const Container& all) noexcept : Tokens(all.data(), all.size()) {}

    const Token* data() const noexcept { return data_; }
    std::size_t size() const noexcept { return size_; }
    const Token* begin() const noexcept { return data_; }
    const Token* end() const noexcept { return data_ + size_; }

private:
    const Token* data_;
    std::size_t size_;
};

enum class PromptOrder : weir_prompt_order {
    short_first = WEIR_ORDER_SHORT_FIRST,
    arrival = WEIR_ORDER_ARRIVAL,
};

struct GeneratorOptions {
    std::uint32_t cache_blocks = 0;
    std::uint32_t block_size = 0;
    std::uint32_t slot_count = 0;
    std::uint32_t max_sequence_tokens = 0;
    std::uint32_t max_step_tokens = 0;
    std::uint32_t max_step_sequences = 0;
    std::uint32_t max_running = 0;
    std::uint32_t max_waiting = 0;
    Timeout gap_target{};
    Timeout pause_timeout{};
    std::uint32_t level_count = 0;
    std::uint32_t default_level = 0;
    PromptOrder order = PromptOrder::short_first;
    std::uint32_t pass_limit = 0;
    std::int32_t growth_margin = 0;
    bool reserve_whole_length = false;
    bool no_prefix_cache = false;
    bool host_clock = false;
    std::string name{};
};

struct SequenceOptions {
    std::uint32_t max_new_tokens = 0;
    std::uint64_t tenant = 0;
    std::uint64_t cache_group = 0;
    Timeout first_token_timeout{};
    std::uint32_t level = 0;
};

namespace detail {

inline weir_generator_options to_c(const GeneratorOptions& options) {
    auto raw = WEIR_INIT(weir_generator_options);
    raw.cache_blocks = options.cache_blocks;
    raw.name = options.name.c_str();
    raw.block_size = options.block_size;
    raw.slot_count = options.slot_count;
    raw.max_sequence_tokens = options.max_sequence_tokens;
    raw.max_step_tokens = options.max_step_tokens;
    raw.max_step_sequences = options.max_step_sequences;
    raw.max_running = options.max_running;
    raw.gap_target_ns = options.gap_target.ns();
    raw.pause_timeout_ns = options.pause_timeout.ns();
    raw.max_waiting = options.max_waiting;
    raw.level_count = options.level_count;
    raw.default_level = options.default_level;
    raw.order = static_cast<weir_prompt_order>(options.order);
    raw.pass_limit = options.pass_limit;
    raw.growth_margin = options.growth_margin;
    raw.reserve_whole_length = options.reserve_whole_length ? 1 : 0;
    raw.no_prefix_cache = options.no_prefix_cache ? 1 : 0;
    raw.host_clock = options.host_clock ? 1 : 0;
    return raw;
}

inline weir_sequence to_c(Tokens prompt, const SequenceOptions& options) {
    auto raw = WEIR_INIT(weir_sequence);
    raw.max_new_tokens = options.max_new_tokens;
    raw.tokens = prompt.data();
    raw.token_count = prompt.size();
    raw.tenant = options.tenant;
    raw.cache_group = options.cache_group;
    raw.first_token_timeout_ns = options.first_token_timeout.ns();
    raw.level = options.level;
    return raw;
}

}  // namespace detail
}  // namespace weir
