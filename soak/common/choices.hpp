// Each thread's source of decisions: a fuzzer's bytes while they last, then a seeded generator.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace soak {

/// `script` must outlast this thread's use of it.
void choose_from(std::uint64_t seed, const std::uint8_t* script = nullptr, std::size_t size = 0);
bool has_script_left();

/// From 0 to `count` - 1.
unsigned pick(unsigned count);
/// For another thread. It takes nothing from the script.
std::uint64_t pick_seed();

inline unsigned between(unsigned least, unsigned most) {
    return least + pick(most - least + 1);
}

inline bool one_in(unsigned count) {
    return pick(count) == count - 1;
}

inline std::int64_t one_of(std::initializer_list<std::int64_t> values) {
    return values.begin()[pick(values.size())];
}

}  // namespace soak
