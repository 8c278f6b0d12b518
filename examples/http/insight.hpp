// Seeing inside a server: its health, metrics, the state dump, traces and the live page.
#pragma once

#include "http/routes.hpp"

namespace http {

/// Adds /, /health, /metrics, /debug/state and /debug/trace. `page` is the literal that CMake's
/// weir_add_live_page makes.
void add_insight_routes(Routes& routes, const char* page);

}  // namespace http
