// SPDX-License-Identifier: Apache-2.0
// Weir for C++17: all of weir.h, with owners, std::chrono, lambdas and typed payloads.
// Each part can also be included by itself.
#pragma once

#include "weir/core.hpp"
#include "weir/allocator.hpp"
