#include "http/program.hpp"

#include <sys/resource.h>

#include <chrono>
#include <csignal>
#include <iostream>
#include <stdexcept>
#include <string>
#include <weir/observe.hpp>

namespace http {
namespace {

/// Each connection takes a descriptor, and the usual soft limit is only 1,024.
void raise_file_limit() {
    rlimit limit{};
    if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
    limit.rlim_cur = limit.rlim_max;
    setrlimit(RLIMIT_NOFILE, &limit);
}

sigset_t block_stop_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGTERM);
    sigaddset(&signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &signals, nullptr);
    return signals;
}

void await_stop(sigset_t signals) {
    int received = 0;
    sigwait(&signals, &received);
    // SIGTERM stays blocked: some supervisors send it to the process and then to its group.
    sigdelset(&signals, SIGTERM);
    std::signal(SIGINT, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &signals, nullptr);
}

void run(const ServerOptions& options, std::chrono::milliseconds stuck_after,
         const std::function<void(const Serve&)>& body) {
    const sigset_t stop_signals = block_stop_signals();
    // Whoever read the first line of output may have closed the pipe since.
    std::signal(SIGPIPE, SIG_IGN);
    raise_file_limit();

    const weir::Logger logger({weir::LogLevel::warning}, [](const weir::LogEntry& entry) {
        std::cerr << std::string(entry.message) + '\n';
    });
    weir::WatchdogOptions watching;
    watching.threshold = stuck_after;
    const weir::Watchdog watchdog(watching, [](const weir_stall& stall) {
        std::cerr << std::string("stuck: ") + stall.message + '\n' + stall.dump;
    });

    body([&](Routes routes) {
        const Server server(std::move(routes), options);
        std::cout << "listening on " << server.url() << std::endl;
        await_stop(stop_signals);
        std::cout << "finishing open requests; Ctrl-C quits at once" << std::endl;
    });
}

}  // namespace

int run_program(int argc, char** argv, Program program, ServerOptions& options,
                const std::function<void(const Serve& serve)>& body) {
    std::uint32_t watchdog_ms = 30'000;
    bool wants_help = false;
    std::vector<Flag>& flags = program.flags;
    flags.insert(
        flags.begin(),
        {flag::text("host", "ADDRESS", "address to listen on", options.host),
         flag::number("port", "port to listen on; 0 picks a free one", options.port, 0, 65535)});
    flags.insert(flags.end(),
                 {flag::size("max-body", "largest request body", options.max_body),
                  flag::number("watchdog-ms", "print the state if a batch is stuck for so long",
                               watchdog_ms, 1, flag::day_ms),
                  flag::toggle("help", "print this and exit", wants_help)});
    try {
        parse_flags(argc, argv, flags);
        if (wants_help) {
            std::cout << "Usage: " << program.name << " [FLAG]...\n"
                      << program.summary << "\n\n"
                      << describe_flags(flags);
        } else {
            run(options, std::chrono::milliseconds(watchdog_ms), body);
        }
        return 0;
    } catch (const std::invalid_argument& error) {
        std::cerr << program.name << ": " << error.what() << "\n--help lists the flags.\n";
        return 2;
    } catch (const std::exception& error) {
        std::cerr << program.name << ": " << error.what() << '\n';
        return 1;
    }
}

}  // namespace http
