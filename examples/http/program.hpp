// What every server's main() does: flags, signals, Weir's log and watchdog, and the exit status.
#pragma once

#include <functional>
#include <vector>

#include "http/flags.hpp"
#include "http/routes.hpp"
#include "http/server.hpp"

namespace http {

struct Program {
    const char* name;
    /// One sentence for --help.
    const char* summary;
    /// Its own. Every server has --host, --port, --max-body, --watchdog-ms and --help too.
    std::vector<Flag> flags;
};

/// Listens, and returns once SIGTERM or SIGINT has come and every open request has its answer.
using Serve = std::function<void(Routes)>;

/// Reads the flags, and calls `body`, which loads its model and then calls `serve`. Returns the
/// exit status: 0, or 2 after a std::invalid_argument, or 1 after another exception. Call it before
/// any thread has started, because it blocks the two signals for all of them.
int run_program(int argc, char** argv, Program program, ServerOptions& options,
                const std::function<void(const Serve& serve)>& body);

}  // namespace http
