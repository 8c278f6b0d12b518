// The client: a link that retries and sends heartbeats, and the session's state on top of it.
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <random>
#include <set>
#include <thread>

#include "request.hpp"
#include "security.hpp"
#include "weir/v1/coordinator.grpc.pb.h"

namespace weir {
namespace rpc {
namespace {

using namespace std::chrono_literals;
using Stub = v1::Coordinator::Stub;

template <class Message>
using Method = grpc::Status (Stub::*)(grpc::ClientContext*, const Message&, v1::Reply*);

/// Whether a message makes sense only while the client is a member.
template <class Message>
constexpr bool is_request =
    !std::is_same_v<Message, v1::JoinRequest> && !std::is_same_v<Message, v1::SessionRequest>;

constexpr auto never = Clock::time_point::max();

/// gRPC cannot send a timeout of more than a few years.
Clock::time_point deadline_after(Timeout timeout) {
    const std::chrono::nanoseconds length(timeout.ns());
    return length > 24h * 365 ? never : Clock::now() + length;
}

/// On gRPC's monotonic clock, which setting the time of day does not move.
gpr_timespec to_grpc(Clock::time_point deadline) {
    if (deadline == never) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
    const std::chrono::nanoseconds left = deadline - Clock::now();
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                        gpr_time_from_nanos(left.count(), GPR_TIMESPAN));
}

std::string new_key() {
    std::random_device random("/dev/urandom");
    std::string key(32, '\0');
    std::generate(key.begin(), key.end(), [&] { return static_cast<char>(random()); });
    return key;
}

std::shared_ptr<grpc::Channel> open_channel(const std::string& address,
                                            const GrpcSecurity& security) {
    const std::string host = host_of(address);
    check_client_security(host, security);
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    // Not shared with other clients, whose large messages would hold up this one's heartbeats.
    arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
    // The defaults, of 1 s to 2 minutes, are longer than a client may be silent.
    arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 1000);
    // Replaces a connection that has died without a word.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 10'000);
    arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
    if (is_loopback(host)) arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    const auto credentials = security.trusted_ca.empty()
                                 ? grpc::InsecureChannelCredentials()
                                 : grpc::SslCredentials({security.trusted_ca, security.private_key,
                                                         security.certificate});
    return grpc::CreateCustomChannel("dns:///" + address, credentials, arguments);
}

GrpcReply decode(v1::Reply& message) {
    GrpcReply reply = failure(static_cast<Status>(message.status()), message.message());
    reply.number = message.round();
    reply.member_count = message.member_count();
    reply.membership_changed = message.membership_changed();
    reply.missing.assign(message.missing().begin(), message.missing().end());
    reply.unlisted_count = message.unlisted_count();
    reply.body = std::move(*message.mutable_body());
    reply.version = message.version();
    return reply;
}

/// Empty if the same message should be sent again.
std::optional<Status> verdict_on(grpc::StatusCode code) {
    switch (code) {
        case grpc::UNAVAILABLE:
        case grpc::ABORTED:
        case grpc::CANCELLED:
        case grpc::DEADLINE_EXCEEDED:
        // No request that is too large is sent, so the server's buffers were full of others'.
        case grpc::RESOURCE_EXHAUSTED:
            return std::nullopt;
        case grpc::INVALID_ARGUMENT:
        case grpc::UNAUTHENTICATED:
        case grpc::PERMISSION_DENIED:
            return Status::invalid_argument;
        default:
            return Status::system_error;
    }
}

class Link {
public:
    Link(const std::string& address, const GrpcSecurity& security)
        : address_(address),
          bearer_(bearer(security)),
          channel_(open_channel(address, security)),
          stub_(channel_) {}

    ~Link() {
        {
            const std::lock_guard lock(mutex_);
            is_stopping_ = true;
            cancel_calls();
        }
        changed_.notify_one();
        if (heart_.joinable()) heart_.join();
    }

