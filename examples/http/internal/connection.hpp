// One client's socket, on the event loop.
//
// A connection is idle, receives a request, answers it, and is idle again. It goes on reading while
// it answers, because that is how it learns of a hang-up. One timer bounds whatever it is waiting
// for the client to do. While it waits for its handler there is no limit: that is the handler's.
#pragma once

#include <array>
#include <atomic>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <list>
#include <memory>
#include <string>

#include "http/internal/exchange.hpp"
#include "http/internal/wire.hpp"
#include "http/server.hpp"

namespace http {

namespace asio = boost::asio;
using Tcp = asio::ip::tcp;
using ErrorCode = boost::system::error_code;

class Connection;
using Connections = std::list<std::shared_ptr<Connection>>;

/// What the connections of one server share.
struct Shared {
    Shared(Routes all, ServerOptions chosen, unsigned helper_count)
        : routes(std::move(all)), options(std::move(chosen)), helpers(helper_count) {}

    const Routes routes;
    const ServerOptions options;
    /// The bytes of all bodies that no handler has finished with.
    std::atomic<std::size_t> buffered{0};
    asio::io_context loop{1};
    asio::thread_pool helpers;

    // Only the event loop touches these.

    /// The open ones. Each moves to the end when it becomes idle.
    Connections connections;
    bool is_stopping = false;
};

class Connection final : public Channel, public std::enable_shared_from_this<Connection> {
public:
    static void open(Shared& shared, Tcp::socket socket);
    Connection(Shared& shared, Tcp::socket socket);

    /// Closes it now if it has no request, and otherwise after the answer.
    void stop();
    void close();
    [[nodiscard]] bool has_idled_for(std::chrono::nanoseconds time) const;

    void wake() override;
    void post(std::function<void()> task) override;
    void post_after(std::chrono::nanoseconds delay, std::function<void()> task) override;

private:
    /// It lingers after its last reply if the client may still be sending. To close at once would
    /// reset the connection, and the client could lose the reply.
    enum class Phase { idle, receiving, answering, lingering, closed };
    class Incoming;

    /// The reply that is being sent.
    struct Answer {
        std::shared_ptr<Exchange> exchange;
        Framing framing;
        bool is_stream = false;
        bool is_whole = false;
        Pace pace = Pace::caught_up;
    };

    void read();
    void on_read(ErrorCode error, std::size_t count);
    void receive();
    void dispatch(const std::shared_ptr<Incoming>& incoming);
    void refuse(const ApiError& error);

    Reply begin_answer(Framing framing);
    void send_output();
    void send_events(const Output& output);
    void set_pace(Pace pace);
    void end_answer();
    void write(std::string bytes);
    void write_rest();
    void on_written(ErrorCode error, std::size_t count);

    void enter(Phase phase);
    void count_progress(std::size_t bytes);
    void renew_deadline();
    void on_deadline();

    Shared& shared_;
    Connections::iterator place_;
    /// Keeps the loop running while the connection waits for nothing but its handler.
    asio::executor_work_guard<asio::io_context::executor_type> work_;
    Tcp::socket socket_;
    Phase phase_ = Phase::idle;

    asio::steady_timer deadline_;
    std::size_t bytes_since_renewal_ = 0;
    /// For post_after.
    asio::steady_timer delay_;

    std::array<char, 4096> buffer_;
    bool is_reading_ = false;
    /// Read and not yet parsed.
    std::string input_;
    std::shared_ptr<Incoming> incoming_;
    bool has_refused_ = false;

    Answer answer_;
    /// Not empty exactly while a write is under way.
    std::string output_;
    std::size_t written_ = 0;
};

}  // namespace http
