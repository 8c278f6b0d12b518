// The part of aborts.c that C cannot say.
extern "C" {

struct scenario;
using action_fn = void();

static void throw_exception() {
    throw 1;
}

// True if the process has outlived an exception.
bool play_and_catch(bool (*play)(const scenario*, action_fn*), const scenario* scenario) {
    try {
        return play(scenario, throw_exception);
    } catch (...) {
        return true;
    }
}
}
