// A client's way to its server: it repeats what gets no answer, and sends the heartbeats.
#pragma once

#include <condition_variable>
#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "client_stream.hpp"
#include "request.hpp"

namespace weir::rpc {

inline constexpr auto never = Clock::time_point::max();

class Link {
public:
    Link(const std::string& address, const GrpcSecurity& security);
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;
    ~Link();

    // Each sends its message until it is answered, the deadline passes or the server is given up.
    GrpcReply join(const v1::JoinRequest& message, Clock::time_point deadline,
                   v1::Admission* admission);
    GrpcReply leave(const v1::SessionRequest& message, Clock::time_point deadline);
    /// For one thread at a time. Sets the message's timeout.
    GrpcReply request(v1::Request& message, Clock::time_point deadline);

    /// Sends heartbeats for `key` from now on. An empty one stops them, and so ends any request,
    /// which could otherwise wait for ever on a dead server.
    void beat_for(const std::string& key, std::chrono::milliseconds interval = {});

private:
    /// What must stay true for a message to be worth sending.
    struct Premise {
        /// The value of `outages_`.
        std::uint64_t outages;
        bool is_member = false;
    };

    /// `attempt(reply)` sends the message once.
    template <class Attempt>
    GrpcReply persist(Premise premise, Clock::time_point deadline, Attempt attempt);
    /// Runs `call` so that `cancel_calls` can end it.
    template <class Call>
    grpc::Status watch(grpc::ClientContext& context, Premise premise, Call call);
    template <class Call>
    grpc::Status call_once(Premise premise, Clock::time_point deadline, Call call);
    void add_token(grpc::ClientContext& context) const;
    void cancel_calls();

    bool is_beating();
    void beat();
    void beat_while_joined(std::unique_lock<std::mutex>& lock);

    const std::string address_;
    const std::string bearer_;
    const std::shared_ptr<grpc::Channel> channel_;
    v1::Coordinator::Stub stub_;
    std::optional<ClientStream> stream_;

    std::mutex mutex_;
    std::condition_variable changed_;
    std::set<grpc::ClientContext*> calls_;
    /// Rises, under the lock, each time that the calls in flight are given up.
    std::atomic<std::uint64_t> outages_{0};
    std::string beat_key_;
    std::chrono::milliseconds beat_interval_{};
    bool is_stopping_ = false;
    std::thread heart_;
};

}  // namespace weir::rpc
