// The work of the soak. It comes in slices: the threads of all loads start together and do a fixed
// amount, while the loads' objects last from the first slice to the last.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "check.hpp"
#include "choices.hpp"

namespace soak {

constexpr std::uint64_t payloads_per_slice = 100'000;

class Load {
public:
    using Jobs = std::vector<std::function<void()>>;

    Load() = default;
    Load(const Load&) = delete;
    Load& operator=(const Load&) = delete;
    virtual ~Load() = default;

    /// One for each thread of a slice. When all have returned, the load is at rest.
    virtual Jobs jobs() = 0;
    /// Checks that nothing was lost, and prints the counts.
    virtual void audit() = 0;
};

std::unique_ptr<Load> make_scheduler_load();
std::unique_ptr<Load> make_generator_load();
std::unique_ptr<Load> make_allocator_load();
std::unique_ptr<Load> make_barrier_load();
std::unique_ptr<Load> make_pipeline_load();

void print_count(std::uint64_t count, const char* what);

}  // namespace soak
