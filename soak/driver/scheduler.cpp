// Random calls on schedulers, models, instances and selectors.

#include "scheduler.hpp"

namespace soak::scheduling {
namespace {

constexpr std::int64_t endless_delay = WEIR_SECONDS(3600);

Slots<Scheduler, 1> schedulers;
Slots<Model, 3> models;
Slots<Instance, 6> instances;
Slots<Selector, 2> selectors;

weir_close_mode pick_mode() {
    return one_in(2) ? WEIR_ABORT : WEIR_DRAIN;
}

/// For a limit that was `first` at creation.
unsigned pick_lower(std::uint64_t first) {
    return first == 0 ? pick(12) : between(1, first);
}

std::int64_t pick_delay(Model& model) {
    if (!model.batches()) return 0;
    const std::int64_t delay = one_of({0, 0, WEIR_US(30), WEIR_US(400), endless_delay});
    if (delay == endless_delay) model.has_endless_delay = true;
    return delay;
}

void on_drop(void* context, void* data, weir_status reason) {
    auto& model = open_context<Model>(context);
    auto& payload = open_context<Payload>(data);
    CHECK(payload.model == &model, "a payload is dropped by its own model");
    payload.hands.raise(1, 1, "a payload is dropped while a worker has it");
    CHECK(reason == WEIR_EXPIRED || reason == WEIR_CANCELLED || reason == WEIR_REMOVED ||
              reason == WEIR_CLOSED || reason == WEIR_TOO_LARGE || reason == WEIR_FULL ||
              (reason == WEIR_INVALID_STATE && payload.position > 0),
          "a drop has one of the listed reasons");
    if (reason == WEIR_EXPIRED && payload.fields.deadline_ns == 0) {
        const std::int64_t own = payload.fields.timeout_ns;
        CHECK(now_ns() - payload.offered_at >= (own != 0 ? own : shortest_model_timeout),
              "a payload does not expire early");
    }
    payload.drop_reason.store(reason, relaxed);
    model.dropped.fetch_add(1, relaxed);
    if (payload.completion != nullptr) payload.completion->end();
    payload.end();
    maybe_reenter();
    model.check_open();
}

void on_complete(void* context, void* data) {
    auto& model = open_context<Model>(context);
    auto& payload = *static_cast<Payload*>(data);
    model.completing.raise(1, 1, "completions run one at a time");
    model.arrivals.leave(payload.place, model.arrivals.latest_left(), "completions keep order");
    payload.completion->end();
    maybe_reenter();
    model.completing.lower();
    model.check_open();
}

Scheduler* make_scheduler() {
    auto* scheduler = new Scheduler;
    scheduler->pool_limit = one_of({1, 2, 4, 12});
    scheduler->ignores_pools = one_in(8);
    weir_pool_limit limits[2];
    for (unsigned pool = 0; pool < std::size(limits); ++pool) {
        limits[pool] = WEIR_INIT(weir_pool_limit);
        limits[pool].pool = pools[pool].name;
        limits[pool].device = pools[pool].is_global ? WEIR_GLOBAL_POOL : WEIR_EVERY_DEVICE;
        limits[pool].limit = scheduler->pool_limit;
    }
    auto options = WEIR_INIT(weir_scheduler_options);
    options.ignore_resources_and_priority = scheduler->ignores_pools;
    options.share_time = one_in(3);
    options.limits = limits;
    options.limit_count = std::size(limits);
    options.turn_timeout_ns = one_of({WEIR_US(0), WEIR_US(50), WEIR_MS(2)});
    CALL(weir_scheduler_create(&options, &scheduler->handle));
    return scheduler;
}

Model* make_model(Scheduler& scheduler) {
    auto* model = new Model;
    model->scheduler = &scheduler;
    model->is_strict = one_in(3);
    const std::uint32_t preferred[] = {2};
    weir_level_options levels[3];
    weir_model_options& options = model->options;
    options.name = pick_name();
    options.max_batch_size = one_of({4, 0, 2, 8});
    options.max_queue_size = one_of({0, 1, 3, 16});
    options.on_drop = on_drop;
    // Many hosts set nothing more.
    if (!one_in(3)) {
        options.unbatched = one_in(10);
        options.max_delay_ns = pick_delay(*model);
        options.max_batch_cost = one_of({0, 0, 4, 12});
        options.preferred_size_count = model->batches() && one_in(3);
        options.preferred_sizes = preferred;
        options.padded_cost = one_in(4);
        options.earliest_deadline_first = one_in(4);
        options.max_queue_cost = one_of({0, 0, 10});
        options.timeout_ns = one_of({0, 0, shortest_model_timeout, WEIR_MS(1)});
        options.on_expiry = pick(3);
        options.level_count = between(1, std::size(levels));
        options.default_level = pick(options.level_count + 1);
        options.levels = one_in(2) ? levels : nullptr;
        options.on_complete = one_in(3) ? on_complete : nullptr;
        options.promote_after_ns = one_of({0, 0, WEIR_US(50)});
        options.stream_idle_timeout_ns =
            model->is_strict ? 0 : one_of({0, WEIR_US(200), WEIR_MS(2)});
        options.max_stream_backlog = pick(3);
        for (weir_level_options& level : levels) {
            level = WEIR_INIT(weir_level_options);
            level.on_expiry = pick(3);
            level.max_queue_size = pick(4);
            level.timeout_ns = one_of({0, shortest_model_timeout, WEIR_FOREVER});
        }
    }
    set_context(options, *model);
    const weir_status status = scheduler.heard(
        CALL(weir_model_create(scheduler.handle, &options, &model->handle), WEIR_CLOSED));
    return status == WEIR_OK ? model : nullptr;
}

Selector* make_selector(Scheduler& scheduler) {
    auto* selector = new Selector;
    selector->scheduler = &scheduler;
    selector->is_event_loop = one_in(2);
    auto options = WEIR_INIT(weir_selector_options);
    if (selector->is_event_loop) {
        options.on_ready = [](void* context) {
            open_context<Selector>(context).doorbell.ring();
            maybe_reenter();
        };
    }
    set_context(options, *selector);
    const weir_status status =
        CALL(weir_selector_create(scheduler.handle, &options, &selector->handle), WEIR_CLOSED);
    if (status != WEIR_OK) return nullptr;
    if (!one_in(3)) selector->start_worker();
    return selector;
}

Instance* make_instance(Model& model) {
    auto* instance = new Instance;
    instance->model = &model;
    instance->device = static_cast<int>(pick(device_count));
    std::vector<weir_need> needs;
    for (unsigned pool = 0; pool < pool_count; ++pool) {
        if (!one_in(3)) continue;
        weir_need& need = instance->needs[pool] = WEIR_INIT(weir_need);
        need.pool = pools[pool].name;
        need.global = pools[pool].is_global;
        need.count = one_of({1, 1, 2, 0});
        need.count_per_cost = need.count == 0 || one_in(6);
        needs.push_back(need);
    }
    Selector* selector = one_in(3) ? selectors.pin_one() : nullptr;
    if (selector != nullptr && selector->scheduler == model.scheduler)
        instance->selector = selector;

    auto options = WEIR_INIT(weir_instance_options);
    options.priority = pick(4);
    options.device = instance->device;
    options.not_ready = instance->was_unready = one_in(8);
    options.needs = needs.data();
    options.need_count = needs.size();
    options.selector = instance->selector != nullptr ? selector->handle : nullptr;
    options.data = instance;
    options.stream_slots = pick(3);
    const weir_status status = CALL(weir_instance_create(model.handle, &options, &instance->handle),
                                    WEIR_CLOSED, WEIR_TOO_LARGE);
    if (selector != nullptr) selector->unpin();
    if (status != WEIR_OK) {
        instance->end();
        return nullptr;
    }
    if (instance->selector == nullptr && !one_in(3)) instance->start_worker();
    return instance;
}

void offer(Model& model, std::int64_t timeout, bool is_async = false) {
    // A call that waits for ever must not keep an instance from being destroyed.
    Instance* instance = timeout != WEIR_FOREVER && one_in(4) ? instances.pin_one() : nullptr;
    enqueue(model, timeout, instance != nullptr && instance->model == &model ? instance : nullptr,
            is_async);
    if (instance != nullptr) instance->unpin();
}

void on_closed(void* context, weir_status status) {
    expect(status, {WEIR_TIMEOUT, WEIR_CANCELLED}, "a close's callback");
    maybe_reenter();
    open_context<Wait>(context).end();
}

/// Closes in either form.
template <class Owner, class Close, class CloseAsync>
void close_somehow(Owner& owner, Close close, CloseAsync close_async) {
    if (one_in(2)) {
        CALL(close(owner.handle, pick_mode(), pick_timeout()), WEIR_TIMEOUT);
        return;
    }
    weir_ticket ticket = 0;
    CALL(
        close_async(owner.handle, pick_mode(), pick_async_timeout(), on_closed, new Wait, &ticket));
    owner.latest.ticket.store(ticket, relaxed);
}

void cancel_a_wait() {
    switch (pick(4)) {
        case 0:
            return schedulers.with_one(
                [](auto& it) { it.latest.cancel(weir_scheduler_cancel, it.handle); });
        case 1:
            return models.with_one(
                [](auto& it) { it.latest.cancel(weir_model_cancel, it.handle); });
        case 2:
            return instances.with_one(
                [](auto& it) { it.latest.cancel(weir_instance_cancel, it.handle); });
        default:
            return selectors.with_one(
                [](auto& it) { it.latest.cancel(weir_selector_cancel, it.handle); });
    }
}

void cancel_stream(Model& model) {
    CALL(weir_model_cancel_stream(model.handle, between(1, stream_ids)), WEIR_NOT_FOUND);
}

void cancel(Model& model) {
    Payload* payload = model.recent[pick(model.recent.size())];
    if (payload != nullptr && CALL(weir_model_cancel(model.handle, payload->ticket), WEIR_NOT_FOUND,
                                   WEIR_INVALID_STATE) == WEIR_OK) {
        CHECK(payload->drop_reason == WEIR_CANCELLED, "a cancel drops that payload at once");
    }
}

weir_model_stats checked_stats(Model& model) {
    auto stats = WEIR_INIT(weir_model_stats);
    CALL(weir_model_get_stats(model.handle, &stats));
    CHECK(stats.accepted == stats.waiting + stats.running + stats.completed + stats.dropped,
          "accepted = waiting + running + completed + dropped");
    const std::uint64_t limit = model.is_strict ? model.options.max_queue_size : 0;
    CHECK(limit == 0 || stats.waiting <= limit, "a queue's limit is passed");
    return stats;
}

void ask_for_room(Model& model) {
    auto payload = WEIR_INIT(weir_payload);
    payload.tenant = pick(tenant_count);
    payload.deadline_ns = WEIR_MS(1);
    payload.stream = pick(stream_ids);
    auto room = WEIR_INIT(weir_room);
    CALL(weir_model_get_room(model.handle, one_in(2) ? nullptr : &payload, &room), WEIR_TOO_LARGE,
         WEIR_CLOSED, WEIR_NOT_FOUND);
}

void retune(Model& model) {
    const weir_model_options& first = model.options;
    switch (pick(5)) {
        case 0:
            CALL(weir_model_set_batch_size(
                     model.handle, first.max_batch_size ? pick_lower(first.max_batch_size) : 0,
                     nullptr, 0),
                 WEIR_CLOSED);
            break;
        case 1:
            CALL(weir_model_set_max_batch_cost(model.handle, pick_lower(first.max_batch_cost)),
                 WEIR_CLOSED);
            break;
        case 2:
            CALL(weir_model_set_max_delay(model.handle, pick_delay(model)), WEIR_CLOSED);
            break;
        case 3:
            CALL(weir_model_set_tenant_weight(model.handle, pick(tenant_count), pick(4)));
            break;
        default:
            CALL(weir_model_set_queue_limit(model.handle, pick(first.level_count + 1),
                                            pick_lower(first.max_queue_size),
                                            pick_lower(first.max_queue_cost)),
                 WEIR_CLOSED);
    }
}

void use_pool(Scheduler& scheduler) {
    const Pool& pool = pools[pick(2)];
    const int device = pool.is_global ? WEIR_GLOBAL_POOL : static_cast<int>(pick(device_count));
    if (one_in(2)) {
        CALL(weir_scheduler_set_pool_limit(scheduler.handle, pool.name, device,
                                           pick_lower(scheduler.pool_limit)),
             WEIR_TOO_LARGE, WEIR_CLOSED);
    } else {
        auto stats = WEIR_INIT(weir_pool_stats);
        CALL(weir_scheduler_get_pool_stats(scheduler.handle, pool.name, device, &stats),
             WEIR_NOT_FOUND);
        CHECK(stats.used <= scheduler.pool_limit, "a pool's limit is passed");
    }
}

void change_readiness(Instance& instance) {
    instance.was_unready = true;
    CALL(weir_instance_set_ready(instance.handle, !one_in(3)), WEIR_CLOSED);
}

void read_stats(Instance& instance) {
    auto stats = WEIR_INIT(weir_instance_stats);
    CALL(weir_instance_get_stats(instance.handle, &stats));
}

void close_instance(Instance& instance) {
    instance.is_closed = true;
    close_somehow(instance, weir_instance_close, weir_instance_close_async);
}

/// A model with a working instance must run dry, with no further call to nudge it.
void await_idle(Model& model) {
    bool is_served = false;
    instances.for_each([&](const Instance& instance) {
        is_served |= instance.model == &model && !instance.is_closed &&
                     (instance.selector == nullptr || !instance.selector->is_closed);
    });
    if (!is_served) return;
    eventually("enqueuers to get room", [&] { return model.blocked_enqueuers == 0; });
    eventually("accepted = completed + dropped, in a model that has workers",
               [&] { return model.accepted == model.completed + model.dropped; });
    eventually("Weir's counts to equal the host's", [&] {
        const weir_model_stats stats = checked_stats(model);
        return stats.accepted == model.accepted && stats.completed == model.completed &&
               stats.dropped == model.dropped;
    });
}

void finish() {
    while (kept_batches.give_one_back()) {
    }
    selectors.for_each([](Selector& selector) { selector.start_worker(); });
    instances.for_each([](Instance& instance) {
        if (instance.was_unready) CALL(weir_instance_set_ready(instance.handle, 1), WEIR_CLOSED);
        if (instance.selector == nullptr) instance.start_worker();
    });
    if (!one_in(4)) {
        models.for_each([](Model& model) {
            if (!model.has_endless_delay) return;
            CALL(weir_model_set_max_delay(model.handle, 0), WEIR_CLOSED);
        });
        models.for_each(await_idle);
    }
    if (one_in(2)) {
        note_progress("a scheduler to drain");
        schedulers.for_each([](Scheduler& scheduler) {
            CALL(weir_scheduler_close(scheduler.handle, WEIR_DRAIN, WEIR_FOREVER));
        });
    }
    void (*const retirements[])() = {[] { schedulers.retire_all(); }, [] { models.retire_all(); },
                                     [] { instances.retire_all(); },
                                     [] { selectors.retire_all(); }};
    const unsigned first = pick(4), stride = one_of({1, 3});
    for (unsigned count = 0; count < 4; ++count) {
        retirements[(first + count * stride) % 4]();
    }
}

template <class Parent, std::size_t parents, class Child, std::size_t children>
void add_child(Slots<Parent, parents>& from, Slots<Child, children>& to, Child* (*make)(Parent&)) {
    from.with_one([&](Parent& parent) { to.fill_one([&] { return make(parent); }); });
}

}  // namespace

void Scheduler::close() {
    CALL(weir_scheduler_close(handle, WEIR_ABORT, WEIR_NO_WAIT), WEIR_TIMEOUT);
}

void Scheduler::destroy() {
    weir_scheduler_destroy(handle);
    end();
}

void Model::close() {
    CALL(weir_model_close(handle, WEIR_ABORT, WEIR_NO_WAIT), WEIR_TIMEOUT);
}

void Model::destroy() {
    weir_model_destroy(handle);
}

void Selector::close() {
    doorbell.ring();
    CALL(weir_selector_close(handle));
}

void Selector::destroy() {
    weir_selector_destroy(handle);
}

void Instance::close() {
    is_closed = true;
    CALL(weir_instance_close(handle, WEIR_ABORT, WEIR_NO_WAIT), WEIR_TIMEOUT);
}

void Instance::destroy() {
    weir_instance_destroy(handle);
    end();
}

}  // namespace soak::scheduling

