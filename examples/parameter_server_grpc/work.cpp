#include <cinttypes>
#include <cstdio>
#include <thread>

#include "roles.hpp"
#include "worker.hpp"

namespace {

using namespace std::chrono_literals;

weir::GrpcReply require(weir::GrpcReply reply) {
    if (!reply) throw std::runtime_error(reply.message);
    return reply;
}

/// No wait needs a timeout: the client gives up on a server that has gone silent.
class GrpcLink : public Link {
public:
    /// The worker counts its rounds from 1, whenever it joined.
    GrpcLink(weir::GrpcClient& server, std::uint64_t first_round)
        : server_(server), rounds_missed_(first_round - 1) {}

    /// The plan for round n has version n.
    std::optional<Plan> read_plan() override {
        const auto reply = require(server_.read(plan_variable, rounds_missed_, weir::forever));
        return from_bytes<Plan>(reply.body);
    }

    bool call(const char* phase, std::uint64_t round, learning::Vector& data) override {
        const auto reply =
            require(server_.dispatch(phase, rounds_missed_ + round, to_bytes(data), weir::forever));
        if (!reply.body.empty()) data = from_bytes<learning::Vector>(reply.body);
        return true;
    }

    bool arrive(const char* phase, std::uint64_t round) override {
        return bool(require(server_.arrive(phase, rounds_missed_ + round, weir::forever)));
    }

    void leave() override { (void)require(server_.leave(weir::forever)); }

private:
    weir::GrpcClient& server_;
    std::uint64_t rounds_missed_;
};

/// After a crash the id stays taken until the server has missed the old process.
std::uint64_t join(weir::GrpcClient& server) {
    const auto deadline = std::chrono::steady_clock::now() + 2min;
    weir::GrpcReply reply = server.join(2min);
    while (reply.status == weir::Status::already_exists &&
           std::chrono::steady_clock::now() < deadline) {
        std::this_thread::sleep_for(250ms);
        reply = server.join(2min);
    }
    return require(reply).number;
}

}  // namespace

void work(weir::GrpcClient server, weir::MemberId id) {
    const learning::Shard shard = learning::make_shard(id);
    const std::uint64_t first_round = join(server);
    std::printf("worker %" PRIu64 " counts from round %" PRIu64 "\n", id, first_round);
    GrpcLink link(server, first_round);
    std::printf("worker %" PRIu64 " completed %" PRIu64 " rounds\n", id,
                run_worker(link, shard, {}));
}
