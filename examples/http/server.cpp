#include "http/server.hpp"

#include <algorithm>
#include <boost/asio/post.hpp>
#include <stdexcept>
#include <thread>

#include "common/cores.hpp"
#include "http/internal/connection.hpp"

namespace http {

using namespace std::chrono_literals;

class Server::Loop {
public:
    Loop(Routes routes, const ServerOptions& options)
        // With two helpers or more, one long task leaves another for the short ones.
        : shared_(std::move(routes), options, std::clamp(common::usable_cores(), 2U, 8U)) {
        listen(options);
        accept();
        thread_ = std::thread([this] { shared_.loop.run(); });
    }

    /// The loop runs out of work when the last connection has closed.
    ~Loop() {
        asio::post(shared_.loop, [this] { stop(); });
        thread_.join();
        shared_.helpers.join();
    }

    [[nodiscard]] const std::string& url() const { return url_; }

private:
    void listen(const ServerOptions& options) {
        const std::string port = std::to_string(options.port);
        ErrorCode error;
        const auto addresses = Tcp::resolver(shared_.loop).resolve(options.host, port, error);
        std::string cause = "unknown host";
        for (const auto& address : addresses) {
            try {
                acceptor_ = Tcp::acceptor(shared_.loop, address.endpoint());
                const bool is_v6 = options.host.find(':') != std::string::npos;
                url_ = "http://" + (is_v6 ? "[" + options.host + "]" : options.host) + ":" +
                       std::to_string(acceptor_.local_endpoint().port());
                return;
            } catch (const boost::system::system_error& failure) {
                cause = failure.code().message();
            }
        }
        throw std::runtime_error("cannot listen on " + options.host + " port " + port + ": " +
                                 cause);
    }

    void accept() {
        if (shared_.is_stopping) return;
        acceptor_.async_accept([this](ErrorCode error, Tcp::socket socket) {
            if (error == asio::error::operation_aborted) return;
            if (!error) {
                Connection::open(shared_, std::move(socket));
            } else if (error != asio::error::no_descriptors || !close_longest_idle()) {
                // The cause is a shortage that lasts a while, so trying again at once would spin.
                pause_.expires_after(50ms);
                return pause_.async_wait([this](ErrorCode /*cancelled*/) { accept(); });
            }
            accept();
        });
    }

    /// Makes room for a new client when no file descriptor is left. A connection that is only a
    /// moment old is spared, because its request is probably on its way.
    bool close_longest_idle() {
        const auto& all = shared_.connections;
        const auto found = std::find_if(all.begin(), all.end(),
                                        [](const auto& it) { return it->has_idled_for(1s); });
        if (found == all.end()) return false;
        (*found)->close();
        return true;
    }

    void stop() {
        shared_.is_stopping = true;
        acceptor_.close();
        // A copy, because a connection that closes leaves the list.
        for (const auto& connection : Connections(shared_.connections)) {
            connection->stop();
        }
    }

    Shared shared_;
    Tcp::acceptor acceptor_{shared_.loop};
    asio::steady_timer pause_{shared_.loop};
    std::string url_;
    std::thread thread_;
};

Server::Server(Routes routes, const ServerOptions& options)
    : loop_(std::make_unique<Loop>(std::move(routes), options)) {}

Server::~Server() = default;

std::string Server::url() const {
    return loop_->url();
}

}  // namespace http
