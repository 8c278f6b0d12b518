// All of the server but its routes: the model, the scheduler and the deployments.
#pragma once

#include <cstddef>
#include <list>
#include <string>
#include <vector>
#include <weir/scheduler.hpp>

#include "deployment.hpp"
#include "engine.hpp"
#include "options.hpp"
#include "stats.hpp"

namespace server {

class Service {
public:
    explicit Service(const Options& options);

    /// Throws an ApiError if there is none of that name.
    Deployment& deployment(const std::string& name);

    [[nodiscard]] std::vector<std::string> names() const;
    [[nodiscard]] std::size_t dimensions() const { return engine_.encoder.dimensions(); }
    [[nodiscard]] Stats stats() const;
    [[nodiscard]] const Timeline& timeline() const { return timeline_; }

private:
    Engine engine_;
    Timeline timeline_;
    weir::Scheduler scheduler_;
    std::list<Deployment> deployments_;
};

}  // namespace server
