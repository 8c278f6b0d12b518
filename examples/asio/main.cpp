// Clients and a worker as coroutines on one Asio thread, which never blocks.
//
// The clients wait for room in a short queue. The worker waits for a batch, and then for a device,
// for which a timer stands in. One impatient client stops its wait.

// Boost 1.74's awaitable.hpp uses std::exchange, and does not include this.
#include <utility>

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <cstdio>
#include <weir/coroutine.hpp>

namespace asio = boost::asio;
using namespace std::chrono_literals;

namespace {

/// Asio's coroutines await only Asio's operations, so this makes one of a wait of Weir's.
template <class Wait>
asio::awaitable<typename Wait::Value> in_asio(Wait wait, std::stop_token stop = {}) {
    using Value = typename Wait::Value;
    const auto begin = [&](auto resume) {
        // Tracked work keeps the loop running while Weir has the wait.
        auto executor = asio::prefer(asio::get_associated_executor(resume),
                                     asio::execution::outstanding_work.tracked);
        std::move(wait).start(stop, [executor, resume = std::move(resume)](Value value) mutable {
            asio::post(executor, [resume = std::move(resume), value = std::move(value)]() mutable {
                resume(std::move(value));
            });
        });
    };
    co_return co_await asio::async_initiate<const asio::use_awaitable_t<>&, void(Value)>(
        begin, asio::use_awaitable);
}

struct Request {
    int number;
};

struct Service {
    weir::Scheduler scheduler;
    weir::Model<Request> model;
    weir::Instance<Request> instance;
    int served = 0;
    int clients = 0;

    explicit Service(const weir::ModelOptions& options)
        : model(scheduler, options), instance(model) {}
};

asio::awaitable<void> work(Service* service) {
    asio::steady_timer device(co_await asio::this_coro::executor);
    while (auto batch = co_await in_asio(weir::co::dequeue(service->instance))) {
        device.expires_after(2ms);
        co_await device.async_wait(asio::use_awaitable);
        std::printf("a batch of %zu, from request %d on\n", batch->size(), (*batch)[0].number);
        service->served += static_cast<int>(batch->size());
    }
}

/// The last client to finish drains the model, which ends the worker.
asio::awaitable<void> send(Service* service, int first, int count, std::stop_token stop) {
    for (int number = first; number < first + count; ++number) {
        auto request = std::make_unique<Request>(Request{number});
        const auto ticket = co_await in_asio(weir::co::enqueue(service->model, request), stop);
        if (!ticket) {
            std::printf("request %d: %s\n", request->number, weir::name(ticket.status()));
            break;
        }
    }
    if (--service->clients == 0) co_await in_asio(weir::co::close(service->model));
}

}  // namespace

int main() {
    weir::ModelOptions options;
    options.max_batch_size = 4;
    options.max_queue_size = 4;
    Service service(options);
    const std::stop_source impatient;

    asio::io_context loop;
    service.clients = 2;
    asio::co_spawn(loop, send(&service, 100, 12, {}), asio::detached);
    asio::co_spawn(loop, send(&service, 200, 1'000'000, impatient.get_token()), asio::detached);
    asio::co_spawn(loop, work(&service), asio::detached);
    asio::steady_timer patience(loop, 5ms);
    patience.async_wait(
        [&](const boost::system::error_code& /*error*/) { impatient.request_stop(); });
    loop.run();

    const weir_model_stats stats = service.model.stats();
    return service.served >= 12 && stats.completed == stats.accepted && service.clients == 0 ? 0
                                                                                             : 1;
}
