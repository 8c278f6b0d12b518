#include "weir_server.hpp"

#include <array>
#include <functional>
#include <span>

namespace bench {

WeirServer::WeirServer(const Deployment& deployment, Replies& replies)
    : deployment_(deployment),
      scheduler_(create_scheduler(deployment.pool_size)),
      requests_(deployment.callers()) {
    auto options = WEIR_INIT(weir_model_options);
    options.max_batch_size = max_batch_size;
    options.max_delay_ns = WEIR_US(deployment.max_delay.count());
    for (const Model& model : deployment.models) {
        models_.push_back(create(weir_model_create, scheduler_, options));
        instances_.push_back(create_instance(models_.back(), model.needs_pool));
        workers_.emplace_back(work, instances_.back().get(), std::ref(replies));
    }
}

WeirServer::~WeirServer() {
    ok(weir_scheduler_close(scheduler_.get(), WEIR_DRAIN, WEIR_FOREVER));
}

void WeirServer::submit(Caller caller) {
    const std::size_t model = deployment_.model_of(caller);
    requests_[caller] = std::make_unique<Request>(Request{caller, deployment_.models[model].hold});
    enqueue(models_[model], requests_[caller].get());
}

void WeirServer::work(weir_instance* instance, Replies& replies) {
    std::array<Caller, max_batch_size> callers{};
    weir_batch* batch = nullptr;
    weir_status status = weir_instance_dequeue(instance, WEIR_FOREVER, &batch);
    while (status == WEIR_OK) {
        const std::span requests(weir_batch_data(batch), weir_batch_count(batch));
        check(!requests.empty() && requests.size() <= max_batch_size, "a batch is within its size");
        std::this_thread::sleep_for(static_cast<Request*>(requests.front())->hold);
        for (std::size_t i = 0; i < requests.size(); ++i) {
            callers[i] = static_cast<Request*>(requests[i])->caller;
        }
        replies.post({callers.data(), requests.size()});
        status = weir_batch_release_and_dequeue(batch, WEIR_FOREVER, &batch);
    }
    check(status == WEIR_CLOSED, "a worker ends only when the scheduler closes");
}

}  // namespace bench
