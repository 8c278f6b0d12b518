// Seeing inside the server: metrics, the state dump, traces and the page.
#pragma once

#include <condition_variable>
#include <mutex>
#include <string>

#include "service.hpp"

namespace httplib {
class Server;
}

namespace server {

class Insight {
public:
    /// Adds the routes. It must outlive the serving.
    void add_routes(httplib::Server& http, const Service& service);

    /// Ends a trace early, so that it does not hold up a shutdown.
    void close();

private:
    std::string record_trace(const std::string& seconds);

    std::mutex mutex_;
    std::condition_variable closing_;
    bool closed_ = false;
};

}  // namespace server
