#include "choices.hpp"

namespace soak {
namespace {

// Weir's own threads are never seeded, and go on from 0.
thread_local std::uint64_t state = 0;
thread_local const std::uint8_t* next_byte = nullptr;
thread_local std::size_t bytes_left = 0;

}  // namespace

void choose_from(std::uint64_t seed, const std::uint8_t* script, std::size_t size) {
    state = seed;
    next_byte = script;
    bytes_left = size;
}

bool has_script_left() {
    return bytes_left > 0;
}

unsigned pick(unsigned count) {
    if (bytes_left == 0) return pick_seed() % count;
    unsigned value = 0;
    for (unsigned range = count; range > 0 && bytes_left > 0; range >>= 8U, --bytes_left) {
        value = value << 8U | *next_byte++;
    }
    return value % count;
}

// SplitMix64: its sequence is the same under every standard library, so a seed travels.
std::uint64_t pick_seed() {
    std::uint64_t mixed = state += 0x9e3779b97f4a7c15;
    mixed = (mixed ^ mixed >> 30U) * 0xbf58476d1ce4e5b9;
    mixed = (mixed ^ mixed >> 27U) * 0x94d049bb133111eb;
    return mixed ^ mixed >> 31U;
}

}  // namespace soak
