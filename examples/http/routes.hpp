// Which handler answers which request.
#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "http/message.hpp"
#include "http/reply.hpp"

namespace http {

/// Ends the reply, or keeps a copy of it to end later. An exception from it fails the reply. The
/// request lasts for the call.
using Handler = std::function<void(const Request&, const Reply&)>;

/// A path that ends in * matches every longer path that starts as it does.
class Routes {
public:
    /// A client that asks for an unknown route is told to try `suggestions`.
    explicit Routes(std::string suggestions) : suggestions_(std::move(suggestions)) {}

    /// The handler runs on the event loop, so that it answers however busy the helper threads are.
    /// It must be quick, or post its work. It answers HEAD too.
    void get(std::string path, Handler handler);

    /// The handler runs on one of a few helper threads. It may compute, but must not wait.
    void post(std::string path, Handler handler);

    /// Throws an ApiError if there is none.
    [[nodiscard]] const Handler& find(const Request& request) const;

private:
    struct Route {
        std::string method;
        std::string path;
        Handler handler;
    };

    std::string suggestions_;
    std::vector<Route> routes_;
};

}  // namespace http
