// SPDX-License-Identifier: Apache-2.0
// The scheduler, with typed payloads. A Model<T> owns each unique_ptr<T> that it accepts, and
// deletes it with its batch, unless a callback takes it. weir.h has the rules of every call.
//
// A `done` argument runs exactly once if the call gives a Ticket, and otherwise never. An exception
// that it throws is discarded.
#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "core.hpp"
#include "scheduler/batch.hpp"
#include "scheduler/options.hpp"

namespace weir {

class Scheduler : public detail::Owner<weir_scheduler, weir_scheduler_destroy> {
public:
    explicit Scheduler(const SchedulerOptions& options = {}) {
        const auto limits = detail::to_c(options.limits);
        const auto raw = detail::to_c(options, limits);
        create(weir_scheduler_create, &raw);
    }

    /// 0 takes the limit away. This gives too_large if an instance needs more.
    [[nodiscard]] Status set_pool_limit(const std::string& pool, std::int32_t device,
                                        std::uint64_t limit) {
        return detail::check(weir_scheduler_set_pool_limit(handle(), pool.c_str(), device, limit));
    }

    Result<weir_pool_stats> pool_stats(const std::string& pool, std::int32_t device = 0) const {
        auto stats = WEIR_INIT(weir_pool_stats);
        const auto code = weir_scheduler_get_pool_stats(handle(), pool.c_str(), device, &stats);
        return detail::result(code, stats);
    }

    /// Closes every model, and waits for them to finish.
    Status close(CloseMode mode = CloseMode::drain, Timeout timeout = forever) {
        return detail::close(weir_scheduler_close, handle(), mode, timeout);
    }

    /// `done` gets a Status.
    template <class Done>
    Result<Ticket> close_async(CloseMode mode, Timeout timeout, Done done) {
        return detail::close_async(weir_scheduler_close_async, handle(), mode, timeout,
                                   std::move(done));
    }

    /// Ends the wait of a callback form.
    Status cancel(Ticket ticket) { return detail::check(weir_scheduler_cancel(handle(), ticket)); }
};

template <class T>
class Model : public detail::Owner<weir_model, weir_model_destroy> {
public:
    /// Gets a payload that will never run, and why. Without it the payload is deleted.
    using OnDrop = std::function<void(std::unique_ptr<T>, Status)>;
    /// Gets each released payload, in arrival order.
    using OnComplete = std::function<void(std::unique_ptr<T>)>;

    /// An exception from a callback is discarded.
    explicit Model(Scheduler& scheduler, const ModelOptions& options = {}, OnDrop on_drop = {},
                   OnComplete on_complete = {}) {
        const auto levels = detail::to_c(options.levels);
        auto raw = detail::to_c(options, levels);
        raw.on_drop = dropped;
        raw.on_complete = on_complete ? completed : nullptr;
        raw.context = new Callbacks{std::move(on_drop), std::move(on_complete)};
        raw.destroy_context = detail::delete_context<Callbacks>;
        create(weir_model_create, scheduler.handle(), &raw);
    }

    /// Moves from `payload` only if it is accepted. Otherwise this gives full, too_large or closed,
    /// and for a stream also not_found or invalid_state.
    Result<Ticket> enqueue(std::unique_ptr<T>&& payload, const PayloadOptions& options = {},
                           Timeout timeout = no_wait) {
        auto raw = detail::to_c(options);
        raw.data = payload.release();
        Ticket ticket = 0;
        const weir_status code = weir_model_enqueue(handle(), &raw, timeout.ns(), &ticket);
        if (code != WEIR_OK) {
            payload.reset(static_cast<T*>(raw.data));
        }
        return detail::result(code, ticket);
    }

    /// Moves from `payload` only if this gives the Ticket of a wait. `done` then gets what
    /// `enqueue` would give, and a unique_ptr<T>, which is the payload if that was refused.
    template <class Done>
    Result<Ticket> enqueue_async(std::unique_ptr<T>&& payload, const PayloadOptions& options,
                                 Timeout timeout, Done done) {
        auto raw = detail::to_c(options);
        raw.data = payload.get();
        auto settle = [offered = payload.get(), done = std::move(done)](Status status,
                                                                        Ticket ticket) mutable {
            const bool is_accepted = status == Status::ok;
            done(is_accepted ? Result<Ticket>(ticket) : Result<Ticket>(status),
                 std::unique_ptr<T>(is_accepted ? nullptr : offered));
        };
        return detail::begin_wait<Ticket>(std::move(settle), [&](auto... completion) {
            // `done` may run, and even replace `payload`, before the call returns.
            T* const released = payload.release();
            const weir_status code =
                weir_model_enqueue_async(handle(), &raw, timeout.ns(), completion...);
            if (code != WEIR_OK) {
                payload.reset(released);
            }
            return code;
        });
    }

    /// Drops a payload, or ends the wait of a callback form. This gives not_found if that has
    /// ended, and invalid_state if a worker has the payload in hand.
    Status cancel(Ticket ticket) { return detail::check(weir_model_cancel(handle(), ticket)); }

    /// This gives not_found if the stream has ended.
    Status cancel_stream(std::uint64_t stream) {
        return detail::check(weir_model_cancel_stream(handle(), stream));
    }

    void set_tenant_weight(std::uint64_t tenant, std::uint32_t weight) {
        detail::require(weir_model_set_tenant_weight(handle(), tenant, weight));
    }

    Result<weir_room> room(const PayloadOptions& options = {}) const {
        const auto payload = detail::to_c(options);
        auto room = WEIR_INIT(weir_room);
        const weir_status code = weir_model_get_room(handle(), &payload, &room);
        return detail::result(code, room);
    }

