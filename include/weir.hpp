// SPDX-License-Identifier: Apache-2.0
// Weir for C++17: all of weir.h, with owners, std::chrono, lambdas and typed payloads.
// Each part can also be included by itself.
#pragma once

#include "weir/allocator.hpp"
#include "weir/barrier.hpp"
#include "weir/coordinator.hpp"
#include "weir/core.hpp"
#include "weir/generator.hpp"
#include "weir/interceptor.hpp"
#include "weir/monitor.hpp"
#include "weir/observe.hpp"
#include "weir/queue.hpp"
#include "weir/scheduler.hpp"
