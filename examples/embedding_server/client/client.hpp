// A private embedding server, and one connection to it.
#pragma once

#include <cstddef>
#include <map>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "http/client/client.hpp"
#include "http/client/server_process.hpp"

namespace client {

using Embedding = std::vector<float>;

struct ServerProcess : http::ServerProcess {
    explicit ServerProcess(std::vector<std::string> flags = {})
        : http::ServerProcess("embedding_server", std::move(flags)) {}
};

/// The cosine of the angle between two embeddings: 1 if they are the same.
float similarity(const Embedding& a, const Embedding& b);

/// The server answered with an error, and this is its message.
struct Refused : std::runtime_error {
    using std::runtime_error::runtime_error;
};

class Client {
public:
    explicit Client(const ServerProcess& server) : http_(server.port()) {}

    /// Throws Refused, or std::runtime_error if there is no answer.
    std::vector<Embedding> embed(const std::vector<std::string>& texts);

    /// How many batches have run with each number of texts.
    std::map<std::size_t, std::size_t> batch_sizes();

    /// The counters of a server with a memory limit, by name.
    std::map<std::string, std::size_t> memory_stats();

private:
    http::Client http_;
};

}  // namespace client