    /// Sends `message` until it is answered, the deadline passes or the server is given up.
    template <class Message>
    GrpcReply send(Method<Message> method, const Message& message, Clock::time_point deadline,
                   v1::Admission* admission = nullptr) {
        const std::uint64_t outages = outages_;
        std::string cause;
        for (bool is_first = true; Clock::now() < deadline; is_first = false) {
            v1::Reply reply;
            const auto status = attempt(method, message, deadline, outages, &reply);
            if (status.ok()) {
                if (admission != nullptr) *admission = reply.admission();
                return decode(reply);
            }
            if (const auto verdict = verdict_on(status.error_code())) {
                return failure(*verdict, status.error_message());
            }
            if (is_request<Message> && !is_beating()) {
                return failure(Status::removed, "the client has left");
            }
            if (outages_ != outages) {
                return failure(Status::closed, address_ + " has stopped answering");
            }
            if (status.error_code() == grpc::UNAVAILABLE ||
                status.error_code() == grpc::RESOURCE_EXHAUSTED) {
                cause = ": " + status.error_message();
            }
            if (!is_first) std::this_thread::sleep_until(std::min(deadline, Clock::now() + 10ms));
            // Not wait_for_ready, which would hide why there is no connection.
            channel_->WaitForConnected(to_grpc(std::min(deadline, Clock::now() + 100ms)));
        }
        return failure(Status::timeout, "no reply from " + address_ + " in time" + cause);
    }

    /// Sends heartbeats for `key` from now on. An empty one stops them, and so ends any request,
    /// which could otherwise wait for ever on a dead server.
    void beat_for(const std::string& key, std::chrono::milliseconds interval = {}) {
        const std::lock_guard lock(mutex_);
        beat_key_ = key;
        beat_interval_ = interval;
        if (key.empty()) {
            cancel_calls();
        } else if (!heart_.joinable()) {
            heart_ = std::thread([this] { beat(); });
        }
        changed_.notify_one();
    }

private:
    template <class Message>
    grpc::Status attempt(Method<Message> method, const Message& message, Clock::time_point deadline,
                         std::uint64_t outages, v1::Reply* reply, bool waits_for_server = false) {
        grpc::ClientContext context;
        context.set_deadline(to_grpc(deadline));
        context.set_wait_for_ready(waits_for_server);
        if (!bearer_.empty()) context.AddMetadata(token_header, bearer_);

        std::unique_lock lock(mutex_);
        if (is_stopping_ || outages_ != outages || (is_request<Message> && beat_key_.empty())) {
            return grpc::Status::CANCELLED;
        }
        calls_.insert(&context);
        lock.unlock();
        auto status = (stub_.*method)(&context, message, reply);
        lock.lock();
        calls_.erase(&context);
        return status;
    }

    bool is_beating() {
        const std::lock_guard lock(mutex_);
        return !beat_key_.empty();
    }

    void cancel_calls() {
        for (auto* context : calls_) {
            context->TryCancel();
        }
    }

    void beat() {
        std::unique_lock lock(mutex_);
        while (!is_stopping_) {
            if (beat_key_.empty()) {
                changed_.wait(lock);
            } else {
                beat_while_joined(lock);
            }
        }
    }

    /// Counts missed heartbeats and not time, so a client that was paused does not blame the
    /// server.
    void beat_while_joined(std::unique_lock<std::mutex>& lock) {
        v1::SessionRequest message;
        message.set_session(beat_key_);
        const auto is_over = [&] { return is_stopping_ || beat_key_ != message.session(); };
        auto next = Clock::now() + beat_interval_;
        for (int missed = 0; !changed_.wait_until(lock, next, is_over);) {
            next = Clock::now() + beat_interval_;
            lock.unlock();
            v1::Reply reply;
            const auto status = attempt(&Stub::Heartbeat, message, next, outages_, &reply, true);
            lock.lock();
            missed = status.ok() ? 0 : std::min(missed + 1, heartbeats_per_silence_limit);
            if (missed == heartbeats_per_silence_limit && !is_over()) {
                ++outages_;
                cancel_calls();
            }
        }
    }

