// A client's request and its answer, apart from how they travel.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include <weir/grpc.hpp>

namespace weir::rpc {

using Clock = std::chrono::steady_clock;

/// A silent client is named missing after this many of its heartbeats' intervals.
inline constexpr int heartbeats_per_silence_limit = 4;

/// A longer one is none: gRPC cannot send a timeout of more than a few years.
inline constexpr std::chrono::nanoseconds longest_timeout = std::chrono::hours(24 * 365);

/// Shared, because a session keeps it for a retry. Null tells the client to send the same again.
using Answer = std::shared_ptr<const GrpcReply>;

inline GrpcReply failure(Status status, std::string message) {
    GrpcReply reply;
    reply.status = status;
    reply.message = std::move(message);
    return reply;
}

inline GrpcReply too_large(const std::string& what, std::size_t size, std::size_t limit) {
    return failure(Status::too_large, what + " has " + std::to_string(size) +
                                          " bytes; the limit is " + std::to_string(limit));
}

inline Answer refusal(Status status, std::string message) {
    return std::make_shared<GrpcReply>(failure(status, std::move(message)));
}

/// A call that can wait.
struct Request {
    enum class Verb { call, arrive, read, monitor_arrive };

    std::string key;
    std::uint64_t sequence = 0;
    Verb verb = Verb::call;
    /// Of the phase or the variable.
    std::string name;
    /// The round, or the version last read.
    std::uint64_t number = 0;
    RoundKind round_kind = RoundKind::receive;
    GrpcCall call;
    Clock::time_point deadline = Clock::time_point::max();
    /// Runs exactly once.
    std::function<void(const Answer&)> respond;

    /// Set once the request is accepted.
    MemberId client = no_member;
    /// Starting writes `wait` and then reads `is_interrupted`; interrupting does the reverse. Both
    /// are sequentially consistent, so at least one of the two cancels the wait.
    std::atomic<Ticket> wait{0};
    std::atomic<bool> is_interrupted{false};

    /// The wait ends a little before the client's time is up, so that it hears who is missing.
    void answer_within(std::chrono::nanoseconds left) {
        if (left > longest_timeout) return;
        const auto margin = std::min<Clock::duration>(left / 10, std::chrono::milliseconds(250));
        deadline = std::min(deadline, Clock::now() + left - margin);
    }
};

using RequestPtr = std::shared_ptr<Request>;

}  // namespace weir::rpc
