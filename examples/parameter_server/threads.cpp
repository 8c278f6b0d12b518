#include "threads.hpp"

#include <thread>

namespace {

/// Calls the coordinator directly. No wait needs a timeout, since the server closes it at the end.
class DirectLink : public Link {
public:
    DirectLink(Server::Coordinator& server, weir::MemberId id) : server_(server), id_(id) {}

    std::optional<Plan> read_plan() override {
        const auto variable = server_.wait_variable(plan_variable, 0, weir::forever);
        if (!variable) return std::nullopt;
        const Plan plan = variable->as<Plan>();
        server_.mark_read(plan_variable, id_, variable->version);
        return plan;
    }

    bool call(const char* phase, std::uint64_t round, learning::Vector& data) override {
        return bool(server_.dispatch(phase, {id_, round}, data, weir::forever));
    }

    bool arrive(const char* phase, std::uint64_t round) override {
        return bool(server_.arrive(phase, {id_, round}, weir::forever));
    }

    void leave() override { server_.leave(id_); }

private:
    Server::Coordinator& server_;
    weir::MemberId id_;
};

}  // namespace

Outcome train_on_threads(const Plan& plan, const std::vector<Fate>& fates,
                         const Server::Observer& observer) {
    Server server(fates.size(), std::chrono::seconds(1), observer);
    Outcome outcome{{}, std::vector<std::uint64_t>(fates.size())};
    std::vector<std::thread> workers;
    for (weir::MemberId id = 0; id < fates.size(); ++id) {
        workers.emplace_back([&, id] {
            DirectLink link(server.coordinator(), id);
            outcome.rounds_of[id] = run_worker(link, learning::make_shard(id), fates[id]);
        });
    }
    outcome.weights = server.train(plan);
    for (std::thread& worker : workers) {
        worker.join();
    }
    return outcome;
}
