// A private embedding server, for the demo and the benchmark.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace client {

class ServerProcess {
public:
    /// Starts the embedding_server beside this program on a free port of 127.0.0.1, and waits
    /// until it listens. Throws if it does not start.
    explicit ServerProcess(std::vector<std::string> flags = {});
    ServerProcess(const ServerProcess&) = delete;
    ServerProcess& operator=(const ServerProcess&) = delete;
    ~ServerProcess();

    [[nodiscard]] int port() const { return port_; }

private:
    void stop() const;

    pid_t pid_ = -1;
    int port_ = 0;
};

}  // namespace client
