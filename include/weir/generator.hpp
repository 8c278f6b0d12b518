// SPDX-License-Identifier: Apache-2.0
// The generator, with typed requests. A Generator<T> owns each unique_ptr<T> that it accepts, until
// an ending or the drop callback gives it back. weir.h has the rules of every call.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>

#include "core.hpp"
#include "generator/options.hpp"
#include "generator/step.hpp"

namespace weir {

template <class T>
class Generator : public detail::Owner<weir_generator, weir_generator_destroy> {
public:
    /// Gets each request that ends before its first step, or whose ending the engine did not take.
    using OnDrop = std::function<void(std::unique_ptr<T>, Status)>;

    /// `on_ready` tells an event loop to call `next` until it gets a timeout. An exception from any
    /// callback is discarded.
    Generator(const GeneratorOptions& options, OnDrop on_drop,
              std::function<void()> on_ready = {}) {
        auto raw = detail::to_c(options);
        raw.on_drop = on_drop ? dropped : nullptr;
        raw.on_ready = on_ready ? ready : nullptr;
        auto* const callbacks = new Callbacks{std::move(on_drop), std::move(on_ready)};
        on_drop_ = &callbacks->on_drop;
        raw.context = callbacks;
        raw.destroy_context = detail::delete_context<Callbacks>;
        create(weir_generator_create, &raw);
    }

    /// Moves from `request` only if it is accepted. Otherwise this gives full, too_large or closed.
    Result<Ticket> submit(std::unique_ptr<T>&& request, Tokens prompt,
                          const SequenceOptions& options = {}, Timeout timeout = no_wait) {
        auto raw = detail::to_c(prompt, options);
        raw.data = request.release();
        Ticket ticket = 0;
        const weir_status code = weir_generator_submit(handle(), &raw, timeout.ns(), &ticket);
        if (code != WEIR_OK) {
            request.reset(static_cast<T*>(raw.data));
        }
        return detail::result(code, ticket);
    }

    /// Moves from `request` only if this gives a Ticket, which names the wait and then the
    /// sequence. `done` gets what `submit` would give, and a unique_ptr<T>, which is the request if
    /// that was refused.
    template <class Done>
    Result<Ticket> submit_async(std::unique_ptr<T>&& request, Tokens prompt,
                                const SequenceOptions& options, Timeout timeout, Done done) {
        auto raw = detail::to_c(prompt, options);
        raw.data = request.get();
        // Weir writes the ticket before `done` runs, which may be before or after the call returns.
        const auto issued = std::make_shared<Ticket>();
        auto settle = [issued, offered = request.get(),
                       done = std::move(done)](Status status) mutable {
            const bool is_accepted = status == Status::ok;
            done(is_accepted ? Result<Ticket>(*issued) : Result<Ticket>(status),
                 std::unique_ptr<T>(is_accepted ? nullptr : offered));
        };
        const auto call = [&](weir_generator_done_fn complete, void* context, Ticket* ticket) {
            // `done` may run, and even replace `request`, before the call returns.
            T* const released = request.release();
            const weir_status code = weir_generator_submit_async(handle(), &raw, timeout.ns(),
                                                                 complete, context, issued.get());
            if (code != WEIR_OK) {
                request.reset(released);
            }
            *ticket = *issued;
            return code;
        };
        return detail::begin_wait(std::move(settle), call);
    }

    /// Without a step, this gives timeout or closed.
    Result<Step<T>> next(Timeout timeout = forever) {
        weir_step* step = nullptr;
        const Status status = detail::check(weir_generator_next(handle(), timeout.ns(), &step));
        return Step<T>::from(status, step, on_drop_);
    }

    /// `done` gets what `next` would give.
    template <class Done>
    Result<Ticket> next_async(Timeout timeout, Done done) {
        auto wrap = [on_drop = on_drop_, done = std::move(done)](Status status,
                                                                 weir_step* step) mutable {
            done(Step<T>::from(status, step, on_drop));
        };
        return detail::begin_wait<weir_step*>(std::move(wrap), [&](auto... completion) {
            return weir_generator_next_async(handle(), timeout.ns(), completion...);
        });
    }

    /// Each of these three gives not_found if the sequence has ended.
    Status cancel(Ticket ticket) { return detail::check(weir_generator_cancel(handle(), ticket)); }
    Status pause(Ticket ticket) { return detail::check(weir_generator_pause(handle(), ticket)); }
    Status resume(Ticket ticket) { return detail::check(weir_generator_resume(handle(), ticket)); }

    void set_tenant_weight(std::uint64_t tenant, std::uint32_t weight) {
        detail::require(weir_generator_set_tenant_weight(handle(), tenant, weight));
    }

    void clear_cache() { detail::require(weir_generator_clear_cache(handle())); }

    /// For a generator with host_clock.
    void set_time(std::chrono::nanoseconds now) {
        detail::require(weir_generator_set_time(handle(), now.count()));
    }

    weir_generator_stats stats() const {
        return detail::filled<weir_generator_stats>(weir_generator_get_stats, handle());
    }

    /// This may give already_exists or out_of_memory.
    [[nodiscard]] Status start_recording(std::size_t max_bytes = 0) {
        return detail::check(weir_generator_start_recording(handle(), max_bytes));
    }

    std::string stop_recording() { return detail::text(weir_generator_stop_recording, handle()); }

    /// Refuses new sequences, and waits until the engine has taken every ending.
    Status close(CloseMode mode = CloseMode::drain, Timeout timeout = forever) {
        return detail::close(weir_generator_close, handle(), mode, timeout);
    }

    /// `done` gets a Status.
    template <class Done>
    Result<Ticket> close_async(CloseMode mode, Timeout timeout, Done done) {
        return detail::close_async(weir_generator_close_async, handle(), mode, timeout,
                                   std::move(done));
    }

private:
    struct Callbacks {
        OnDrop on_drop;
        std::function<void()> on_ready;
    };

    static void dropped(void* context, void* data, weir_status reason) noexcept {
        std::unique_ptr<T> request(static_cast<T*>(data));
        const OnDrop& on_drop = static_cast<Callbacks*>(context)->on_drop;
        detail::shield([&] { on_drop(std::move(request), static_cast<Status>(reason)); });
    }

    static void ready(void* context) noexcept {
        detail::shield(static_cast<Callbacks*>(context)->on_ready);
    }

    /// It is in the context, which Weir keeps until the last step is released.
    const OnDrop* on_drop_ = nullptr;
};

}  // namespace weir
