// The C++ wrapper: who owns a payload at each step, and which outcomes throw.
#include <weir/scheduler.hpp>

#include "harness.h"

using namespace std::chrono_literals;

namespace {

struct Request {
    explicit Request(int number) : id(number) { alive++; }
    Request(const Request&) = delete;
    Request& operator=(const Request&) = delete;
    ~Request() { alive--; }

    int id;
    static inline int alive = 0;
};

using Owned = std::unique_ptr<Request>;

void fill(weir::Model<Request>& model, int count) {
    for (int id = 0; id < count; id++) {
        CHECK(model.enqueue(std::make_unique<Request>(id)));
    }
}

weir::ModelOptions batches_of(std::uint32_t size) {
    weir::ModelOptions options;
    options.max_batch_size = size;
    return options;
}

}  // namespace

TEST(cpp_batch_owns_its_payloads) {
    weir::Scheduler scheduler;
    weir::Model<Request> model(scheduler, batches_of(3));
    weir::Instance<Request> instance(model);
    fill(model, 5);
    {
        auto batch = instance.dequeue(1s);
        int sum = 0;
        for (const Request& request : *batch) {
            sum += request.id;
        }
        CHECK(sum == 3 && (*batch)[2].id == 2 && batch->operation() == weir::Operation::infer);
        CHECK_EQ(instance.state(), weir::InstanceState::allocated);
        CHECK_OK(batch->hand_back({2}, {7}));
        CHECK_OK(batch->release_and_dequeue());
        CHECK(Request::alive == 3 && batch->payload(0).cost == 7 && batch->info().cost == 9);
    }
    CHECK_EQ(Request::alive, 0);
    CHECK_EQ(instance.dequeue(weir::no_wait).status(), weir::Status::timeout);
    CHECK_OK(instance.close());
    fill(model, 2);
    CHECK_OK(scheduler.close(weir::CloseMode::abort));
    CHECK(Request::alive == 0 && model.stats().dropped == 2);
}

TEST(cpp_refused_payload_stays_the_callers) {
    weir::Scheduler scheduler;
    weir::Model<Request> model(scheduler);
    model.set_queue_limit(0, 1);
    fill(model, 1);
    CHECK_EQ(model.room()->payloads, 0);
    auto request = std::make_unique<Request>(7);
    const auto offer = [&](const weir::PayloadOptions& options) {
        return model.enqueue(std::move(request), options, 1ms).status();
    };
    CHECK_EQ(offer({}), weir::Status::full);
    weir::PayloadOptions misuse;
    misuse.level = 5;
    try {
        offer(misuse);
        CHECK(false);
    } catch (const weir::Error& error) {
        CHECK_CONTAINS(error.what(), "level is 5");
    }
    CHECK(request && request->id == 7);
}

TEST(cpp_callbacks_take_payloads_and_may_throw) {
    std::vector<Owned> kept;
    weir::Scheduler scheduler;
    const auto on_drop = [](Owned, weir::Status reason) {
        CHECK_EQ(reason, weir::Status::cancelled);
        throw std::runtime_error("must not reach the library");
    };
    const auto on_complete = [&](Owned request) { kept.push_back(std::move(request)); };
    weir::Model<Request> model(scheduler, batches_of(1), on_drop, on_complete);
    model.set_batch_size(4, {2});
    model.set_max_delay(weir::forever);
    model.set_max_batch_cost(100);
    CHECK_OK(model.cancel(*model.enqueue(std::make_unique<Request>(9))));
    fill(model, 2);
    weir::Instance<Request> instance(model);
    instance.dequeue()->release();
    CHECK(kept.size() == 2 && kept[1]->id == 1 && Request::alive == 2);
    CHECK_OK(model.close());
}

TEST(cpp_selector_serves_models_that_share_a_pool) {
    weir::SchedulerOptions options;
    options.limits = {{"gpu", weir::every_device, 1}};
    weir::Scheduler scheduler(options);
    int signals = 0;
    weir::Selector<Request> set(scheduler, [&] { signals++; });
    weir::Model<Request> first(scheduler);
    weir::Model<Request> second(scheduler);
    const weir::InstanceOptions on_gpu{1, {{"gpu", 1}}};
    weir::Instance<Request> a(first, set, on_gpu);
    const weir::Instance<Request> b(second, set, on_gpu);
    a.set_ready();
    fill(first, 1);
    fill(second, 1);
    const auto running = set.dequeue();
    CHECK(running && !set.dequeue(weir::no_wait) && scheduler.pool_stats("gpu")->waiters == 1);
    signals = 0;
    CHECK_OK(scheduler.set_pool_limit("gpu", 0, 2));
    CHECK(signals == 1 && set.dequeue(weir::no_wait));
    set.close();
    CHECK_EQ(set.dequeue().status(), weir::Status::closed);
}

