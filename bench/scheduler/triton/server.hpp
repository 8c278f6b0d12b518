// Triton, in this process, serving a deployment with its rate limiter and dynamic batcher.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "deployment.hpp"
#include "replies.hpp"
#include "triton/types.hpp"

namespace bench {

/// The server is never shut down, and the process must end with `_Exit`: unloading many models that
/// share a pool crashes Triton 2.51 about once in fifty times. Idle, it wakes a thread for each
/// model twice a second.
class TritonServer {
public:
    TritonServer(const Deployment& deployment, Replies& replies);
    TritonServer(const TritonServer&) = delete;
    TritonServer& operator=(const TritonServer&) = delete;

    void submit(Caller caller);
    static Caller caller_of(Reply reply) { return static_cast<const Call*>(reply)->caller; }

private:
    /// A caller's request object. Reusing it, as Triton allows, skips building and checking it.
    /// Nothing here is written during a run, so the client never misses the cache on it.
    struct Call {
        Caller caller;
        Replies* replies;
        std::int64_t hold_us;
        triton::Request* request = nullptr;
    };

    void build_request(Call& call, const std::string& model);
    static void on_response(triton::Response* response, std::uint32_t flags, void* context);
    static void on_release(triton::Request* request, std::uint32_t flags, void* context);

    triton::Server* server_ = nullptr;
    triton::Allocator* allocator_ = nullptr;
    std::vector<Call> calls_;
};

}  // namespace bench