    weir_model_stats stats() const {
        auto stats = WEIR_INIT(weir_model_stats);
        detail::require(weir_model_get_stats(handle(), &stats));
        return stats;
    }

    void set_batch_size(std::uint32_t max, const std::vector<std::uint32_t>& preferred = {}) {
        detail::require(
            weir_model_set_batch_size(handle(), max, preferred.data(), preferred.size()));
    }

    void set_max_batch_cost(std::uint64_t cost) {
        detail::require(weir_model_set_max_batch_cost(handle(), cost));
    }

    void set_max_delay(Timeout delay) {
        detail::require(weir_model_set_max_delay(handle(), delay.ns()));
    }

    /// Level 0 is the whole model.
    void set_queue_limit(std::uint32_t level, std::uint64_t size, std::uint64_t cost = 0) {
        detail::require(weir_model_set_queue_limit(handle(), level, size, cost));
    }

    /// Refuses new payloads, and waits until every accepted one has ended.
    Status close(CloseMode mode = CloseMode::drain, Timeout timeout = forever) {
        return detail::close(weir_model_close, handle(), mode, timeout);
    }

    /// `done` gets a Status.
    template <class Done>
    Result<Ticket> close_async(CloseMode mode, Timeout timeout, Done done) {
        return detail::close_async(weir_model_close_async, handle(), mode, timeout,
                                   std::move(done));
    }

private:
    struct Callbacks {
        OnDrop on_drop;
        OnComplete on_complete;
    };

    static void dropped(void* context, void* data, weir_status reason) noexcept {
        std::unique_ptr<T> payload(static_cast<T*>(data));
        if (const auto& on_drop = static_cast<Callbacks*>(context)->on_drop) {
            detail::shield([&] { on_drop(std::move(payload), static_cast<Status>(reason)); });
        }
    }

    static void completed(void* context, void* data) noexcept {
        std::unique_ptr<T> payload(static_cast<T*>(data));
        detail::shield([&] { static_cast<Callbacks*>(context)->on_complete(std::move(payload)); });
    }
};

/// Instances of any Model<T> that share their workers.
template <class T>
class Selector : public detail::Owner<weir_selector, weir_selector_destroy> {
public:
    /// `on_ready` tells an event loop to dequeue until it gets a timeout.
    explicit Selector(Scheduler& scheduler, std::function<void()> on_ready = {}) {
        using OnReady = std::function<void()>;
        auto raw = WEIR_INIT(weir_selector_options);
        if (on_ready) {
            raw.on_ready = [](void* context) { detail::shield(*static_cast<OnReady*>(context)); };
            raw.context = new OnReady(std::move(on_ready));
            raw.destroy_context = detail::delete_context<OnReady>;
        }
        create(weir_selector_create, scheduler.handle(), &raw);
    }

    /// Without a batch, this gives timeout or closed.
    Result<Batch<T>> dequeue(Timeout timeout = forever) {
        return Batch<T>::from(weir_selector_dequeue, handle(), timeout);
    }

    /// `done` gets what `dequeue` would give.
    template <class Done>
    Result<Ticket> dequeue_async(Timeout timeout, Done done) {
        return Batch<T>::from_async(weir_selector_dequeue_async, handle(), timeout,
                                    std::move(done));
    }

    /// Ends the wait of a callback form.
    Status cancel(Ticket ticket) { return detail::check(weir_selector_cancel(handle(), ticket)); }

    /// Ends every dequeue, and closes the members.
    void close() { detail::require(weir_selector_close(handle())); }
};

template <class T>
class Instance : public detail::Owner<weir_instance, weir_instance_destroy> {
public:
    explicit Instance(Model<T>& model, const InstanceOptions& options = {}) {
        join(model, nullptr, options);
    }

    /// A member of `selector`, from which its batches come.
    Instance(Model<T>& model, Selector<T>& selector, const InstanceOptions& options = {}) {
        join(model, selector.handle(), options);
    }

    /// Without a batch, this gives timeout or closed.
    Result<Batch<T>> dequeue(Timeout timeout = forever) {
        return Batch<T>::from(weir_instance_dequeue, handle(), timeout);
    }

    /// `done` gets what `dequeue` would give.
    template <class Done>
    Result<Ticket> dequeue_async(Timeout timeout, Done done) {
        return Batch<T>::from_async(weir_instance_dequeue_async, handle(), timeout,
                                    std::move(done));
    }

    void set_ready(bool ready = true) {
        detail::require(weir_instance_set_ready(handle(), ready ? 1 : 0));
    }

    weir_instance_stats stats() const {
        auto stats = WEIR_INIT(weir_instance_stats);
        detail::require(weir_instance_get_stats(handle(), &stats));
        return stats;
    }

    InstanceState state() const { return static_cast<InstanceState>(stats().state); }

    /// Takes no more unpinned payloads, and waits until its own have ended.
    Status close(CloseMode mode = CloseMode::drain, Timeout timeout = forever) {
        return detail::close(weir_instance_close, handle(), mode, timeout);
    }

    /// `done` gets a Status.
    template <class Done>
    Result<Ticket> close_async(CloseMode mode, Timeout timeout, Done done) {
        return detail::close_async(weir_instance_close_async, handle(), mode, timeout,
                                   std::move(done));
    }

    /// Ends the wait of a callback form.
    Status cancel(Ticket ticket) { return detail::check(weir_instance_cancel(handle(), ticket)); }

private:
    void join(Model<T>& model, weir_selector* selector, const InstanceOptions& options) {
        const auto needs = detail::to_c(options.needs);
        auto raw = detail::to_c(options, needs);
        raw.selector = selector;
        create(weir_instance_create, model.handle(), &raw);
    }
};

}  // namespace weir
