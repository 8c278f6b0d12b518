// A server with no model, whose routes each use the layer in one way. The tests steer it.
#include <atomic>
#include <condition_variable>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "http/insight.hpp"
#include "http/program.hpp"

namespace {

using http::Reply;
using http::Request;

/// What GET /counts reports.
std::atomic<int> held, blocked, hang_ups, slow, caught_up, produced;

/// Replies that wait for the test. Those whose clients have gone stay here past the server's end.
std::mutex held_mutex;
std::vector<Reply> held_replies;

void hold(const Request& /*request*/, const Reply& reply) {
    reply.on_hang_up([] { ++hang_ups; });
    const std::lock_guard lock(held_mutex);
    held_replies.push_back(reply);
    ++held;
}

/// Acts on every held reply, from a thread that is not the server's.
http::Handler for_each_held(std::function<void(const Reply&, const std::string&)> action) {
    return [action](const Request& request, const Reply& reply) {
        std::thread([&] {
            const std::lock_guard lock(held_mutex);
            for (const Reply& each : held_replies) {
                action(each, request.body);
            }
        }).join();
        reply.send({"{}"});
    };
}

/// Sends numbered events quickly, but pauses while its client is slow.
void produce(const Reply& reply, int count) {
    struct Gate {
        std::mutex mutex;
        std::condition_variable changed;
        bool is_paused = false;
        bool is_abandoned = false;
    };
    const auto gate = std::make_shared<Gate>();
    reply.on_pace([gate](http::Pace pace) {
        const std::lock_guard lock(gate->mutex);
        gate->is_paused = pace == http::Pace::slow;
        ++(gate->is_paused ? slow : caught_up);
        gate->changed.notify_one();
    });
    reply.on_hang_up([gate] {
        const std::lock_guard lock(gate->mutex);
        gate->is_abandoned = true;
        ++hang_ups;
        gate->changed.notify_one();
    });
    for (int number = 0; number < count; ++number, ++produced) {
        // An engine takes some time for each token.
        std::this_thread::sleep_for(std::chrono::microseconds(100));
        std::unique_lock lock(gate->mutex);
        gate->changed.wait(lock, [&] { return !gate->is_paused || gate->is_abandoned; });
        if (gate->is_abandoned) return;
        reply.send_event(std::to_string(number) + std::string(1000, ' '));
    }
    reply.end_events();
}

void count(const Request& /*request*/, const Reply& reply) {
    std::string json;
    for (const auto& [name, value] : {std::pair{"held", &held},
                                      {"blocked", &blocked},
                                      {"hang_ups", &hang_ups},
                                      {"slow", &slow},
                                      {"caught_up", &caught_up},
                                      {"produced", &produced}}) {
        json += (json.empty() ? "{\"" : ",\"") + (name + ("\":" + std::to_string(value->load())));
    }
    reply.send({json + "}"});
}

void serve_routes(const http::Serve& serve) {
    std::vector<std::future<void>> producers;
    std::promise<void> unblock;
    http::Routes routes("GET /counts");
    http::add_insight_routes(routes, "the page");
    routes.get("/counts", count);
    routes.post("/echo", [](const Request& request, const Reply& reply) {
        reply.send({request.body, "text/plain"});
    });
    routes.get("/tenant", [](const Request& request, const Reply& reply) {
        reply.send({std::to_string(request.tenant)});
    });
    routes.get("/large", [](const Request&, const Reply& reply) {
        reply.send({std::string(32 << 20, 'x'), "text/plain"});
    });
    routes.get("/lose", [](const Request&, const Reply&) {});
    routes.post("/throw", [](const Request&, const Reply&) { throw std::logic_error("a bug"); });
    routes.post("/block",
                [done = unblock.get_future().share()](const Request&, const Reply& reply) {
                    ++blocked;
                    done.wait();
                    reply.send({"{}"});
                });
    routes.get("/unblock", [&](const Request&, const Reply& reply) {
        unblock.set_value();
        reply.send({"{}"});
    });
    routes.get("/produce", [&](const Request& request, const Reply& reply) {
        producers.push_back(
            std::async(std::launch::async, produce, reply, std::stoi(request.query.at("count"))));
    });

    routes.get("/hold", hold);
    routes.post("/held/send", for_each_held([](auto& reply, auto& text) { reply.send({text}); }));
    routes.post("/held/event",
                for_each_held([](auto& reply, auto& text) { reply.send_event(text); }));
    routes.post("/held/end", for_each_held([](auto& reply, auto&) { reply.end_events(); }));
    routes.post("/held/fail", for_each_held([](auto& reply, auto& text) {
                    reply.fail({http::failure::expired, text});
                }));
    routes.post("/held/watch",
                for_each_held([](auto& reply, auto&) { reply.on_hang_up([] { ++hang_ups; }); }));
    serve(std::move(routes));

    for (const Reply& reply : held_replies) {
        reply.send_event("too late");
        reply.post([](const Reply&) { std::abort(); });
    }
}

http::Flag milliseconds(const char* name, std::chrono::milliseconds& field) {
    return {name, "N", "", "", [&field](const std::string& given) {
                field = std::chrono::milliseconds(std::stoi(given));
            }};
}

}  // namespace

int main(int argc, char** argv) {
    http::ServerOptions options;
    const http::Program program{"http_test_server",
                                "",
                                {milliseconds("idle-ms", options.idle_timeout),
                                 milliseconds("receive-ms", options.receive_timeout),
                                 milliseconds("send-ms", options.send_timeout),
                                 milliseconds("stop-ms", options.stop_timeout),
                                 http::flag::size("max-buffered", "", options.max_buffered)}};
    return http::run_program(argc, argv, program, options, serve_routes);
}
