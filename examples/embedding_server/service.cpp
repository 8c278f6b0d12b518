#include "service.hpp"

#include <chrono>

#include "http/openai.hpp"

namespace server {
namespace {

weir::SchedulerOptions scheduler_options(const Options& options) {
    weir::SchedulerOptions scheduler;
    scheduler.limits = {{compute_pool, weir::every_device, options.instances}};
    return scheduler;
}

}  // namespace

Service::Service(const Options& options)
    : engine_(options), scheduler_(scheduler_options(options)) {
    using std::chrono::milliseconds;
    for (const Tier& tier :
         {Tier{"minilm", 1, milliseconds(options.timeout_ms), milliseconds(options.deadline_ms)},
          Tier{"minilm-bulk", 4, milliseconds(options.bulk_timeout_ms),
               milliseconds(options.bulk_deadline_ms)}}) {
        deployments_.emplace_back(scheduler_, engine_, timeline_, options, tier);
    }
}

Deployment& Service::deployment(const std::string& name) {
    for (Deployment& deployment : deployments_) {
        if (deployment.name() == name) {
            return deployment;
        }
    }
    throw http::unknown_model(name, names());
}

std::vector<std::string> Service::names() const {
    std::vector<std::string> names;
    for (const Deployment& deployment : deployments_) {
        names.push_back(deployment.name());
    }
    return names;
}

Stats Service::stats() const {
    Stats stats;
    for (const Deployment& deployment : deployments_) {
        stats.deployments[deployment.name()] = deployment.stats();
    }
    if (engine_.memory) {
        stats.memory = engine_.memory->stats();
    }
    return stats;
}

}  // namespace server
