// A name that clients ask for: one Weir model, with its queue and its workers.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>
#include <weir/scheduler.hpp>

#include "engine.hpp"
#include "job.hpp"
#include "open_requests.hpp"
#include "options.hpp"
#include "stats.hpp"
#include "worker.hpp"

namespace server {

/// Each running batch holds one of this pool, whichever deployment it is from.
constexpr const char* compute_pool = "compute";

/// How deployments differ.
struct Tier {
    std::string name;
    /// When both have work, priority 4 gets a quarter of the turns of priority 1.
    std::uint32_t priority;
    /// How long a text may wait, and how soon a request must be answered.
    std::chrono::milliseconds timeout;
    std::chrono::milliseconds deadline;
};

class Deployment {
public:
    Deployment(weir::Scheduler& scheduler, const Engine& engine, Timeline& timeline,
               const Options& options, Tier tier);
    Deployment(const Deployment&) = delete;
    Deployment& operator=(const Deployment&) = delete;
    ~Deployment();

    /// Returns at once, and ends `reply` when every text has its embedding. If one fails or the
    /// client hangs up, the others are cancelled. Throws an ApiError if there is no room or no
    /// time. Any number of threads may call it.
    void embed(EmbeddingRequest request, std::uint64_t tenant, const http::Reply& reply);

    [[nodiscard]] const std::string& name() const { return tier_.name; }
    [[nodiscard]] DeploymentStats stats() const;

private:
    struct Intake;

    [[nodiscard]] std::optional<http::ApiError> refusal(const Intake& intake,
                                                        std::size_t tokens) const;
    void tokenise_next(const std::shared_ptr<Intake>& intake, const http::Reply& reply);
    void enqueue(Intake& intake);
    void dropped(const Text& text, weir::Status reason);
    [[nodiscard]] http::ApiError queue_full() const;

    const Engine& engine_;
    const Options options_;
    const Tier tier_;
    Tally tally_;
    OpenRequests open_requests_;
    /// Keeps two requests from each filling half of the queue's room, and both being refused.
    std::mutex enqueueing_;
    weir::Model<Text> model_;
    std::list<Worker> workers_;
};

}  // namespace server
