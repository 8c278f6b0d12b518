#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <functional>
#include <future>
#include <string>
#include <thread>
#include <vector>

#include <weir/grpc.hpp>

#include "harness.h"

using namespace std::chrono_literals;
using weir::forever;
using weir::GrpcCall;
using weir::GrpcClient;
using weir::GrpcServer;
using weir::GrpcServerOptions;
using weir::MemberId;
using weir::RoundKind;
using weir::this_round;
using Ids = std::vector<MemberId>;

/// Shows the reply's message if it failed.
#define CHECK_SERVED(...) CHECK_STR_EQ(describe(__VA_ARGS__).c_str(), "WEIR_OK ")
std::string describe(const weir::GrpcReply& reply);

/// What `body` throws; empty if nothing.
std::string complaint_of(const std::function<void()>& body);

std::string loopback(int port);
std::string read_file(const std::string& path);
GrpcClient joined(const std::string& address, MemberId id, const weir::GrpcSecurity& security = {});

/// Adds a phase that adds 1 to `count`, and replies with the sum.
void register_counter(GrpcServer& server, const char* phase, bool gated, std::atomic<int>& count);

inline std::future<weir::GrpcReply> in_background(std::function<weir::GrpcReply()> call) {
    return std::async(std::launch::async, std::move(call));
}

class TemporaryFolder {
public:
    TemporaryFolder();
    ~TemporaryFolder() { std::filesystem::remove_all(path_); }
    std::string operator/(const std::string& name) const { return path_ + "/" + name; }

private:
    std::string path_;
};

/// Waits until a server has saved its port.
std::string address_in(const std::string& port_file);

/// Runs `body` in a process of its own. Make it before anything of Weir's or gRPC's, since neither
/// survives a fork.
class Child {
public:
    explicit Child(const std::function<void()>& body);
    Child(const Child&) = delete;
    ~Child();

    /// Returns once it has stopped or died, if that is what the signal does.
    void signal(int number);
    bool succeeds();

private:
    pid_t pid_;
};

/// Passes one connection at a time on to a port of 127.0.0.1, and can lose what comes back.
class Relay {
public:
    explicit Relay(int server_port);
    ~Relay();

    std::string address() const { return loopback(port_); }
    void lose_replies() { is_losing_ = true; }
    /// Cuts the connection. The next one loses nothing.
    void cut();

private:
    void run(int server_port);
    void pass_on(int client, int server);

    int listener_;
    int port_ = 0;
    std::atomic<bool> is_losing_{false};
    std::atomic<bool> must_cut_{false};
    std::thread thread_;
};
