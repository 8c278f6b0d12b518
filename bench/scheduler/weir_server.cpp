#include "weir_server.hpp"

#include <functional>
#include <span>

namespace bench {

WeirServer::WeirServer(const Deployment& deployment, Replies& replies)
    : scheduler_(create_scheduler(deployment.pool_size)) {
    auto options = WEIR_INIT(weir_model_options);
    options.max_batch_size = max_batch_size;
    options.max_delay_ns = WEIR_US(deployment.max_delay.count());
    for (const Model& model : deployment.models) {
        models_.push_back(create(weir_model_create, scheduler_, options));
        instances_.push_back(create_instance(models_.back(), model.needs_pool));
        workers_.emplace_back(work, instances_.back().get(), std::ref(replies));
    }
    routes_.reserve(deployment.callers());
    for (Caller caller = 0; caller < deployment.callers(); ++caller) {
        const std::size_t model = deployment.model_of(caller);
        routes_.push_back({models_[model].get(), deployment.models[model].hold, nullptr});
    }
}

WeirServer::~WeirServer() {
    ok(weir_scheduler_close(scheduler_.get(), WEIR_DRAIN, WEIR_FOREVER));
}

void WeirServer::submit(Caller caller) {
    Route& route = routes_[caller];
    // As in a request handler, the thread that made a request frees it.
    route.request.reset();
    route.request = std::make_unique<Request>(Request{caller, route.hold});
    enqueue(route.model, route.request.get());
}

void WeirServer::work(weir_instance* instance, Replies& replies) {
    weir_batch* batch = nullptr;
    weir_status status = weir_instance_dequeue(instance, WEIR_FOREVER, &batch);
    while (status == WEIR_OK) {
        const std::span requests(weir_batch_data(batch), weir_batch_count(batch));
        check(!requests.empty() && requests.size() <= max_batch_size, "a batch is within its size");
        // Like Triton's backend, this reads the input of the first request alone.
        std::this_thread::sleep_for(static_cast<Request*>(requests.front())->hold);
        replies.post(requests);
        status = weir_batch_release_and_dequeue(batch, WEIR_FOREVER, &batch);
    }
    check(status == WEIR_CLOSED, "a worker ends only when the scheduler closes");
}

}  // namespace bench
