#include "client_stream.hpp"

#include <algorithm>
#include <cstdint>
#include <utility>

namespace weir::rpc {
namespace {

/// As `Request.timeout_ns` has it, where 0 is no limit.
std::uint64_t timeout_ns_until(gpr_timespec deadline) {
    if (gpr_time_cmp(deadline, gpr_inf_future(deadline.clock_type)) == 0) return 0;
    const gpr_timespec left = gpr_time_sub(deadline, gpr_now(deadline.clock_type));
    if (left.tv_sec < 0) return 1;
    return std::max<std::uint64_t>(left.tv_sec * GPR_NS_PER_SEC + left.tv_nsec, 1);
}

}  // namespace

ClientStream::~ClientStream() {
    if (is_in_use_) finish(gpr_inf_past(GPR_CLOCK_MONOTONIC));
    completions_.Shutdown();
}

grpc::Status ClientStream::exchange(v1::Request& request, gpr_timespec deadline, v1::Reply* reply) {
    const bool was_in_use = std::exchange(is_in_use_, false);
    if (!was_in_use) call_ = stub_.AsyncRequests(&context_, &completions_, this);
    if (was_in_use || await(1, deadline)) {
        request.set_timeout_ns(timeout_ns_until(deadline));
        call_->Write(request, this);
        call_->Read(reply, this);
        is_in_use_ = await(2, deadline);
        if (is_in_use_) return grpc::Status::OK;
        // After a reply that does not parse, the server would wait for the next request.
        call_->WritesDone(this);
        await(1, deadline);
    }
    auto status = finish(deadline);
    // It may have ended while idle, as a proxy's limit would end it: let a new one give the
    // verdict.
    if (was_in_use) return {grpc::ABORTED, "the stream has ended"};
    return status.ok() ? grpc::Status(grpc::INTERNAL, "the server gave no valid reply") : status;
}

bool ClientStream::await(int operations, gpr_timespec deadline) {
    bool have_succeeded = true;
    for (; operations > 0; --operations) {
        void* tag = nullptr;
        bool is_ok = false;
        if (completions_.AsyncNext(&tag, &is_ok, deadline) == grpc::CompletionQueue::TIMEOUT) {
            context_.TryCancel();
            completions_.Next(&tag, &is_ok);
        }
        have_succeeded = have_succeeded && is_ok;
    }
    return have_succeeded;
}

grpc::Status ClientStream::finish(gpr_timespec deadline) {
    grpc::Status status;
    call_->Finish(&status, this);
    await(1, deadline);
    return status;
}

}  // namespace weir::rpc
