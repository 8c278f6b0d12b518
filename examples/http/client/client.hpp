// A blocking client with one connection, for the demos and the benchmarks.
#pragma once

#include <memory>
#include <string>

#include "http/message.hpp"

namespace http {

/// Every call throws std::runtime_error if the server gives no answer.
class Client {
public:
    /// Connects to that port of 127.0.0.1.
    explicit Client(int port);
    ~Client();

    Response get(const std::string& target);
    Response post(const std::string& target, std::string json);

private:
    struct Link;
    std::unique_ptr<Link> link_;
};

}  // namespace http
