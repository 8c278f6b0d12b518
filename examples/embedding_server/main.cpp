// An embedding server on Weir. docs/embedding-server.md is its manual.
#include <chrono>
#include <csignal>
#include <exception>
#include <iostream>
#include <stdexcept>
#include <string>
#include <weir/observe.hpp>

#include "http_server.hpp"
#include "options.hpp"
#include "service.hpp"

namespace {

void serve(const server::Options& options) {
    // Blocked before any thread starts, so that only the sigwait below receives them.
    sigset_t stop_signals;
    sigemptyset(&stop_signals);
    sigaddset(&stop_signals, SIGTERM);
    sigaddset(&stop_signals, SIGINT);
    pthread_sigmask(SIG_BLOCK, &stop_signals, nullptr);

    const weir::Logger logger({weir::LogLevel::warning}, [](const weir::LogEntry& entry) {
        std::cerr << std::string(entry.message) + '\n';
    });
    weir::WatchdogOptions watching;
    watching.threshold = std::chrono::milliseconds(options.watchdog_ms);
    const weir::Watchdog watchdog(watching, [](const weir_stall& stall) {
        std::cerr << std::string("stuck: ") + stall.message + '\n' + stall.dump;
    });

    // Destroyed in reverse: the workers run until the last open request has its answer.
    server::Service service(options);
    const server::HttpServer http(service, options);
    std::cout << "listening on " << http.url() << std::endl;

    int received = 0;
    sigwait(&stop_signals, &received);
    // SIGTERM stays blocked: some supervisors send it to the process and then to its group.
    sigdelset(&stop_signals, SIGTERM);
    std::signal(SIGINT, SIG_DFL);
    pthread_sigmask(SIG_UNBLOCK, &stop_signals, nullptr);
    std::cout << "finishing open requests; Ctrl-C quits at once" << std::endl;
}

}  // namespace

int main(int argc, char** argv) {
    try {
        const auto options = server::parse_options(argc, argv);
        if (options.help) {
            std::cout << server::usage();
        } else {
            serve(options);
        }
        return 0;
    } catch (const std::invalid_argument& error) {
        std::cerr << "embedding_server: " << error.what() << "\n--help lists the flags.\n";
        return 2;
    } catch (const std::exception& error) {
        std::cerr << "embedding_server: " << error.what() << '\n';
        return 1;
    }
}
