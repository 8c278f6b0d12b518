// SPDX-License-Identifier: Apache-2.0
// Interceptors: actors, and pipelines with bounded work in flight. See docs/interceptors.md.
//
// A callback returns void or a Status. It fails the run by throwing, by returning any status but
// ok, or with `return weir::failure("why")`.
#pragma once

#include "interceptor/carrier.hpp"
#include "interceptor/graph.hpp"
#include "interceptor/message.hpp"
#include "interceptor/registry.hpp"
