// Latency under an open loop: requests fall due at random times, whether or not the server keeps
// up.
#pragma once

#include <algorithm>
#include <numeric>
#include <random>
#include <vector>

#include "clients.hpp"

namespace bench {

/// A latency runs from the time at which the request was due. So a request that the client sends
/// late, because the server has held it up or has every caller's request, is charged for that.
template <class Server>
class OpenLoop {
public:
    explicit OpenLoop(std::chrono::microseconds max_delay)
        : client_({.models = {Model{}}, .max_delay = max_delay, .callers_per_model = callers}) {
        std::iota(idle_.begin(), idle_.end(), 0);
        answered_.reserve(callers);
    }

    /// In microseconds, for so many requests that arrive as a Poisson process.
    std::vector<double> latencies(double per_second, std::size_t count) {
        const std::vector<double> due = arrivals(per_second, count);
        std::vector<double> latencies(count);
        std::size_t sent = 0;
        const Stopwatch clock;
        const auto may_send = [&](double now) {
            return sent < count && due[sent] <= now && !idle_.empty();
        };
        while (sent < count || idle_.size() < callers) {
            if (!client_.has_reply() && !may_send(clock.us())) {
                poll_until([&] { return client_.has_reply() || may_send(clock.us()); });
            }
            while (client_.has_reply()) {
                answered_.push_back(client_.receive());
            }
            const double now = clock.us();
            for (const Caller caller : answered_) {
                latencies[request_of_[caller]] = now - due[request_of_[caller]];
                idle_.push_back(caller);
            }
            answered_.clear();
            // A few at a time, so that replies do not lie unseen.
            for (int i = 0; i < 8 && may_send(now); ++i) {
                request_of_[idle_.back()] = sent++;
                client_.send(idle_.back());
                idle_.pop_back();
            }
        }
        return latencies;
    }

private:
    static constexpr Caller callers = 256;

    /// The same times for every server.
    static std::vector<double> arrivals(double per_second, std::size_t count) {
        std::mt19937 random;
        std::exponential_distribution gap_us(per_second / 1e6);
        std::vector<double> due(count);
        std::generate(due.begin(), due.end(),
                      [&, us = 0.0]() mutable { return us += gap_us(random); });
        return due;
    }

    Client<Server> client_;
    std::vector<Caller> idle_ = std::vector<Caller>(callers);
    std::vector<Caller> answered_;
    std::vector<std::size_t> request_of_ = std::vector<std::size_t>(callers);
};

/// The median, and the 99th and 99.9th percentiles.
template <class Server>
Sampler latency(double per_second, std::chrono::microseconds max_delay) {
    return [=](const Effort& effort) {
        const double count = std::clamp(per_second / 10, 2'000.0, 50'000.0) * effort.pick(1, 4);
        OpenLoop<Server> load(max_delay);
        load.latencies(per_second, static_cast<std::size_t>(count / 4));
        const auto all = load.latencies(per_second, static_cast<std::size_t>(count));
        return std::vector{quantile(all, 0.5), quantile(all, 0.99), quantile(all, 0.999)};
    };
}

}  // namespace bench
