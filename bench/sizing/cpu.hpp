// The CPU that a whole process uses when it has little or nothing to serve, in microseconds.
#pragma once

#include <thread>

#include "clients.hpp"

namespace bench {

/// The client sleeps for a millisecond after each request, and only then looks for the reply.
template <class Server>
double cpu_per_request(const Effort& effort) {
    Client<Server> client({.models = {Model{}}});
    const auto serve = [&](int requests) {
        const double before = process_cpu_ns();
        for (int i = 0; i < requests; ++i) {
            client.send(0);
            do {
                std::this_thread::sleep_for(1ms);
            } while (!client.has_reply());
            client.receive();
        }
        return (process_cpu_ns() - before) / 1e3 / requests;
    };
    serve(30);
    return serve(effort.pick(150, 1000));
}

inline double cpu_per_second_asleep(const Effort& /*effort*/) {
    std::this_thread::sleep_for(20ms);
    const double before = process_cpu_ns();
    std::this_thread::sleep_for(1s);
    return (process_cpu_ns() - before) / 1e3;
}

/// Each model has served a request, after a delay, so every thread and timer has started.
template <class Server>
double idle_cpu_per_second(const Effort& effort) {
    Client<Server> client({.models = std::vector<Model>(16), .max_delay = 1ms});
    client.serve_each_caller();
    return cpu_per_second_asleep(effort);
}

}  // namespace bench
