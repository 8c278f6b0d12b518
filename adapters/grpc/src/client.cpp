// The client: its session's state, on top of a link.
#include <algorithm>
#include <mutex>
#include <random>

#include "link.hpp"

namespace weir {
namespace rpc {
namespace {

Clock::time_point deadline_after(Timeout timeout) {
    const std::chrono::nanoseconds length(timeout.ns());
    return length > longest_timeout ? never : Clock::now() + length;
}

std::string new_key() {
    std::random_device random("/dev/urandom");
    std::string key(32, '\0');
    std::generate(key.begin(), key.end(), [&] { return static_cast<char>(random()); });
    return key;
}

v1::RequestId& id_of(v1::Request& message) {
    if (message.has_call()) return *message.mutable_call()->mutable_id();
    if (message.has_arrive()) return *message.mutable_arrive()->mutable_id();
    if (message.has_read()) return *message.mutable_read()->mutable_id();
    return *message.mutable_monitor_arrive()->mutable_id();
}

}  // namespace
}  // namespace rpc

class GrpcClient::State {
public:
    using Deadline = rpc::Clock::time_point;

    State(const std::string& address, MemberId id, const GrpcSecurity& security)
        : id_(id), link_(address, security) {}

    ~State() {
        if (session().stage == Stage::member) {
            (void)leave(rpc::Clock::now() + std::chrono::seconds(1));
        }
    }

    /// Runs `body(deadline)` once no other thread is in it.
    template <class Body>
    GrpcReply in_turn(Timeout timeout, Body body) {
        const Deadline deadline = rpc::deadline_after(timeout);
        const std::unique_lock turn(turn_, deadline);
        // Not a timeout, after which `retry` would repeat the other thread's request.
        if (!turn) return rpc::failure(Status::full, "the client is busy with another request");
        return body(deadline);
    }

    GrpcReply join(Deadline deadline) {
        if (session().stage != Stage::outside) {
            if (auto left = leave(deadline); !left) return left;
        }
        v1::JoinRequest message;
        message.set_session(session().key);
        message.set_member(id_);
        v1::Admission admission;
        auto reply = link_.join(message, deadline, &admission);
        if (!reply) return reply;

        monitor_round_ = admission.monitor_round();
        max_message_bytes_ = admission.max_message_bytes();
        last_request_.reset();
        const std::lock_guard lock(mutex_);
        session_ = {Stage::member, message.session()};
        link_.beat_for(session_.key, std::chrono::milliseconds(admission.heartbeat_interval_ms()));
        return reply;
    }

    GrpcReply leave(Deadline deadline) {
        v1::SessionRequest message;
        message.set_session(session().key);
        auto reply = link_.leave(message, deadline);
        const std::lock_guard lock(mutex_);
        if (session_.key == message.session()) {
            // If the server has not heard, silence will tell it.
            link_.beat_for("");
            session_ = reply ? Session{} : Session{Stage::leaving, message.session()};
        }
        return reply;
    }

    GrpcReply request(v1::Request message, Timeout timeout) {
        return in_turn(timeout, [&](Deadline deadline) {
            v1::RequestId& id = rpc::id_of(message);
            id.set_session(session().key);
            id.set_sequence(++sequence_);
            if (message.has_monitor_arrive()) {
                message.mutable_monitor_arrive()->set_round(monitor_round_);
            }
            // Any but 0 takes as many bytes as the one that the link will set.
            message.set_timeout_ns(1);
            last_request_ = std::move(message);
            return retry(deadline);
        });
    }

    GrpcReply retry(Deadline deadline) {
        if (session().stage != Stage::member) {
            return rpc::failure(Status::invalid_state, "the client has not joined");
        }
        if (!last_request_) return rpc::failure(Status::invalid_state, "there is nothing to retry");
        // The server would refuse it too, but only once it had all of it.
        if (const auto size = last_request_->ByteSizeLong(); size > max_message_bytes_) {
            return rpc::too_large("the request", size, max_message_bytes_);
        }
        auto reply = link_.request(*last_request_, deadline);
        if (last_request_->has_monitor_arrive()) note_monitor_round(reply);
        return reply;
    }

private:
    enum class Stage { outside, member, leaving };

    /// A join that times out keeps its key, so the next is a retry of it.
    struct Session {
        Stage stage = Stage::outside;
        std::string key = rpc::new_key();
    };

    Session session() {
        const std::lock_guard lock(mutex_);
        return session_;
    }

    void note_monitor_round(const GrpcReply& reply) {
        const bool has_ended =
            reply || reply.status == Status::members_missing || reply.status == Status::cancelled;
        if (has_ended && reply.number != 0) monitor_round_ = reply.number + 1;
    }

    const MemberId id_;
    rpc::Link link_;
    std::mutex mutex_;
    Session session_;

    /// Guards the rest.
    std::timed_mutex turn_;
    std::uint64_t sequence_ = 0;
    std::uint64_t monitor_round_ = 0;
    std::size_t max_message_bytes_ = 0;
    std::optional<v1::Request> last_request_;
};

GrpcClient::GrpcClient(const std::string& address, MemberId member, const GrpcSecurity& security)
    : state_(std::make_unique<State>(address, member, security)) {}
GrpcClient::GrpcClient(GrpcClient&&) noexcept = default;
GrpcClient& GrpcClient::operator=(GrpcClient&&) noexcept = default;
GrpcClient::~GrpcClient() = default;

GrpcReply GrpcClient::join(Timeout timeout) {
    return state_->in_turn(timeout, [&](auto deadline) { return state_->join(deadline); });
}

GrpcReply GrpcClient::leave(Timeout timeout) {
    return state_->leave(rpc::deadline_after(timeout));
}

GrpcReply GrpcClient::dispatch(const std::string& phase, std::uint64_t round, std::string body,
                               Timeout timeout) {
    v1::Request request;
    v1::CallRequest& message = *request.mutable_call();
    message.set_phase(phase);
    message.set_round(round);
    message.set_body(std::move(body));
    return state_->request(std::move(request), timeout);
}

GrpcReply GrpcClient::arrive(const std::string& phase, std::uint64_t round, Timeout timeout) {
    v1::Request request;
    v1::ArriveRequest& message = *request.mutable_arrive();
    message.set_phase(phase);
    message.set_round(round);
    return state_->request(std::move(request), timeout);
}

GrpcReply GrpcClient::read(const std::string& name, std::uint64_t after_version, Timeout timeout) {
    v1::Request request;
    v1::ReadRequest& message = *request.mutable_read();
    message.set_name(name);
    message.set_after_version(after_version);
    return state_->request(std::move(request), timeout);
}

GrpcReply GrpcClient::arrive_and_wait(RoundKind kind, Timeout timeout) {
    v1::Request request;
    v1::MonitorArriveRequest& message = *request.mutable_monitor_arrive();
    message.set_kind(static_cast<v1::RoundKind>(kind));
    return state_->request(std::move(request), timeout);
}

GrpcReply GrpcClient::retry(Timeout timeout) {
    return state_->in_turn(timeout, [&](auto deadline) { return state_->retry(deadline); });
}

}  // namespace weir
