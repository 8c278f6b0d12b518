// How many payloads are answered by their deadlines when twice as many come as a model can run.

#include <atomic>
#include <memory>
#include <random>
#include <thread>
#include <weir/scheduler.hpp>

#include "harness/suite.hpp"

namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr std::uint32_t batch_size = 16;
constexpr std::chrono::nanoseconds batch_time = 2ms;
constexpr std::chrono::nanoseconds deadline = 10ms;

struct Request {
    Clock::time_point due;
};

/// A model whose worker sleeps while a device would run the batch.
class Server {
public:
    /// `per_row` is the part of a full batch's time that comes from its rows.
    explicit Server(std::chrono::nanoseconds per_row)
        : model_(scheduler_, {.max_batch_size = batch_size},
                 [this](auto /*request*/, weir::Status /*reason*/) { ++dropped_; }),
          instance_(model_),
          worker_([this, per_row] { work(per_row); }) {}

    void send(const weir::PayloadOptions& options, Clock::time_point due) {
        bench::check(bool(model_.enqueue(std::make_unique<Request>(Request{due}), options)),
                     "a payload is accepted");
        ++sent_;
    }

    /// Returns the answers in time for each second since the start.
    double finish() {
        model_.close();
        worker_.join();
        const double seconds = watch_.seconds();
        bench::check_equal(answered_ + dropped_, sent_, "the payloads that ended");
        return static_cast<double>(in_time_) / seconds;
    }

private:
    void work(std::chrono::nanoseconds per_row) {
        while (auto batch = instance_.dequeue()) {
            std::this_thread::sleep_for(batch_time -
                                        per_row * (batch_size - batch->size()) / batch_size);
            const Clock::time_point now = Clock::now();
            for (const Request& request : *batch) {
                in_time_ += now <= request.due ? 1 : 0;
            }
            answered_ += batch->size();
        }
    }

    bench::Stopwatch watch_;
    std::uint64_t sent_ = 0, answered_ = 0, in_time_ = 0;
    std::atomic<std::uint64_t> dropped_{0};
    weir::Scheduler scheduler_;
    weir::Model<Request> model_;
    weir::Instance<Request> instance_;
    std::thread worker_;
};

std::chrono::nanoseconds length(const bench::Effort& effort) {
    return effort.pick(1s, 2s);
}

/// Full batches, one after another, with no deadline.
double capacity(const bench::Effort& effort) {
    Server server(0ns);
    for (auto count = length(effort) / batch_time * batch_size; count > 0; --count) {
        server.send({}, Clock::time_point::max());
    }
    return server.finish();
}

/// The model starts with no estimate. Arrivals are random, and their deadlines count from when they
/// were meant to come, so a late sender makes nothing easier.
bench::Sampler overloaded(std::chrono::nanoseconds per_row) {
    return [per_row](const bench::Effort& effort) {
        std::mt19937_64 random(std::random_device{}());
        std::exponential_distribution<double> gap(2.0 * batch_size / batch_time.count());
        Server server(per_row);
        const Clock::time_point end = Clock::now() + length(effort);
        for (Clock::time_point arrival = Clock::now(); arrival < end;) {
            std::this_thread::sleep_until(arrival);
            server.send({.deadline = arrival + deadline - Clock::now()}, arrival + deadline);
            arrival += std::chrono::nanoseconds(static_cast<std::int64_t>(gap(random)));
        }
        return server.finish();
    };
}

}  // namespace

int main(int argc, char** argv) {
    return bench::run_suite(
        "deadlines", argc, argv,
        {{.name = "goodput",
          .unit = "answers/s",
          .better = bench::Better::higher,
          .target = 0.9,
          .weir = overloaded(0ns),
          .peers = {{"the capacity", capacity}},
          .repetitions = {.warm_up = false},
          .note = "Batches of up to 16 take 2 ms, and deadlines are 10 ms. Twice the capacity "
                  "arrives at random, and only answers in time count."},
         {.name = "goodput_growing",
          .unit = "answers/s",
          .better = bench::Better::higher,
          .target = std::nullopt,
          .weir = overloaded(batch_time / 2),
          .peers = {{"the capacity", capacity}},
          .repetitions = {.warm_up = false},
          .note = "The same, but half of a full batch's time comes from its rows. So a smaller "
                  "batch can save a deadline, at a cost in throughput."}});
}
