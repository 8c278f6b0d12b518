// A fake engine of either kind that checks all that it is told.
//
// Each cell of its cache holds a hash of the cache group and of every token up to that cell's. The
// engine reads every cell before a work item, and samples from what it has read. So it notices a
// wrong or missing cell, and a write past its capacity, and any answer can be checked against
// `answer_alone`.
#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <vector>

#include <weir/generator.hpp>

namespace test {

using Prompt = std::vector<weir::Token>;

/// The engine was told to do something wrong.
struct Violation : std::logic_error {
    using std::logic_error::logic_error;
};

inline void insist(bool holds, const char* violation) {
    if (!holds) throw Violation(violation);
}

inline std::uint64_t hash_after(std::uint64_t before, weir::Token token) {
    const std::uint64_t mixed = (before ^ static_cast<std::uint64_t>(token)) * 0x9E3779B97F4A7C15;
    return (mixed ^ mixed >> 29) | 1;
}

/// The vocabulary is small, so that answers often begin alike.
inline weir::Token token_after(std::uint64_t hash) {
    return static_cast<weir::Token>(hash >> 20 & 3);
}

inline Prompt answer_alone(std::uint64_t seed, const Prompt& prompt, std::size_t length) {
    for (const weir::Token token : prompt) {
        seed = hash_after(seed, token);
    }
    Prompt answer;
    while (answer.size() < length) {
        answer.push_back(token_after(seed));
        seed = hash_after(seed, answer.back());
    }
    return answer;
}

class Engine {
public:
    explicit Engine(const weir::GeneratorOptions& options)
        : block_size_(options.block_size),
          capacity_(std::size_t{options.cache_blocks} * options.block_size),
          pages_(options.slot_count == 0 ? capacity_ : 0),
          slots_(options.slot_count) {}

    void apply(const weir::SlotOperation& operation) {
        insist(operation.slot < slots_.size(), "an operation on a slot that does not exist");
        Slot& slot = slots_[operation.slot];
        if (operation.action == weir::SlotAction::trim) {
            for (; slot.size() > operation.position; slot.pop_back()) {
                cells_in_use_ -= slot.back().use_count() == 1 ? 1 : 0;
            }
            return;
        }
        const Slot& source = slots_.at(operation.source);
        insist(slot.empty(), "a share into a slot that is not empty");
        insist(operation.position <= source.size(), "a share of cells that are missing");
        slot.assign(source.begin(), source.begin() + operation.position);
    }

    /// Runs a work item whose cache group hashes to `seed`. Returns the token sampled after each of
    /// its last `sample_count` tokens. With `spoil` it writes garbage, as a failing step may.
    Prompt run(const weir_work& work, std::uint64_t seed, bool spoil = false) {
        const weir::Token* all = work.tokens - work.position;
        insist(slots_.empty() || slots_.at(work.slot).size() == work.position,
               "a slot is not as long as its item's position");
        std::uint64_t hash = seed;
        for (std::size_t at = 0; at < work.position; ++at) {
            insist(cell(work, at) == hash_after(hash, all[at]), "a read of a wrong cell");
            hash = cell(work, at);
        }
        Prompt sampled;
        const std::size_t end = work.position + work.token_count;
        for (std::size_t at = work.position; at < end; ++at) {
            if (!slots_.empty()) {
                insist(++cells_in_use_ <= capacity_, "a write past the capacity");
                slots_[work.slot].push_back(std::make_shared<std::uint64_t>());
            }
            hash = hash_after(hash, all[at]);
            cell(work, at) = spoil ? 0 : hash;
            if (end - at <= work.sample_count) sampled.push_back(token_after(hash));
        }
        return sampled;
    }

    /// Of a slotted engine.
    std::size_t cells_in_use() const { return cells_in_use_; }

private:
    using Slot = std::vector<std::shared_ptr<std::uint64_t>>;

    std::uint64_t& cell(const weir_work& work, std::size_t at) {
        if (!slots_.empty()) return *slots_[work.slot][at];
        insist(at / block_size_ < work.block_count, "a position beyond the table of blocks");
        const std::size_t index = work.blocks[at / block_size_] * block_size_ + at % block_size_;
        insist(index < capacity_, "a write past the capacity");
        return pages_[index];
    }

    std::size_t block_size_;
    std::size_t capacity_;
    std::vector<std::uint64_t> pages_;
    std::vector<Slot> slots_;
    std::size_t cells_in_use_ = 0;
};

}  // namespace test
