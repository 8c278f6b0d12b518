// Which signals reach the adapter's own thread.
#include <csignal>
#include <filesystem>
#include <fstream>
#include <set>

#include "support.hpp"

namespace {

std::set<std::filesystem::path> threads() {
    return {std::filesystem::directory_iterator("/proc/self/task"), {}};
}

bool blocks(const std::filesystem::path& thread, int signal) {
    std::ifstream status(thread / "status");
    for (std::string word; status >> word && word != "SigBlk:";) {
    }
    std::uint64_t mask = 0;
    CHECK(status >> std::hex >> mask);
    return (mask >> (signal - 1) & 1U) != 0;
}

}  // namespace

TEST(own_thread_takes_no_signal_but_a_fault) {
    const World world;
    const auto earlier = threads();
    const weir::MpiTransport transport(MPI_COMM_WORLD, {MpiProgress::own_thread});
    int started = 0;
    for (const auto& thread : threads()) {
        if (earlier.count(thread) != 0) continue;
        ++started;
        // A new thread blocks every signal until it has first run.
        for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS}) {
            WAIT_UNTIL(!blocks(thread, fault));
        }
        CHECK(blocks(thread, SIGTERM) && blocks(thread, SIGINT) && blocks(thread, SIGALRM));
    }
    CHECK(started > 0);
    CHECK(!blocks("/proc/thread-self", SIGTERM));
}
