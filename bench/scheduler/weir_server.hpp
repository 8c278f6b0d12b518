// A host of Weir that serves a deployment as Triton does, with a worker for each instance.
#pragma once

#include <chrono>
#include <memory>
#include <thread>
#include <vector>

#include "deployment.hpp"
#include "handles.hpp"
#include "replies.hpp"

namespace bench {

class WeirServer {
public:
    WeirServer(const Deployment& deployment, Replies& replies);
    WeirServer(const WeirServer&) = delete;
    WeirServer& operator=(const WeirServer&) = delete;
    ~WeirServer();

    void submit(Caller caller);
    static Caller caller_of(Reply reply) { return static_cast<const Request*>(reply)->caller; }

private:
    struct Request {
        Caller caller;
        std::chrono::microseconds hold;
    };

    /// Where a caller's requests go, and its latest one.
    struct Route {
        weir_model* model;
        std::chrono::microseconds hold;
        std::unique_ptr<Request> request;
    };

    static void work(weir_instance* instance, Replies& replies);

    Owned<weir_scheduler> scheduler_;
    std::vector<Owned<weir_model>> models_;
    std::vector<Owned<weir_instance>> instances_;
    std::vector<Route> routes_;
    std::vector<std::jthread> workers_;
};

}  // namespace bench
