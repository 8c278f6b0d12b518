// An episode: a few threads make random calls on a few shared objects, and Weir's callbacks make
// more. Then the host does its share, and every wait that this satisfies must end without the help
// of a close. Last, all is destroyed, and every duty must have ended once.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace soak {

struct Action {
    unsigned weight;
    void (*run)();
};

struct Subject {
    const char* name;
    /// Those that weigh under `essential` are left out of some episodes, so that others go deeper.
    std::vector<Action> actions;
    /// Whether callbacks may run its actions.
    bool is_reentrant;
    /// Settles its waits, and retires its objects.
    void (*finish)();
};

constexpr unsigned essential = 10;

extern const Subject scheduler_subject, generator_subject, allocator_subject, queue_subject,
    barrier_subject, coordinator_subject, monitor_subject, carrier_subject, observer_subject;

std::size_t count_metric_lines();

/// The seed fixes each thread's choices. How the threads interleave is up to the system.
void play_seed(std::uint64_t seed);
void play_script(const std::uint8_t* script, std::size_t size);
std::uint64_t actions_played();

/// False once the random calls are over.
bool is_playing();
/// For a callback: now and then it runs an action.
void maybe_reenter();
/// Short, and none inside a callback.
std::int64_t pick_timeout();
/// For a wait that holds no thread, so it may also have no end.
std::int64_t pick_async_timeout();
/// A name that every output must keep as text.
const char* pick_name();
/// Starts a thread, which the episode joins at its end.
void spawn(std::function<void()> body);

}  // namespace soak
