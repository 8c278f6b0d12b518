// A blocking client with one connection, for the demos and the benchmarks.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "http/message.hpp"

namespace http {

/// Every call throws std::runtime_error if the server gives no answer.
class Client {
public:
    using OnEvent = std::function<void(std::string_view data)>;

    /// Connects to that port of 127.0.0.1. It sends `key` as its bearer key, unless that is empty.
    explicit Client(int port, std::string key = {});
    ~Client();

    Response get(const std::string& target);
    Response post(const std::string& target, std::string json);

    /// A post whose server-sent events go to `on_event` as they come. Each must be of one line.
    Response stream(const std::string& target, std::string json, const OnEvent& on_event);

    /// Any thread may call this. The call in progress then throws, as does every later one.
    void hang_up();

private:
    struct Link;
    std::unique_ptr<Link> link_;
};

}  // namespace http