TEST(cpp_timeout_takes_any_duration) {
    CHECK_EQ(weir::Timeout(std::chrono::hours::max()).ns(), WEIR_FOREVER);
    CHECK_EQ(weir::Timeout(std::chrono::hours::min()).ns(), -1);
    CHECK_EQ(weir::Timeout(1.5ms).ns(), 1500000);
}

TEST(cpp_taken_payload_outlives_its_batch) {
    weir::Scheduler scheduler;
    weir::Model<Request> model(scheduler, batches_of(3));
    weir::Instance<Request> instance(model);
    fill(model, 3);
    auto batch = instance.dequeue();
    const Owned kept = batch->take(1);
    int refusals = 0;
    for (const auto& misuse :
         std::vector<std::function<void()>>{[&] { batch->take(1); }, [&] { batch->take(3); },
                                            [&] { (void)batch->hand_back({1}); }}) {
        weir::detail::shield(misuse, [&](const char*) { refusals++; });
    }
    CHECK_EQ(refusals, 3);
    CHECK_OK(batch->hand_back({0}));
    CHECK_OK(batch->release_and_dequeue());
    CHECK(Request::alive == 2 && kept->id == 1 && (*batch)[0].id == 0);
    batch->release();
    CHECK(Request::alive == 1 && instance.stats().batches == 2);
}

TEST(cpp_stream_has_a_slot_and_an_end) {
    weir::Scheduler scheduler;
    weir::ModelOptions options = batches_of(2);
    options.stream_idle_timeout = weir::forever;
    options.max_stream_backlog = 1;
    weir::Model<Request> model(scheduler, options);
    weir::InstanceOptions one_slot;
    one_slot.stream_slots = 1;
    weir::Instance<Request> instance(model, one_slot);
    model.set_tenant_weight(5, 2);
    weir::PayloadOptions first;
    first.tenant = 5;
    first.deadline = 1h;
    first.stream_first = true;
    for (first.stream = 1; first.stream <= 3; first.stream++) {
        CHECK_EQ(bool(model.enqueue(std::make_unique<Request>(0), first)), first.stream < 3);
    }
    auto batch = instance.dequeue();
    CHECK(!batch->stream_end() && batch->payload(0).tenant == 5 && !batch->is_cancelled(0));
    CHECK_OK(model.cancel_stream(1));
    CHECK(batch->is_cancelled(0) && batch->payload(0).deadline_ns > WEIR_SECONDS(1800));
    CHECK_OK(batch->release_and_dequeue());
    const auto end = batch->stream_end();
    CHECK(batch->empty() && end && end->stream == 1 &&
          end->reason == weir::StreamReason::cancelled);
}

TEST(cpp_callback_forms_own_what_they_are_given) {
    weir::Scheduler scheduler;
    weir::Model<Request> model(scheduler);
    weir::Instance<Request> instance(model);
    model.set_queue_limit(0, 1);
    Owned refused;
    int accepted = 0;
    const auto enqueued = [&](weir::Result<weir::Ticket> ticket, Owned request) {
        accepted += bool(ticket);
        refused = std::move(request);
    };
    CHECK(model.enqueue_async(std::make_unique<Request>(1), {}, weir::forever, enqueued));
    CHECK_OK(model.cancel(
        *model.enqueue_async(std::make_unique<Request>(2), {}, weir::forever, enqueued)));
    CHECK(accepted == 1 && refused && refused->id == 2);

    std::vector<weir::Status> seen;
    const auto dequeued = [&](weir::Result<weir::Batch<Request>> batch) {
        seen.push_back(batch.status());
        throw std::runtime_error("the batch is still released");
    };
    const auto closed = [&](weir::Status status) { seen.push_back(status); };
    CHECK(instance.dequeue_async(weir::forever, dequeued));
    CHECK_OK(instance.cancel(*instance.dequeue_async(weir::forever, dequeued)));
    weir::Selector<Request> selector(scheduler);
    CHECK_OK(selector.cancel(*selector.dequeue_async(weir::forever, dequeued)));
    CHECK(instance.close_async(weir::CloseMode::drain, weir::forever, closed));
    CHECK(model.close_async(weir::CloseMode::drain, weir::forever, closed));
    CHECK_EQ(scheduler.cancel(*scheduler.close_async(weir::CloseMode::drain, 1s, closed)),
             weir::Status::not_found);
    const auto ok = weir::Status::ok, cancelled = weir::Status::cancelled;
    CHECK((seen == std::vector{ok, cancelled, cancelled, ok, ok, ok}) && Request::alive == 1);
    CHECK_EQ(model.enqueue_async(std::move(refused), {}, 1s, enqueued).status(),
             weir::Status::closed);
    CHECK(refused);  // NOLINT(bugprone-use-after-move): a refused payload stays the caller's.
}
