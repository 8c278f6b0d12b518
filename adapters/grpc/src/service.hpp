// What the server does for its clients, apart from how their calls travel.
#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>

#include <weir/queue.hpp>

#include "sessions.hpp"

namespace weir::rpc {

/// Every wait holds a reference to this, since it can end on any thread. `close` ends them all.
class Service : public std::enable_shared_from_this<Service> {
public:
    explicit Service(const GrpcServerOptions& options);

    Coordinator<GrpcCall> coordinator;
    std::optional<Monitor> monitor;

    struct Admission {
        Answer answer;
        std::uint64_t monitor_round = 0;
    };
    Admission join(MemberId id, const std::string& key);
    Answer heartbeat(const std::string& key);
    Answer leave(const std::string& key);

    /// Never blocks, and never runs a handler.
    void submit(const RequestPtr& request);
    /// Ends the request's wait, now or as soon as it has begun.
    void interrupt(Request& request);

    Result<std::uint64_t> publish(const std::string& name, std::string value);
    Status evict(MemberId id);
    std::vector<MemberId> missing() const { return sessions_.missing(); }
    void close();

    /// Starts one call. False if none came in time, or if none is left after `close`.
    bool run_handler(Timeout timeout);
    /// Returns after `close`.
    void watch_clients();

private:
    Result<FirstRounds> join_rounds(MemberId id);
    /// False if somebody else has ended it, or it was in no round.
    bool end(Session& session);

    void take(const Sessions::Steps& steps);
    void start(const RequestPtr& request);
    Result<Ticket> start_wait(const RequestPtr& request);
    void cancel_wait(const Request& request);
    GrpcReply read(const Request& request, const Result<Variable>& variable);
    void finish(Request& request, GrpcReply reply);

    const GrpcServerOptions options_;
    Sessions sessions_;
    /// Calls on their way to a handler thread. It has room for one from each session.
    Queue<RequestPtr> calls_;
    /// Stays empty: the watcher sleeps on it, and closing it ends the sleep.
    Queue<int> watcher_sleep_{1};
    std::atomic<bool> is_closed_{false};
};

}  // namespace weir::rpc
