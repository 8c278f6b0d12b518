#include "http/internal/connection.hpp"

#include <algorithm>
#include <boost/asio/post.hpp>
#include <optional>
#include <utility>

namespace http {
namespace {

using Clock = asio::steady_timer::clock_type;

/// A client that moves this much earns a new deadline. One that trickles does not.
constexpr std::size_t progress_bytes = 16 << 10;
/// With this much of later requests in hand, reading waits until the present one is answered.
constexpr std::size_t max_read_ahead = 64 << 10;
/// A body up to this size is taken even if large ones have used up `max_buffered`.
constexpr std::size_t small_body = 64 << 10;
/// A client is slow when the socket is full and this much more waits.
constexpr std::size_t slow_backlog = 16 << 10;
/// Left alone, the kernel would take megabytes of a stream before the socket was full.
constexpr int stream_socket_bytes = 32 << 10;

}  // namespace

/// A request from its first byte until its handler has returned, and its share of `buffered`.
class Connection::Incoming {
public:
    explicit Incoming(Shared& shared) : reader(shared.options.max_body), shared_(shared) {}
    Incoming(const Incoming&) = delete;
    Incoming& operator=(const Incoming&) = delete;
    ~Incoming() { shared_.buffered -= counted_; }

    void read(std::string& input) {
        reader->read(input);
        const std::size_t size = reader->body_bytes();
        const std::size_t total = shared_.buffered += size - std::exchange(counted_, size);
        if (size > small_body && total - size > shared_.options.max_buffered) {
            throw ApiError(failure::too_many_requests,
                           "the server is receiving too many large requests; try again soon");
        }
    }

