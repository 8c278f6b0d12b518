// SPDX-License-Identifier: Apache-2.0
// A coordinator and a monitor that are served over gRPC, and their client. Link weir::grpc.
// weir/grpc.h is the same for C.
//
// Every method may be called from any thread. Bad options and failures to listen or to write a
// file throw weir::Error; what becomes of a call is a value.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <weir/coordinator.hpp>
#include <weir/monitor.hpp>

namespace weir {

/// Loopback needs none of this. Certificates and keys are PEM text, not paths.
struct GrpcSecurity {
    /// This side's own chain and key. They turn on TLS for a server.
    std::string certificate;
    std::string private_key;
    /// Who must have signed the other side's certificate. It turns on TLS for a client, and makes
    /// a server demand client certificates.
    std::string trusted_ca;
    /// A secret that every call must carry: 16 to 1,024 visible ASCII characters.
    std::string token;
    /// Allows any address without the above. Whoever can reach the port can then join.
    bool insecure = false;
};

/// What a handler gets. The client receives `reply` even if the handler throws.
struct GrpcCall {
    std::string request;
    std::string reply;
};

struct GrpcServerOptions {
    /// Any but a loopback address needs TLS with a token or client certificates, or `insecure`.
    std::string host = "127.0.0.1";
    /// 0 picks a free port.
    int port = 0;
    GrpcSecurity security;
    /// Decides who may have an id. `name` is the common name in the client's certificate, if any.
    /// It runs on gRPC's threads, so keep it brief. By default any free id may be taken.
    std::function<bool(MemberId member, const std::string& name)> may_join;

    /// Its members count from the first round, even before they connect. Others can join too.
    CoordinatorOptions coordinator;
    /// Also serves a monitor. Every client that joins is one of its members.
    std::optional<MonitorOptions> monitor;

    /// A client that has joined is named missing after this much silence, and at most an eighth
    /// more. From 100 ms to 24 hours.
    std::chrono::milliseconds silence_limit = std::chrono::seconds(10);
    /// Whether it is then made to leave.
    bool evict_missing = false;
    /// Runs before any eviction, on the one thread that watches all clients.
    std::function<void(MemberId)> on_missing;

    /// At most 65,536.
    std::size_t max_clients = 4096;
    /// For a request as a whole, and for a reply's body. From 1 KiB to 1 GiB.
    std::size_t max_message_bytes = std::size_t{4} << 20;
    /// For all that gRPC has received and not handed over. Past it, gRPC ends calls, which clients
    /// repeat. At least 4 times `max_message_bytes`; 0 means 256 MiB, or that if it is more.
    std::size_t max_buffer_bytes = 0;
    /// These threads pass requests to the coordinator, and may run the handlers of a phase whose
    /// `max_running` is 1. There can be from 1 to 1,024.
    std::size_t handler_thread_count = 4;
};

class GrpcServer {
public:
    /// Checks the options. Nobody can connect until `start`, so add the phases first.
    explicit GrpcServer(GrpcServerOptions options = {});
    GrpcServer(GrpcServer&&) noexcept;
    GrpcServer& operator=(GrpcServer&&) noexcept;
    /// Closes, waits for running handlers, and gives the last replies a second to leave. So it must
    /// not run inside a handler or a callback.
    ~GrpcServer();

    /// The host's side: add phases, open phases, wait for arrivals and readers.
    Coordinator<GrpcCall>& coordinator();
    /// Throws if the options had none.
    Monitor& monitor();

    /// Starts to listen, and gives the port.
    int start();
    /// Writes the port and a newline to `path`. A reader sees the old file or the whole new one.
    void save_port(const std::string& path) const;

    /// Publishes a variable that clients can read, and gives its version. They cannot read those
    /// published on the coordinator itself, which are objects and not bytes.
    Result<std::uint64_t> publish(const std::string& name, std::string value);

    /// Those who are silent and have not been evicted, in ascending order.
    std::vector<MemberId> missing() const;
    /// Makes a client leave. It may join again.
    Status evict(MemberId member);

    /// Ends every wait, here and in the clients, with Status::closed, and refuses new calls. It
    /// does not block.
    void close();

private:
    class State;
    std::unique_ptr<State> state_;
};

/// How a client's call ended. True if it succeeded.
struct [[nodiscard]] GrpcReply : Round {
    /// Why not.
    std::string message;
    /// The handler's reply, or the variable's value.
    std::string body;
    /// The variable's version.
    std::uint64_t version = 0;
};

/// One member. It has a connection of its own, and a thread that sends its heartbeats.
///
/// A timeout covers the whole call, network included. Within it a call survives lost connections,
/// and takes effect once. It ends with Status::removed if the client has been evicted, and with
/// Status::closed if the server has closed or been silent for its own silence limit.
///
/// All but `leave` take turns: a client makes one request at a time. One whose timeout passes
/// before its turn ends with Status::full.
class GrpcClient {
public:
    /// `address` is "host:port". Any but a loopback host needs TLS or `insecure`. This does not
    /// connect yet.
    GrpcClient(const std::string& address, MemberId member, const GrpcSecurity& security = {});
    GrpcClient(GrpcClient&&) noexcept;
    GrpcClient& operator=(GrpcClient&&) noexcept;
    /// Leaves, if that takes less than a second.
    ~GrpcClient();

    /// Waits for the server and joins, leaving first if need be. `number` is the coordinator's
    /// round from which the client counts. Status::already_exists while another process has the id
    /// and is not missing.
    GrpcReply join(Timeout timeout);
    GrpcReply leave(Timeout timeout);

    /// Runs the handler of `phase` with `body`. `round` may be `this_round`.
    GrpcReply dispatch(const std::string& phase, std::uint64_t round, std::string body,
                       Timeout timeout);
    /// Waits until `phase` is open, and arrives. `round` may be `this_round`.
    GrpcReply arrive(const std::string& phase, std::uint64_t round, Timeout timeout);
    /// Waits for a version of `name` above `after_version`, reads it and marks it read.
    GrpcReply read(const std::string& name, std::uint64_t after_version, Timeout timeout);
    /// Arrives in this client's next round of the monitor, and waits until that has ended.
    GrpcReply arrive_and_wait(RoundKind kind, Timeout timeout);

    /// Repeats the last of those four. After Status::timeout it may or may not have taken effect;
    /// after this succeeds it has, once.
    GrpcReply retry(Timeout timeout);

private:
    class State;
    std::unique_ptr<State> state_;
};

}  // namespace weir
