// What the server and its workers agree on.
//
// The server publishes the variable "plan". Then, in each round, a worker sends its gradient and
// arrives in the phase "send", and reads the new weights and arrives in the phase "get".
#pragma once

#include <cstdint>

#include "learning.hpp"

inline constexpr const char* plan_variable = "plan";
inline constexpr const char* send_phase = "send";
inline constexpr const char* get_phase = "get";

struct Plan {
    std::uint64_t rounds = 0;
    learning::Vector first_weights{};
};
