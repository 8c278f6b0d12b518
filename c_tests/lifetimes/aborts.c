// An exception that leaves a callback ends the process. Each try takes a child of its own.
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "scenarios.h"

// From exceptions.cpp.
bool play_and_catch(bool (*play)(const scenario*, action_fn*), const scenario* scenario);

static bool throw_in_a_child(const scenario* scenario) {
    const pid_t child = fork();
    if (child == 0) {
        alarm(60);
        prctl(PR_SET_DUMPABLE, 0);
        CHECK(freopen("/dev/null", "w", stderr));
        _exit(play_and_catch(play, scenario));
    }
    int status = 0;
    CHECK_EQ(waitpid(child, &status, 0), child);
    const bool has_aborted = WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT;
    if (status != 0 && !has_aborted) {
        complain("the process went on, or ended with the wait status %#x", status);
    }
    return has_aborted;
}

UNSANITIZED_TEST(exception_from_any_callback_aborts_and_never_reaches_the_caller) {
    play_every_scenario(throw_in_a_child);
}