namespace soak {

using namespace scheduling;

const Subject scheduler_subject = {
    "the scheduler's end",
    {
        {15, [] { schedulers.fill_one(make_scheduler); }},
        {15, [] { add_child(schedulers, models, make_model); }},
        {20, [] { add_child(models, instances, make_instance); }},
        {6, [] { add_child(schedulers, selectors, make_selector); }},
        {105, [] { models.with_one([](Model& model) { offer(model, pick_timeout()); }); }},
        {15,
         [] { models.with_one([](Model& model) { offer(model, pick_async_timeout(), true); }); }},
        {3,
         [] {
             models.with_one([](Model& model) {
                 model.wait_forever(model.blocked_enqueuers, [&] { offer(model, WEIR_FOREVER); });
             });
         }},
        {20,
         [] {
             instances.with_one([](Instance& instance) {
                 if (instance.selector != nullptr) return;
                 one_in(3) ? take_batch_async(instance) : take_batch(instance);
             });
         }},
        {6, [] { selectors.with_one(one_in(3) ? take_batch_async : take_batch); }},
        {6, cancel_a_wait},
        {2, [] { models.with_one(cancel_stream); }},
        {15, [] { kept_batches.give_one_back(); }},
        {9, [] { models.with_one(cancel); }},
        {6, [] { models.with_one(checked_stats); }},
        {3, [] { models.with_one(ask_for_room); }},
        {4, [] { models.with_one(retune); }},
        {4, [] { schedulers.with_one(use_pool); }},
        {3, [] { instances.with_one(change_readiness); }},
        {2, [] { instances.with_one(read_stats); }},
        {1, [] { instances.with_one(close_instance); }},
        {1,
         [] {
             models.with_one([](Model& model) {
                 close_somehow(model, weir_model_close, weir_model_close_async);
             });
         }},
        {1,
         [] {
             if (!one_in(4)) return;
             schedulers.with_one([](Scheduler& scheduler) {
                 close_somehow(scheduler, weir_scheduler_close, weir_scheduler_close_async);
             });
         }},
        {3, [] { instances.retire_one(); }},
        {2, [] { models.retire_one(); }},
        {1, [] { selectors.retire_one(); }},
        {1, [] { one_in(3) ? schedulers.retire_one() : void(); }},
    },
    true,
    scheduling::finish};

}  // namespace soak
