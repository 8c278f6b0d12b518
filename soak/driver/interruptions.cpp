#include "interruptions.hpp"

#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <ctime>

#include "check.hpp"

namespace soak {
namespace {

thread_local timer_t timer;
thread_local volatile std::sig_atomic_t is_on = 0;

/// One shot at a time, so that the thread gets on however slow the handler is.
void arm() {
    const itimerspec once{{}, {0, WEIR_US(40)}};
    timer_settime(timer, 0, &once, nullptr);
}

void pause_briefly(int /*signal*/) {
    if (is_on == 0) return;
    const int interrupted_errno = errno;
    sleep_ns(1);
    arm();
    errno = interrupted_errno;
}

}  // namespace

Interruptions::Interruptions() {
    struct sigaction action {};
    action.sa_handler = pause_briefly;
    sigaction(SIGURG, &action, nullptr);
    sigevent event{};
    event.sigev_notify = SIGEV_THREAD_ID;
    event.sigev_signo = SIGURG;
    event._sigev_un._tid = gettid();
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0, "the driver gets a timer");
    is_on = 1;
    arm();
}

Interruptions::~Interruptions() {
    is_on = 0;
    timer_delete(timer);
}

}  // namespace soak
