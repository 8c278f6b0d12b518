#include "single_thread.hpp"

#include <atomic>
#include <chrono>
#include <random>
#include <thread>
#include <utility>
#include <vector>

#include "handles.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

std::chrono::milliseconds sample_length(const Effort& effort) {
    return effort.pick(25ms, 100ms);
}

void* only_payload_of(const weir_batch* batch) {
    check(weir_batch_count(batch) == 1, "the batch has one payload");
    return weir_batch_data(batch)[0];
}

class ManyModels {
public:
    explicit ManyModels(std::uint32_t count) : members_(count) {
        for (Member& member : members_) {
            member.model = create(weir_model_create, scheduler_, WEIR_INIT(weir_model_options));
            member.instance = create_instance(member.model, true, selector_.get());
            for (std::uint64_t i = 0; i < backlog; ++i) {
                enqueue(member.model.get(), &member, WEIR_SECONDS(3600));
            }
        }
    }

    double sample(const Effort& effort) {
        const double ns = ns_per_step(sample_length(effort), [&] {
            weir_batch* batch = nullptr;
            ok(weir_selector_dequeue(selector_.get(), WEIR_NO_WAIT, &batch));
            Member& member = *static_cast<Member*>(only_payload_of(batch));
            weir_batch_release(batch);
            enqueue(member.model.get(), &member, WEIR_SECONDS(3600));
            ++member.turns;
        });
        const std::uint64_t turns = members_.front().turns;
        for (const Member& member : members_) {
            check(member.turns + 2 >= turns && member.turns <= turns + 2, "the models take turns");
            check_equal(stats_of(member.model).completed, member.turns, "a model's completions");
        }
        return ns;
    }

private:
    static constexpr std::uint64_t backlog = 4;

    struct Member {
        Owned<weir_model> model;
        Owned<weir_instance> instance;
        std::uint64_t turns = 0;
    };

    Owned<weir_scheduler> scheduler_ = create_scheduler(1);
    Owned<weir_selector> selector_ =
        create(weir_selector_create, scheduler_, WEIR_INIT(weir_selector_options));
    std::vector<Member> members_;
};

/// Nobody dequeues. A step replaces one of the waiting payloads, chosen at random, and adds one
/// that expires at once.
class DeepQueue {
public:
    explicit DeepQueue(std::uint32_t waiting) : tickets_(waiting) {
        auto options = WEIR_INIT(weir_model_options);
        options.on_drop = count_drop;
        options.context = this;
        model_ = create(weir_model_create, scheduler_, options);
        for (weir_ticket& ticket : tickets_) {
            enqueue_to_stay(ticket);
        }
    }

    DeepQueue(const DeepQueue&) = delete;
    DeepQueue& operator=(const DeepQueue&) = delete;
    ~DeepQueue() { ok(weir_model_close(model_.get(), WEIR_ABORT, WEIR_FOREVER)); }

    double sample(const Effort& effort) {
        const std::uint64_t earlier_steps = steps_;
        const Stopwatch watch;
        ns_per_step(sample_length(effort), [&] {
            weir_ticket& ticket = *std::exchange(next_, &tickets_[random_() % tickets_.size()]);
            // A step ahead, so that a miss in this program's own array is not timed as Weir's.
            __builtin_prefetch(next_);
            ok(weir_model_cancel(model_.get(), ticket));
            enqueue_to_stay(ticket);
            enqueue(model_.get(), nullptr, 1);
            ++steps_;
        });
        // The timer thread does the expiring, and the clock runs until it has caught up.
        while (expired_ < steps_) {
            check(watch.elapsed() < 5min, "every payload expires");
            std::this_thread::yield();
        }
        const double ns = watch.ns() / static_cast<double>(steps_ - earlier_steps);

        check_equal(expired_, steps_, "the count of expired payloads");
        check_equal(cancelled_, steps_, "the count of cancelled payloads");
        check_equal(stats_of(model_).waiting, tickets_.size(), "the count of waiting payloads");
        return ns;
    }

private:
    /// Deadlines are far off and out of order, so that keeping track of them is not trivial.
    void enqueue_to_stay(weir_ticket& ticket) {
        enqueue(model_.get(), nullptr, WEIR_SECONDS(3600) + WEIR_US(random_()), &ticket);
    }

    static void count_drop(void* context, void* /*data*/, weir_status reason) {
        DeepQueue& queue = *static_cast<DeepQueue*>(context);
        if (reason == WEIR_EXPIRED) {
            ++queue.expired_;
        } else if (reason == WEIR_CANCELLED) {
            ++queue.cancelled_;
        }
    }

    Owned<weir_scheduler> scheduler_ = create_scheduler(1);
    Owned<weir_model> model_;
    std::vector<weir_ticket> tickets_;
    weir_ticket* next_ = tickets_.data();
    std::minstd_rand random_;
    std::uint64_t steps_ = 0;
    std::uint64_t cancelled_ = 0;
    // On a cache line of its own, since the timer thread writes it.
    alignas(cache_line) std::atomic<std::uint64_t> expired_{0};
};

}  // namespace

double time_one_model(std::uint64_t steps) {
    const auto scheduler = create_scheduler(1);
    const auto model = create(weir_model_create, scheduler, WEIR_INIT(weir_model_options));
    const auto instance = create_instance(model, false);
    const Stopwatch watch;
    for (std::uint64_t step = 0; step < steps; ++step) {
        enqueue(model.get(), &steps);
        weir_batch* batch = nullptr;
        ok(weir_instance_dequeue(instance.get(), WEIR_NO_WAIT, &batch));
        check(only_payload_of(batch) == &steps, "what was enqueued comes out");
        weir_batch_release(batch);
    }
    const double ns = watch.ns() / static_cast<double>(steps);
    check_equal(stats_of(model).completed, steps, "the count of completed payloads");
    check_equal(stats_of(model).waiting, 0, "the count of payloads left over");
    return ns;
}

Sampler time_many_models(std::uint32_t models) {
    return fixture<ManyModels>(models);
}

Sampler time_deep_queue(std::uint32_t waiting) {
    return fixture<DeepQueue>(waiting);
}

}  // namespace bench
