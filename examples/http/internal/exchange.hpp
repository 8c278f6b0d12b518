// What a Reply, on any thread, shares with its connection, on the event loop.
#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <mutex>
#include <optional>
#include <string>

#include "http/reply.hpp"

namespace http {

/// A connection, as other threads may call it. Each call only queues something.
class Channel {
public:
    /// Has the connection look for new output.
    virtual void wake() = 0;
    virtual void post(std::function<void()> task) = 0;
    virtual void post_after(std::chrono::nanoseconds delay, std::function<void()> task) = 0;

protected:
    ~Channel() = default;
};

/// What the handler has given and the connection has not yet taken: a response, or else events.
struct Output {
    std::optional<Response> response;
    std::string events;
    bool is_last = false;
};

/// The lock is held across each call of the channel, so after `detach` nothing touches the
/// connection or the server again. That is why a Reply may outlive both.
class Exchange {
public:
    explicit Exchange(Channel& channel) : channel_(&channel) {}

    // For the connection.

    Output take_output();
    std::size_t waiting_bytes();
    void tell(Pace pace);
    /// Parts it from the connection. If the reply has not ended, that is a hang-up.
    void detach();

private:
    friend class Reply;

    /// Calls `action` with the channel, under the lock, unless the reply has ended.
    template <class Action>
    void if_open(Action action) {
        const std::lock_guard lock(mutex_);
        if (!has_ended_) action(*channel_);
    }

    bool is_open();
    void respond(Response response);

    std::mutex mutex_;
    Channel* const channel_;
    Output output_;
    bool is_stream_ = false;
    bool has_ended_ = false;
    bool has_hung_up_ = false;
    std::function<void()> on_hang_up_;
    std::function<void(Pace)> on_pace_;
};

}  // namespace http
