#include "link.hpp"

#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>

#include <algorithm>

#include "security.hpp"

namespace weir::rpc {
namespace {

using namespace std::chrono_literals;

/// On gRPC's monotonic clock, which setting the time of day does not move.
gpr_timespec to_grpc(Clock::time_point deadline) {
    if (deadline == never) return gpr_inf_future(GPR_CLOCK_MONOTONIC);
    const std::chrono::nanoseconds left = deadline - Clock::now();
    return gpr_time_add(gpr_now(GPR_CLOCK_MONOTONIC),
                        gpr_time_from_nanos(left.count(), GPR_TIMESPAN));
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

}  // namespace

Link::Link(const std::string& address, const GrpcSecurity& security)
    : address_(address),
      bearer_(bearer(security)),
      channel_(open_channel(address, security)),
      stub_(channel_) {}

Link::~Link() {
    {
        const std::lock_guard lock(mutex_);
        is_stopping_ = true;
        cancel_calls();
    }
    changed_.notify_one();
    if (heart_.joinable()) heart_.join();
}

// Calls

template <class Attempt>
GrpcReply Link::persist(Premise premise, Clock::time_point deadline, Attempt attempt) {
    std::string cause;
    for (bool is_first = true; Clock::now() < deadline; is_first = false) {
        v1::Reply reply;
        const grpc::Status status = attempt(&reply);
        if (status.ok()) return decode(reply);
        if (const auto verdict = verdict_on(status.error_code())) {
            return failure(*verdict, status.error_message());
        }
        if (premise.is_member && !is_beating()) {
            return failure(Status::removed, "the client has left");
        }
        if (outages_ != premise.outages) {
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

template <class Call>
grpc::Status Link::watch(grpc::ClientContext& context, Premise premise, Call call) {
    std::unique_lock lock(mutex_);
    if (is_stopping_ || outages_ != premise.outages || (premise.is_member && beat_key_.empty())) {
        return grpc::Status::CANCELLED;
    }
    calls_.insert(&context);
    lock.unlock();
    auto status = call();
    lock.lock();
    calls_.erase(&context);
    return status;
}

template <class Call>
grpc::Status Link::call_once(Premise premise, Clock::time_point deadline, Call call) {
    grpc::ClientContext context;
    context.set_deadline(to_grpc(deadline));
    add_token(context);
    return watch(context, premise, [&] { return call(&context); });
}

GrpcReply Link::join(const v1::JoinRequest& message, Clock::time_point deadline,
                     v1::Admission* admission) {
    const Premise premise{outages_};
    return persist(premise, deadline, [&](v1::Reply* reply) {
        auto status = call_once(premise, deadline,
                                [&](auto* context) { return stub_.Join(context, message, reply); });
        *admission = reply->admission();
        return status;
    });
}

GrpcReply Link::leave(const v1::SessionRequest& message, Clock::time_point deadline) {
    const Premise premise{outages_};
    return persist(premise, deadline, [&](v1::Reply* reply) {
        return call_once(premise, deadline,
                         [&](auto* context) { return stub_.Leave(context, message, reply); });
    });
}

GrpcReply Link::request(v1::Request& message, Clock::time_point deadline) {
    const Premise premise{outages_, true};
    return persist(premise, deadline, [&](v1::Reply* reply) {
        if (!stream_) add_token(stream_.emplace(stub_).context());
        auto status = watch(stream_->context(), premise,
                            [&] { return stream_->exchange(message, to_grpc(deadline), reply); });
        if (!status.ok()) stream_.reset();
        return status;
    });
}

void Link::add_token(grpc::ClientContext& context) const {
    if (!bearer_.empty()) context.AddMetadata(token_header, bearer_);
}

void Link::cancel_calls() {
    for (auto* context : calls_) {
        context->TryCancel();
    }
}

// Heartbeats

void Link::beat_for(const std::string& key, std::chrono::milliseconds interval) {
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

bool Link::is_beating() {
    const std::lock_guard lock(mutex_);
    return !beat_key_.empty();
}

void Link::beat() {
    std::unique_lock lock(mutex_);
    while (!is_stopping_) {
        if (beat_key_.empty()) {
            changed_.wait(lock);
        } else {
            beat_while_joined(lock);
        }
    }
}

/// Counts missed heartbeats and not time, so a client that was paused does not blame the server.
void Link::beat_while_joined(std::unique_lock<std::mutex>& lock) {
    v1::SessionRequest message;
    message.set_session(beat_key_);
    const auto is_over = [&] { return is_stopping_ || beat_key_ != message.session(); };
    auto next = Clock::now() + beat_interval_;
    for (int missed = 0; !changed_.wait_until(lock, next, is_over);) {
        next = Clock::now() + beat_interval_;
        lock.unlock();
        v1::Reply reply;
        const auto status = call_once({outages_}, next, [&](auto* context) {
            context->set_wait_for_ready(true);
            return stub_.Heartbeat(context, message, &reply);
        });
        lock.lock();
        missed = status.ok() ? 0 : std::min(missed + 1, heartbeats_per_silence_limit);
        if (missed == heartbeats_per_silence_limit && !is_over()) {
            ++outages_;
            cancel_calls();
        }
    }
}

}  // namespace weir::rpc
