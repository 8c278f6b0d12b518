// Two threads in step, while members with ever new ids join and leave. In each round one of them
// hands the other the round's number through a queue, and publishes a variable.

#include <string>

#include "loads.hpp"

namespace soak {
namespace {

constexpr unsigned rounds_per_slice = 100;

class BarrierLoad : public Load {
public:
    BarrierLoad() {
        auto options = WEIR_INIT(weir_barrier_options);
        options.member_count = 2;
        options.round_limit_ns = WEIR_SECONDS(3600);
        options.on_complete = [](void* context, const weir_round* round) {
            CHECK(++static_cast<BarrierLoad*>(context)->rounds_ == round->number,
                  "no round is lost");
        };
        options.context = this;
        CALL(weir_barrier_create(&options, &barrier_));
        CALL(weir_coordinator_create(nullptr, &coordinator_));
        auto queue_options = WEIR_INIT(weir_queue_options);
        queue_options.capacity = 1;
        CALL(weir_queue_create(&queue_options, &queue_));
    }

    Jobs jobs() override {
        return {[this] { repeat(0, &BarrierLoad::give); },
                [this] { repeat(1, &BarrierLoad::take); }};
    }

    void audit() override {
        weir_queue_destroy(queue_);
        weir_coordinator_destroy(coordinator_);
        weir_barrier_destroy(barrier_);
        print_count(rounds_, "barrier rounds, each with a guest, a variable and a queue item");
    }

private:
    void repeat(weir_member_id member, void (BarrierLoad::*step)()) {
        for (unsigned count = 0; count < rounds_per_slice; ++count) {
            (this->*step)();
            CALL(weir_barrier_arrive_and_wait(barrier_, member, WEIR_THIS_ROUND, WEIR_SECONDS(3600),
                                              nullptr));
        }
    }

    weir_member_id guest() const { return rounds_ + 2; }
    std::string variable_name() const { return "variable " + std::to_string(rounds_); }

    void give() {
        CALL(weir_barrier_join(barrier_, guest(), nullptr));
        CALL(weir_coordinator_join(coordinator_, guest(), nullptr));
        const std::string name = variable_name();
        auto options = WEIR_INIT(weir_variable_options);
        options.name = name.c_str();
        CALL(weir_coordinator_publish(coordinator_, &options, nullptr));
        CALL(weir_queue_push(queue_, reinterpret_cast<void*>(rounds_), WEIR_FOREVER));
    }

    void take() {
        const std::string name = variable_name();
        auto variable = WEIR_INIT(weir_variable);
        CALL(
            weir_coordinator_wait_variable(coordinator_, name.c_str(), 0, WEIR_FOREVER, &variable));
        CALL(weir_coordinator_mark_read(coordinator_, name.c_str(), guest(), variable.version));
        CALL(weir_coordinator_withdraw(coordinator_, name.c_str()));
        CALL(weir_coordinator_leave(coordinator_, guest()));
        CALL(weir_barrier_leave(barrier_, guest()));
        void* item = nullptr;
        CALL(weir_queue_pop(queue_, WEIR_FOREVER, &item));
        CHECK(reinterpret_cast<std::uint64_t>(item) == rounds_, "no item is lost");
    }

    weir_barrier* barrier_ = nullptr;
    weir_coordinator* coordinator_ = nullptr;
    weir_queue* queue_ = nullptr;
    /// Only the completion step writes it, so the barrier alone keeps this free of races.
    std::uint64_t rounds_ = 0;
};

}  // namespace

std::unique_ptr<Load> make_barrier_load() {
    return std::make_unique<BarrierLoad>();
}

}  // namespace soak
