// The HTTP side: sockets, routes and statuses.
#pragma once

#include <memory>
#include <string>
#include <thread>

#include "insight.hpp"
#include "options.hpp"
#include "service.hpp"

namespace httplib {
class Server;
}

namespace server {

class HttpServer {
public:
    /// Serves from its own threads until destroyed. Throws if it cannot listen.
    HttpServer(Service& service, const Options& options);
    HttpServer(const HttpServer&) = delete;
    HttpServer& operator=(const HttpServer&) = delete;
    /// Refuses new connections, and waits until every open request has its answer.
    ~HttpServer();

    [[nodiscard]] const std::string& url() const { return url_; }

private:
    Insight insight_;
    std::unique_ptr<httplib::Server> http_;
    std::string url_;
    std::thread listener_;
};

}  // namespace server
