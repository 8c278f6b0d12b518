// An HTTP/1.1 server on Boost's Asio and Beast, which no header of this layer exposes.
//
// One thread, the event loop, reads and writes every socket, and a few helper threads do the work
// that takes time. So a connection or a waiting request costs some memory, and no thread.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "http/routes.hpp"

namespace http {

struct ServerOptions {
    using Duration = std::chrono::milliseconds;

    std::string host = "127.0.0.1";
    /// 0 picks a free one.
    std::uint32_t port = 8080;

    /// The largest body, both as it is sent and once decompressed.
    std::size_t max_body = std::size_t{8} << 20U;
    /// A body above 64 KiB is refused with a 429 if other bodies, which are arriving or wait for
    /// their handlers, already take more than this.
    std::size_t max_buffered = std::size_t{256} << 20U;

    /// How long a connection may have no request.
    Duration idle_timeout = std::chrono::minutes(10);
    /// How long a client may take to send each 16 KiB of a request.
    Duration receive_timeout = std::chrono::seconds(30);
    /// How long a client may take to read each 16 KiB of a reply.
    Duration send_timeout = std::chrono::minutes(2);
    /// Once the server is stopping, this shortens the last two, and a request gets it only once.
    Duration stop_timeout = std::chrono::seconds(5);
};

class Server {
public:
    /// Serves from its own threads until it is destroyed. Throws if it cannot listen.
    Server(Routes routes, const ServerOptions& options);
    Server(const Server&) = delete;
    Server& operator=(const Server&) = delete;
    /// Closes the port and the idle connections, and waits until every open request has its answer
    /// or has lost its client. No handler, task or notice runs after that.
    ~Server();

    [[nodiscard]] std::string url() const;

private:
    class Loop;
    std::unique_ptr<Loop> loop_;
};

}  // namespace http
