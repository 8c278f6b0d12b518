// One object of every kind, all under one name, in each of which something waits until this goes.
#pragma once

#include <future>
#include <memory>
#include <string>
#include <thread>
#include <weir.hpp>

class Stuck {
public:
    explicit Stuck(const std::string& name)
        : scheduler_(named<weir::SchedulerOptions>(name)),
          model_(scheduler_, named<weir::ModelOptions>(name)),
          holder_(model_, needing(name)),
          rival_(model_, needing(name)),
          generator_(one_block(name), [](auto /*request*/, weir::Status /*reason*/) {}),
          allocator_(limited(name)),
          owner_(allocator_, {name}),
          barrier_({name, weir::Members::first(2)}),
          monitor_({name, weir::Members::first(2)}),
          coordinator_(weir::CoordinatorOptions{name, weir::Members::first(2)}),
          queue_(weir::QueueOptions{name, 1}),
          carrier_(pipeline(name), threaded(name)) {
        (void)model_.enqueue(std::make_unique<int>(1));
        batch_ = std::make_unique<weir::Result<weir::Batch<int>>>(holder_.dequeue());
        (void)model_.enqueue(std::make_unique<int>(2));
        worker_ = std::thread([this] { (void)rival_.dequeue(); });

        for (const weir::Token token : {1, 2}) {
            (void)generator_.submit(std::make_unique<int>(), {&token, 1});
        }
        generator_.next()->fail();

        memory_ = std::make_unique<weir::Memory>(*owner_.reserve(100));
        (void)allocator_.request_async({100}, weir::forever, [](weir::Result<weir::Memory>) {});

        // One whole round each, and half of the next.
        for (const int turn : {0, 1, 2}) {
            (void)barrier_.arrive_and_wait_async(turn % 2, weir::this_round, weir::forever,
                                                 [](const weir::Round&) {});
            const auto kind = turn < 2 ? weir::RoundKind::receive : weir::RoundKind::send;
            (void)monitor_.arrive_and_wait_async(kind, turn % 2, weir::this_round, weir::forever,
                                                 [](const weir::Round&) {});
        }
        coordinator_.add_phase(name, {}, [](auto&&...) {});
        coordinator_.open(name);
        (void)coordinator_.arrive(name, 0, weir::forever);
        (void)coordinator_.arrive(name, 1, weir::forever);
        (void)coordinator_.next_round();
        coordinator_.open(name);
        (void)coordinator_.arrive(name, 0, weir::forever);
        (void)queue_.push(std::make_unique<int>(3), weir::no_wait);

        carrier_.start(2);
        entered_.get_future().wait();
    }

    Stuck(const Stuck&) = delete;
    Stuck& operator=(const Stuck&) = delete;

    ~Stuck() {
        let_go_.set_value();
        (void)carrier_.wait();
        batch_.reset();
        worker_.join();
    }

private:
    template <class Options>
    static Options named(const std::string& name) {
        Options options;
        options.name = name;
        return options;
    }

    static weir::InstanceOptions needing(const std::string& pool) {
        weir::InstanceOptions options;
        options.needs = {{pool, 2}};
        return options;
    }

    static weir::GeneratorOptions one_block(const std::string& name) {
        auto options = named<weir::GeneratorOptions>(name);
        options.cache_blocks = 1;
        return options;
    }

    static weir::AllocatorOptions limited(const std::string& name) {
        auto options = named<weir::AllocatorOptions>(name);
        options.limit = 100;
        return options;
    }

    static weir::CarrierOptions threaded(const std::string& name) {
        auto options = named<weir::CarrierOptions>(name);
        options.thread_count = 1;
        return options;
    }

    weir::Graph pipeline(const std::string& name) {
        const auto block_once = [this](weir::Firing& firing) {
            if (firing.micro_batch() == 0) {
                entered_.set_value();
                let_go_.get_future().wait();
            }
        };
        weir::Graph graph;
        graph.source(0, [](weir::Firing&) {});
        graph.sink(weir::Node(1).name(name), block_once);
        graph.chain({0, 1}, 1);
        return graph;
    }

    std::promise<void> entered_;
    std::promise<void> let_go_;
    weir::Scheduler scheduler_;
    weir::Model<int> model_;
    weir::Instance<int> holder_;
    weir::Instance<int> rival_;
    weir::Generator<int> generator_;
    weir::Allocator allocator_;
    weir::MemoryOwner owner_;
    weir::Barrier barrier_;
    weir::Monitor monitor_;
    weir::Coordinator<int> coordinator_;
    weir::Queue<int> queue_;
    weir::Carrier carrier_;
    std::unique_ptr<weir::Result<weir::Batch<int>>> batch_;
    std::unique_ptr<weir::Memory> memory_;
    std::thread worker_;
};