    const std::string address_;
    const std::string bearer_;
    const std::shared_ptr<grpc::Channel> channel_;
    Stub stub_;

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
        auto reply = link_.send(&rpc::Stub::Join, message, deadline, &admission);
        if (!reply) return reply;

        monitor_round_ = admission.monitor_round();
        max_message_bytes_ = admission.max_message_bytes();
        last_request_ = nullptr;
        const std::lock_guard lock(mutex_);
        session_ = {Stage::member, message.session()};
        link_.beat_for(session_.key, std::chrono::milliseconds(admission.heartbeat_interval_ms()));
        return reply;
    }

    GrpcReply leave(Deadline deadline) {
        v1::SessionRequest message;
        message.set_session(session().key);
        auto reply = link_.send(&rpc::Stub::Leave, message, deadline);
        const std::lock_guard lock(mutex_);
        if (session_.key == message.session()) {
            // If the server has not heard, silence will tell it.
            link_.beat_for("");
            session_ = reply ? Session{} : Session{Stage::leaving, message.session()};
        }
        return reply;
    }

    template <class Message>
    GrpcReply request(rpc::Method<Message> method, Message message, Timeout timeout) {
        return in_turn(timeout, [&](Deadline deadline) {
            message.mutable_id()->set_session(session().key);
            message.mutable_id()->set_sequence(++sequence_);
            if constexpr (is_for_monitor<Message>) message.set_round(monitor_round_);
            last_request_ = [this, method, message = std::move(message)](Deadline end) {
                // The server would refuse it too, but only once it had all of it.
                if (const auto size = message.ByteSizeLong(); size > max_message_bytes_) {
                    return rpc::too_large("the request", size, max_message_bytes_);
                }
                auto reply = link_.send(method, message, end);
                if constexpr (is_for_monitor<Message>) note_monitor_round(reply);
                return reply;
            };
            return retry(deadline);
        });
    }

    GrpcReply retry(Deadline deadline) {
        if (session().stage != Stage::member) {
            return rpc::failure(Status::invalid_state, "the client has not joined");
        }
        if (!last_request_) return rpc::failure(Status::invalid_state, "there is nothing to retry");
        return last_request_(deadline);
    }

private:
    template <class Message>
    static constexpr bool is_for_monitor = std::is_same_v<Message, v1::MonitorArriveRequest>;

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
    std::function<GrpcReply(Deadline)> last_request_;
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
    v1::CallRequest message;
    message.set_phase(phase);
    message.set_round(round);
    message.set_body(std::move(body));
    return state_->request(&rpc::Stub::Call, std::move(message), timeout);
}

GrpcReply GrpcClient::arrive(const std::string& phase, std::uint64_t round, Timeout timeout) {
    v1::ArriveRequest message;
    message.set_phase(phase);
    message.set_round(round);
    return state_->request(&rpc::Stub::Arrive, std::move(message), timeout);
}

GrpcReply GrpcClient::read(const std::string& name, std::uint64_t after_version, Timeout timeout) {
    v1::ReadRequest message;
    message.set_name(name);
    message.set_after_version(after_version);
    return state_->request(&rpc::Stub::Read, std::move(message), timeout);
}

GrpcReply GrpcClient::arrive_and_wait(RoundKind kind, Timeout timeout) {
    v1::MonitorArriveRequest message;
    message.set_kind(static_cast<v1::RoundKind>(kind));
    return state_->request(&rpc::Stub::MonitorArrive, std::move(message), timeout);
}

GrpcReply GrpcClient::retry(Timeout timeout) {
    return state_->in_turn(timeout, [&](auto deadline) { return state_->retry(deadline); });
}

}  // namespace weir
