// What the user sees on standard error.
#pragma once

#include <chrono>
#include <cstdint>
#include <string_view>

#include "item.hpp"

namespace embed_file {

class Progress {
public:
    /// If it is quiet, it shows only the lines that are not valid.
    explicit Progress(bool is_quiet);
    Progress(const Progress&) = delete;
    Progress& operator=(const Progress&) = delete;
    ~Progress() { erase(); }

    /// Counts the next line.
    void add(const Item& item);
    void summarise();

    [[nodiscard]] std::uint64_t invalid_lines() const { return invalid_; }

private:
    using Clock = std::chrono::steady_clock;

    void show(double share);
    void erase();

    bool is_quiet_;
    bool is_terminal_;
    bool has_open_line_ = false;
    Clock::time_point next_show_;
    std::uint64_t lines_ = 0;
    std::uint64_t embedded_ = 0;
    std::uint64_t batches_ = 0;
    std::uint64_t invalid_ = 0;
};

}  // namespace embed_file
