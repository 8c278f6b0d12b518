// The way back to one client.
#pragma once

#include <chrono>
#include <functional>
#include <memory>
#include <string_view>

#include "http/api_error.hpp"
#include "http/message.hpp"

namespace http {

class Exchange;

enum class Pace { slow, caught_up };

/// Copies stand for the same reply. Any thread may call it, and no call waits for the client.
///
/// A reply ends with `send`, `fail` or `end_events`, or when the client hangs up. Later calls do
/// nothing, even once the server is gone. If the last copy is dropped first, the client gets a 500.
class Reply {
public:
    using Task = std::function<void(const Reply&)>;

    explicit Reply(const std::shared_ptr<Exchange>& exchange);

    void send(Response response) const;

    /// After an event the status has been sent, so the error then goes as the last event.
    void fail(const ApiError& error) const;

    /// Sends one server-sent event. The first begins the stream, with the status 200.
    void send_event(std::string_view data) const;
    void end_events() const;

    /// Runs `task` on a helper thread, after those that wait, unless the reply has ended by then.
    /// An exception from it fails the reply. Split long work into tasks that each post the next.
    void post(Task task) const;

    /// Posts `task` after `delay`, or as soon as the server begins to stop. A reply has one
    /// timer, so an earlier task that is still delayed is posted at once.
    void post_after(std::chrono::nanoseconds delay, Task task) const;

    // The two notices run on the event loop, one at a time, so they must be quick and must not
    // throw. They hold no lock, and are destroyed when the client has its reply or has gone.

    /// Runs once if the client goes, or is cut off for not reading, before the reply has ended. If
    /// that has happened already, it runs inside this call.
    void on_hang_up(std::function<void()> notice) const;

    /// Hears `slow` when events pile up because the client does not read them, and `caught_up` when
    /// all have been sent, in turns. Events are kept meanwhile, so the handler should pause between
    /// the two. Set it before the first event.
    void on_pace(std::function<void(Pace)> notice) const;

    /// Runs `task` on this thread, as `post` would on a helper.
    void run(const Task& task) const;

private:
    std::shared_ptr<Exchange> exchange_;
};

}  // namespace http