    /// Dropped as soon as the request is whole, because it holds the client's key.
    std::optional<RequestReader> reader;
    Received received;

private:
    Shared& shared_;
    std::size_t counted_ = 0;
};

void Connection::open(Shared& shared, Tcp::socket socket) {
    ErrorCode ignored;
    // With Nagle's algorithm an event would wait for the acknowledgement of the one before.
    socket.set_option(Tcp::no_delay(true), ignored);
    const auto connection = std::make_shared<Connection>(shared, std::move(socket));
    connection->place_ = shared.connections.insert(shared.connections.end(), connection);
    connection->enter(Phase::idle);
    connection->read();
    if (shared.is_stopping) connection->stop();
}

Connection::Connection(Shared& shared, Tcp::socket socket)
    : shared_(shared),
      work_(shared.loop.get_executor()),
      socket_(std::move(socket)),
      deadline_(shared.loop),
      delay_(shared.loop) {}

void Connection::stop() {
    ErrorCode ignored;
    if (phase_ == Phase::idle && socket_.available(ignored) == 0) return close();
    delay_.cancel();
    renew_deadline();
}

void Connection::close() {
    if (phase_ == Phase::closed) return;
    const auto self = shared_from_this();
    shared_.connections.erase(place_);
    enter(Phase::closed);
    ErrorCode ignored;
    socket_.close(ignored);
    delay_.cancel();
    work_.reset();
    incoming_.reset();
    if (const auto exchange = std::exchange(answer_.exchange, nullptr)) exchange->detach();
}

bool Connection::has_idled_for(std::chrono::nanoseconds time) const {
    return phase_ == Phase::idle &&
           deadline_.expiry() - shared_.options.idle_timeout + time <= Clock::now();
}

// Receiving

void Connection::read() {
    const bool is_far_ahead = phase_ == Phase::answering && input_.size() >= max_read_ahead;
    if (is_reading_ || is_far_ahead || phase_ == Phase::closed) return;
    is_reading_ = true;
    socket_.async_read_some(asio::buffer(buffer_),
                            [self = shared_from_this()](ErrorCode error, std::size_t count) {
                                self->on_read(error, count);
                            });
}

void Connection::on_read(ErrorCode error, std::size_t count) {
    is_reading_ = false;
    if (error || phase_ == Phase::closed) return close();
    if (!has_refused_ && phase_ != Phase::lingering) input_.append(buffer_.data(), count);
    if (phase_ == Phase::receiving && !shared_.is_stopping) count_progress(count);
    if (phase_ == Phase::idle || phase_ == Phase::receiving) receive();
    read();
}

void Connection::receive() {
    try {
        if (phase_ == Phase::idle) {
            enter(Phase::receiving);
            incoming_ = std::make_shared<Incoming>(shared_);
        }
        incoming_->read(input_);
        if (incoming_->reader->is_done()) return dispatch(std::exchange(incoming_, nullptr));
        if (incoming_->reader->take_expectation()) write(std::string(continue_bytes));
    } catch (const ApiError& error) {
        refuse(error);
    } catch (const std::exception& error) {
        refuse({failure::internal, error.what()});
    }
}

void Connection::dispatch(const std::shared_ptr<Incoming>& incoming) {
    incoming->received = incoming->reader->take();
    incoming->reader.reset();
    const auto handle = [&shared = shared_, incoming](const Reply& reply) {
        const Request& request = incoming->received.request;
        const Handler& handler = shared.routes.find(request);
        if (request.method == "POST") decompress(incoming->received, shared.options.max_body);
        handler(request, reply);
    };
    const Reply reply = begin_answer(incoming->received.framing);
    if (incoming->received.request.method == "POST") {
        reply.post(handle);
    } else {
        reply.run(handle);
    }
}

/// There is no telling where the next request would begin, so this is the connection's last reply.
void Connection::refuse(const ApiError& error) {
    has_refused_ = true;
    incoming_.reset();
    input_.clear();
    begin_answer({}).fail(error);
}

// Answering

void Connection::wake() {
    asio::post(shared_.loop, [self = shared_from_this()] { self->send_output(); });
}

void Connection::post(std::function<void()> task) {
    asio::post(shared_.helpers, std::move(task));
}

void Connection::post_after(std::chrono::nanoseconds delay, std::function<void()> task) {
    // The task is posted however the wait ends. It does nothing if its reply has ended by then.
    asio::post(shared_.loop, [self = shared_from_this(), delay, task = std::move(task)] {
        if (self->shared_.is_stopping || self->phase_ != Phase::answering) return self->post(task);
        self->delay_.expires_after(delay);
        self->delay_.async_wait([self, task](ErrorCode /*cancelled*/) { self->post(task); });
    });
}

Reply Connection::begin_answer(Framing framing) {
    answer_ = {std::make_shared<Exchange>(*this), framing};
    enter(Phase::answering);
    return Reply(answer_.exchange);
}

void Connection::send_output() {
    if (phase_ != Phase::answering) return;
    if (!output_.empty()) {
        const std::size_t backlog = output_.size() - written_ + answer_.exchange->waiting_bytes();
        if (answer_.is_stream && backlog > slow_backlog) set_pace(Pace::slow);
        return;
    }
    if (!answer_.is_whole) {
        const Output output = answer_.exchange->take_output();
        answer_.is_whole = output.is_last;
        answer_.framing.keeps_alive &= !shared_.is_stopping;
        if (output.response) {
            write(encode_response(*output.response, answer_.framing));
        } else if (!output.events.empty() || output.is_last) {
            send_events(output);
        }
    }
    if (!output_.empty()) return;
    if (answer_.is_whole) return end_answer();
    set_pace(Pace::caught_up);
}

void Connection::send_events(const Output& output) {
    std::string head;
    if (!std::exchange(answer_.is_stream, true)) {
        ErrorCode ignored;
        socket_.set_option(Tcp::socket::send_buffer_size(stream_socket_bytes), ignored);
        answer_.framing.keeps_alive &= answer_.framing.has_chunks;
        head = encode_stream_head(answer_.framing);
    }
    write(head + encode_events(output.events, output.is_last, answer_.framing));
}

void Connection::set_pace(Pace pace) {
    if (std::exchange(answer_.pace, pace) != pace) answer_.exchange->tell(pace);
}

void Connection::end_answer() {
    std::exchange(answer_.exchange, nullptr)->detach();
    delay_.cancel();
    if (answer_.framing.keeps_alive && !shared_.is_stopping) {
        shared_.connections.splice(shared_.connections.end(), shared_.connections, place_);
        enter(Phase::idle);
        input_.shrink_to_fit();
        if (!input_.empty()) receive();
    } else if (has_refused_ || !input_.empty()) {
        ErrorCode ignored;
        socket_.shutdown(Tcp::socket::shutdown_send, ignored);
        enter(Phase::lingering);
    } else {
        close();
    }
    read();
}

void Connection::write(std::string bytes) {
    if (bytes.empty()) return;
    output_ = std::move(bytes);
    written_ = 0;
    renew_deadline();
    write_rest();
}

void Connection::write_rest() {
    socket_.async_write_some(asio::buffer(output_) + written_,
                             [self = shared_from_this()](ErrorCode error, std::size_t count) {
                                 self->on_written(error, count);
                             });
}

void Connection::on_written(ErrorCode error, std::size_t count) {
    if (error || phase_ == Phase::closed) return close();
    written_ += count;
    if (written_ < output_.size()) {
        count_progress(count);
        write_rest();
    } else {
        // A swap frees the memory, which for a large reply is megabytes.
        std::string().swap(output_);
        renew_deadline();
    }
    send_output();
}

// Deadlines

void Connection::enter(Phase phase) {
    phase_ = phase;
    renew_deadline();
}

void Connection::count_progress(std::size_t bytes) {
    bytes_since_renewal_ += bytes;
    if (bytes_since_renewal_ >= progress_bytes) renew_deadline();
}

void Connection::renew_deadline() {
    bytes_since_renewal_ = 0;
    if (phase_ == Phase::closed || (phase_ == Phase::answering && output_.empty())) {
        deadline_.expires_at(Clock::time_point::max());
        return;
    }
    const ServerOptions& options = shared_.options;
    const auto limit = phase_ == Phase::idle        ? options.idle_timeout
                       : phase_ == Phase::answering ? options.send_timeout
                                                    : options.receive_timeout;
    deadline_.expires_after(shared_.is_stopping ? std::min(limit, options.stop_timeout) : limit);
    deadline_.async_wait([self = shared_from_this()](ErrorCode /*cancelled*/) {
        // A wait that had already ended cannot be cancelled, so the time decides.
        if (self->deadline_.expiry() <= Clock::now()) self->on_deadline();
    });
}

void Connection::on_deadline() {
    if (phase_ != Phase::receiving) return close();
    refuse({failure::request_timeout, "the request did not arrive in time"});
}

}  // namespace http
