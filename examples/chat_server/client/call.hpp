// One completion that runs on a thread and a connection of its own.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <future>
#include <stdexcept>
#include <string>
#include <utility>

#include "client/client.hpp"

namespace chat::client {

class Call {
public:
    Call(int port, std::string prompt, std::size_t tokens, std::string key = {})
        : connection_(port, std::move(key)),
          done_(std::async(std::launch::async, [this, prompt = std::move(prompt), tokens] {
              complete(connection_, prompt, tokens, stream_, [this](auto) { ++parts_; });
          })) {}

    ~Call() { connection_.hang_up(); }

    /// Waits for the whole answer. Throws if there is none.
    const Stream& finish() {
        done_.get();
        return stream_;
    }

    /// Waits until so many more parts of the answer have come. Throws if it ends first.
    void await_parts(std::size_t count) {
        for (const std::size_t wanted = parts_ + count; parts_ < wanted;) {
            if (done_.wait_for(std::chrono::milliseconds(10)) == std::future_status::ready) {
                done_.get();
                throw std::runtime_error("an answer ended too soon");
            }
        }
    }

    /// Hangs up, and returns what had come.
    const Stream& abandon() {
        connection_.hang_up();
        done_.wait();
        return stream_;
    }

private:
    http::Client connection_;
    Stream stream_;
    std::atomic<std::size_t> parts_ = 0;
    /// Its destructor waits for the thread, so it is the last member.
    std::shared_future<void> done_;
};

}  // namespace chat::client
