#include "http/reply.hpp"

#include <utility>

#include "http/internal/exchange.hpp"

namespace http {
namespace {

/// Each line gets its own prefix, so that no text can end the event or add a field to it.
void append_event(std::string& events, std::string_view data) {
    for (;;) {
        const std::size_t end = data.find_first_of("\r\n");
        events.append("data: ").append(data.substr(0, end)).append("\n");
        if (end == data.npos) break;
        data.remove_prefix(end + (data.substr(end, 2) == "\r\n" ? 2 : 1));
    }
    events += '\n';
}

}  // namespace

// The copies count themselves apart from the connection's share, to notice when the last one goes.
Reply::Reply(const std::shared_ptr<Exchange>& exchange)
    : exchange_(exchange.get(), [exchange](Exchange* /*same*/) {
          if (!exchange->is_open()) return;
          exchange->respond(ApiError(failure::internal, "the server lost the request").response());
      }) {}

void Reply::send(Response response) const {
    exchange_->respond(std::move(response));
}

void Reply::fail(const ApiError& error) const {
    send(error.response());
}

void Reply::send_event(std::string_view data) const {
    exchange_->if_open([&](Channel& channel) {
        exchange_->is_stream_ = true;
        append_event(exchange_->output_.events, data);
        channel.wake();
    });
}

void Reply::end_events() const {
    exchange_->if_open([&](Channel& channel) {
        exchange_->has_ended_ = exchange_->output_.is_last = true;
        channel.wake();
    });
}

void Reply::post(Task task) const {
    exchange_->if_open([&](Channel& channel) {
        channel.post([reply = *this, task = std::move(task)] { reply.run(task); });
    });
}

void Reply::post_after(std::chrono::nanoseconds delay, Task task) const {
    exchange_->if_open([&](Channel& channel) {
        channel.post_after(delay, [reply = *this, task = std::move(task)] { reply.run(task); });
    });
}

void Reply::run(const Task& task) const {
    try {
        if (exchange_->is_open()) task(*this);
    } catch (const ApiError& error) {
        fail(error);
    } catch (const std::exception& error) {
        fail({failure::internal, error.what()});
    }
}

// A notice may own a Reply, whose destructor takes the lock. So notices are swapped under the lock,
// and destroyed outside it.

void Reply::on_hang_up(std::function<void()> notice) const {
    std::unique_lock lock(exchange_->mutex_);
    if (!exchange_->has_ended_) return exchange_->on_hang_up_.swap(notice);
    const bool has_hung_up = exchange_->has_hung_up_;
    lock.unlock();
    if (has_hung_up) notice();
}

void Reply::on_pace(std::function<void(Pace)> notice) const {
    exchange_->if_open([&](Channel& /*channel*/) { exchange_->on_pace_.swap(notice); });
}

bool Exchange::is_open() {
    const std::lock_guard lock(mutex_);
    return !has_ended_;
}

void Exchange::respond(Response response) {
    if_open([&](Channel& channel) {
        if (is_stream_) {
            append_event(output_.events, response.body);
        } else {
            output_.response = std::move(response);
        }
        has_ended_ = output_.is_last = true;
        channel.wake();
    });
}

Output Exchange::take_output() {
    const std::lock_guard lock(mutex_);
    return std::exchange(output_, {});
}

std::size_t Exchange::waiting_bytes() {
    const std::lock_guard lock(mutex_);
    return output_.events.size();
}

void Exchange::tell(Pace pace) {
    std::function<void(Pace)> notice;
    if_open([&](Channel& /*channel*/) { notice = on_pace_; });
    if (notice) notice(pace);
}

void Exchange::detach() {
    std::function<void()> on_hang_up;
    std::function<void(Pace)> on_pace;
    std::unique_lock lock(mutex_);
    on_hang_up.swap(on_hang_up_);
    on_pace.swap(on_pace_);
    output_ = {};
    const bool has_hung_up = has_hung_up_ = !std::exchange(has_ended_, true);
    lock.unlock();
    if (has_hung_up && on_hang_up) on_hang_up();
}

}  // namespace http
