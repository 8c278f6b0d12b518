#pragma once

namespace soak {

/// While it lives, a signal often stops this thread for a moment at whatever instruction it has
/// reached. That opens the narrow races, which few cores seldom do, and it interrupts waits.
class Interruptions {
public:
    Interruptions();
    Interruptions(const Interruptions&) = delete;
    Interruptions& operator=(const Interruptions&) = delete;
    ~Interruptions();
};

}  // namespace soak
