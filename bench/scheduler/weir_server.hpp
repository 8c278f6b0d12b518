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

private:
    struct Request {
        Caller caller;
        std::chrono::microseconds hold;
    };

    static void work(weir_instance* instance, Replies& replies);

    Deployment deployment_;
    Owned<weir_scheduler> scheduler_;
    std::vector<Owned<weir_model>> models_;
    std::vector<Owned<weir_instance>> instances_;
    /// Each caller's latest request. As in a request handler, the thread that made it frees it.
    std::vector<std::unique_ptr<Request>> requests_;
    std::vector<std::jthread> workers_;
};

}  // namespace bench
