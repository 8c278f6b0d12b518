// read → tokenise → model → write, in one process or in several.
#pragma once

#include <cstdint>

#include <weir/interceptor.hpp>

namespace embed_file {

/// This process's place among those that share the work.
struct Place {
    std::uint32_t rank = 0;
    std::uint32_t rank_count = 1;
    weir::Transport* transport = nullptr;
};

/// The whole program. Returns its exit status.
int run(int argc, char** argv, const Place& place = {});

}  // namespace embed_file
