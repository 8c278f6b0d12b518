// The loads that both servers are put under. A Server has a constructor from a Deployment and
// Replies, `submit(Caller)`, and `caller_of(Reply)`.
#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <thread>
#include <vector>

#include "deployment.hpp"
#include "harness/suite.hpp"
#include "replies.hpp"

namespace bench {

using namespace std::chrono_literals;

/// A server, and the proof that each request gets exactly one reply.
template <class Server>
class Client {
public:
    explicit Client(const Deployment& deployment)
        : replies_(deployment.callers()),
          server_(deployment, replies_),
          waiting_(deployment.callers()) {}

    [[nodiscard]] Caller callers() const { return static_cast<Caller>(waiting_.size()); }

    void send(Caller caller) {
        waiting_[caller] = true;
        server_.submit(caller);
    }

    [[nodiscard]] bool has_reply() const { return replies_.has_next(); }

    Caller receive() {
        const Caller caller = Server::caller_of(replies_.take());
        check(caller < callers() && waiting_[caller], "a reply is to a request in flight");
        waiting_[caller] = false;
        return caller;
    }

    void serve_each_caller() {
        for (Caller caller = 0; caller < callers(); ++caller) {
            send(caller);
            receive();
        }
    }

private:
    Replies replies_;
    Server server_;
    std::vector<std::uint8_t> waiting_;
};

/// One request at a time, with a pause before each. Microseconds, the median.
template <class Server>
class RoundTrip {
public:
    explicit RoundTrip(std::chrono::milliseconds pause,
                       const Deployment& deployment = {.models = {Model{}}})
        : pause_(pause), client_(deployment) {}

    double sample(const Effort& effort) {
        std::vector<double> trips;
        for (const Stopwatch run; run.elapsed() < effort.pick(40ms, 100ms);) {
            std::this_thread::sleep_for(pause_);
            const Stopwatch trip;
            client_.send(0);
            client_.receive();
            trips.push_back(trip.us());
        }
        return median(trips);
    }

private:
    std::chrono::milliseconds pause_;
    Client<Server> client_;
};

/// Every caller sends again as soon as it has its reply. Requests a second.
template <class Server>
class Throughput {
public:
    explicit Throughput(Caller models) : client_(deployment(models)) {}

    double sample(const Effort& effort) {
        for (Caller caller = 0; caller < client_.callers(); ++caller) {
            client_.send(caller);
        }
        // Filling and emptying the server are not timed.
        keep_busy(10ms);
        const double rate = keep_busy(effort.pick(50ms, 150ms));
        for (Caller i = 0; i < client_.callers(); ++i) {
            client_.receive();
        }
        return rate;
    }

private:
    double keep_busy(std::chrono::milliseconds length) {
        const Stopwatch run;
        double requests = 0;
        do {
            for (Caller i = 0; i < client_.callers(); ++i) {
                client_.send(client_.receive());
            }
            requests += client_.callers();
        } while (run.elapsed() < length);
        return requests / run.seconds();
    }

    /// The delay and the number of callers are those at which Triton is fastest. With no delay its
    /// batches stay small, and with more callers its request objects fall out of the cache.
    static Deployment deployment(Caller models) {
        constexpr Caller fewest_callers = 256;
        return {.models = std::vector<Model>(models),
                .pool_size = 2,
                .max_delay = 1ms,
                .callers_per_model = std::max(max_batch_size, fewest_callers / models)};
    }

    Client<Server> client_;
};

/// One model holds the pool and a second waits for it. Microseconds for a round trip to a third,
/// which needs no pool.
template <class Server>
class UnrelatedDelay {
public:
    double sample(const Effort& /*effort*/) {
        const Stopwatch run;
        client_.send(holder);
        std::this_thread::sleep_for(settle);
        client_.send(waiter);
        std::this_thread::sleep_for(settle);

        const Stopwatch trip;
        client_.send(unrelated);
        double delay = 0;
        for (Caller i = 0; i < client_.callers(); ++i) {
            if (client_.receive() == unrelated) {
                delay = trip.us();
            }
        }
        check(run.elapsed() >= 2 * hold, "the pool keeps its two models apart");
        return delay;
    }

private:
    enum : Caller { holder, waiter, unrelated };
    static constexpr auto hold = 100ms;
    static constexpr auto settle = 5ms;

    Client<Server> client_{{.models = {{.hold = hold}, {.hold = hold}, {.needs_pool = false}}}};
};

}  // namespace bench
