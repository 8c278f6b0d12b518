// A private server, for a demo or a benchmark.
#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace http {

class ServerProcess {
public:
    /// Starts the program `name` beside this one on a free port of 127.0.0.1, and waits
    /// until it listens. Throws if it does not start.
    ServerProcess(const std::string& name, std::vector<std::string> flags);
    ServerProcess(const ServerProcess&) = delete;
    ServerProcess& operator=(const ServerProcess&) = delete;
    ~ServerProcess();

    [[nodiscard]] int port() const { return port_; }

private:
    void stop() const;

    pid_t pid_ = -1;
    int port_ = 0;
};

}  // namespace http
