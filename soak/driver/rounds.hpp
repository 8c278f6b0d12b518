// What the barrier, the coordinator and the monitor share: members, rounds and waits.
#pragma once

#include "episode.hpp"
#include "objects.hpp"

namespace soak {

constexpr unsigned member_ids = 4;

/// Random calls name strangers, repeat themselves and come late, so all of these are routine.
#define CALL_ON_ROUNDS(call)                                                            \
    CALL(call, WEIR_TIMEOUT, WEIR_CLOSED, WEIR_CANCELLED, WEIR_EXPIRED, WEIR_REMOVED,   \
         WEIR_INVALID_STATE, WEIR_NOT_FOUND, WEIR_ALREADY_EXISTS, WEIR_MEMBERS_MISSING, \
         WEIR_NO_MEMBERS, WEIR_HOST_ERROR)

struct Rounds : Object {
    /// The latest that the host has heard of.
    std::atomic<std::uint64_t> round{1};
    std::atomic<weir_ticket> latest_wait{1};
    std::atomic<int> waiting_threads{0};

    /// Mostly the running round; else one near it, by number.
    std::uint64_t pick_round() const;
    weir_ticket pick_wait() const { return latest_wait.load(relaxed) - pick(2); }
    /// Fails if another wait for the same round had the opposite verdict.
    void check_agreement(weir_status status, std::uint64_t number);

private:
    std::array<std::atomic<std::uint64_t>, 64> verdicts_{};
};

/// One wait, in either form. It ends once, and `judge` gets the outcome.
class Wait : public Duty {
public:
    using Judge = std::function<void(weir_status, const weir_round&)>;
    using Blocking = std::function<weir_status(std::int64_t timeout, weir_round*)>;
    using Async = std::function<weir_status(std::int64_t, weir_round_fn, void*, weir_ticket*)>;

    /// Waits in a random way: briefly, by callback, or for ever on another thread.
    static void start(Rounds& object, const Blocking& blocking, const Async& async,
                      const Judge& judge = {});

private:
    Wait(Rounds& object, Judge judge);
    void block(const Blocking& blocking, std::int64_t timeout);
    void settle(weir_status status, const weir_round& round);

    Rounds& object_;
    const Judge judge_;
};

/// Starts a wait with `function` or its callback form, which take the same first arguments.
#define START_WAIT(object, judge, function, ...)                                              \
    Wait::start(                                                                              \
        object, [=](auto... rest) { return CALL_ON_ROUNDS(function(__VA_ARGS__, rest...)); }, \
        [=](auto... rest) { return CALL_ON_ROUNDS(function##_async(__VA_ARGS__, rest...)); }, \
        judge)

}  // namespace soak
