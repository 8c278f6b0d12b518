// SPDX-License-Identifier: Apache-2.0
// Carriers, their runs, and the transports between them.
#pragma once

#include <array>
#include <functional>

#include "graph.hpp"
#include "registry.hpp"

namespace weir {

/// Both parts must arrive as they were sent.
struct Packet {
    std::array<std::uint8_t, WEIR_PACKET_HEADER_BYTES> header = {};
    Body body = {};
};

class Transport : public detail::Owner<weir_transport, weir_transport_destroy> {
public:
    /// `send` is called with a rank and a `Packet&`, which it may move from. weir_send_fn has its
    /// duties.
    template <class Send>
    Transport(std::uint32_t rank, std::uint32_t rank_count, Send send)
        : Transport(rank, rank_count, std::move(send), nullptr) {}

    /// `receive` is called with a `Packet&`, and returns whether it has filled it. weir_receive_fn
    /// has its duties.
    template <class Send, class Receive>
    Transport(std::uint32_t rank, std::uint32_t rank_count, Send send, Receive receive) {
        using Context = Callbacks<Send, Receive>;
        auto options = WEIR_INIT(weir_transport_options);
        options.rank = rank;
        options.rank_count = rank_count;
        options.send = Context::on_send;
        if constexpr (!std::is_null_pointer_v<Receive>) options.receive = Context::on_receive;
        options.context = new Context{std::move(send), std::move(receive), {}};
        options.destroy_context = detail::delete_context<Context>;
        create(weir_transport_create, &options);
    }

    void deliver(Packet packet) {
        weir_packet raw{};
        std::memcpy(raw.header, packet.header.data(), sizeof raw.header);
        const auto call = [&] { return weir_transport_deliver(handle(), &raw); };
        detail::require(packet.body.offer(raw.body, call));
    }

    /// Ends the present run, and refuses later ones.
    void fail(const std::string& message) {
        detail::require(weir_transport_fail(handle(), message.c_str()));
    }

protected:
    /// For an adapter's class, which takes over a handle that its C side made.
    explicit Transport(weir_transport* handle) noexcept : Owner(handle) {}

private:
    template <class Send, class Receive>
    struct Callbacks {
        static weir_status on_send(void* context, std::uint32_t rank, weir_packet* raw) noexcept {
            return detail::attempt([&] {
                Packet packet{{}, Body(raw->body)};
                std::memcpy(packet.header.data(), raw->header, sizeof raw->header);
                return static_cast<Callbacks*>(context)->send(rank, packet);
            });
        }

        static weir_status on_receive(void* context, weir_packet* raw) noexcept {
            return detail::attempt([&] {
                Callbacks& self = *static_cast<Callbacks*>(context);
                if (!self.receive(self.received)) return Status::timeout;
                std::memcpy(raw->header, self.received.header.data(), sizeof raw->header);
                self.received.body.offer([&](weir_body& body) -> weir_status {
                    raw->body = std::exchange(body, {});
                    return WEIR_OK;
                });
                return Status::ok;
            });
        }

        Send send;
        Receive receive;
        /// Here, because a few bytes of body must outlast the callback.
        Packet received;
    };
};

/// weir_carrier_options explains each.
struct CarrierOptions {
    std::uint32_t thread_count = 0;
    const Registry* registry = nullptr;
    const Transport* transport = nullptr;
    void* root_scope = nullptr;
    std::string name = {};
    /// Its exceptions are discarded.
    std::function<void()> on_ready = {};
};

/// How a run ended, or why a wait did. True if the run was complete or drained.
struct [[nodiscard]] RunResult {
    Status status = Status::ok;
    std::string message = {};
    /// weir_run_result explains these.
    Status cause = status;
    std::uint32_t rank = 0;
    std::int64_t id = no_id;
    std::int64_t micro_batch = -1;
    /// False if the status is the wait's own, as after a timeout or a cancel of the wait.
    bool is_of_run = false;

    explicit operator bool() const noexcept { return status == Status::ok; }
};

/// How the callback form of a post or a submission ended. True if the message was accepted.
struct PostResult {
    Status status = Status::ok;
    /// The message's micro-batch, or the number that a submitted item was given.
    std::int64_t micro_batch = -1;
    /// The body comes back here if it was refused.
    Body body = {};

    explicit operator bool() const noexcept { return status == Status::ok; }
};

namespace detail {

inline RunResult result_of(const weir_run_result& raw) {
    return {static_cast<Status>(raw.status),
            last_error(),
            static_cast<Status>(raw.cause),
            raw.rank,
            raw.id,
            raw.micro_batch,
            true};
}

/// Calls a C function that waits for a run, with `arguments` and a place for the result.
template <class Wait, class... Arguments>
RunResult await_run(Wait wait, Arguments... arguments) {
    auto raw = WEIR_INIT(weir_run_result);
    const weir_status status = wait(arguments..., &raw);
    return raw.status == status ? result_of(raw) : RunResult{check(status), last_error()};
}

}  // namespace detail

/// weir_run_options explains each. The callbacks' exceptions are discarded.
struct RunOptions {
    std::uint64_t micro_batches = 0;
    void* mini_batch_scope = nullptr;
    std::vector<void*> micro_batch_scopes = {};
    std::function<void(std::int64_t micro_batch, void* scope)> release_scope = {};
    std::function<void(const RunResult&)> on_end = {};
    std::function<void(const RunResult&)> on_failure = {};
};

class Carrier : public detail::Owner<weir_carrier, weir_carrier_destroy> {
public:
    explicit Carrier(const Graph& graph, const CarrierOptions& options = {}) {
        auto raw = WEIR_INIT(weir_carrier_options);
        raw.thread_count = options.thread_count;
        raw.registry = options.registry != nullptr ? options.registry->handle() : nullptr;
        raw.transport = options.transport != nullptr ? options.transport->handle() : nullptr;
        raw.root_scope = options.root_scope;
        raw.name = options.name.c_str();
        if (options.on_ready) {
            using OnReady = std::function<void()>;
            raw.on_ready = [](void* context) { detail::shield(*static_cast<OnReady*>(context)); };
            raw.context = new OnReady(options.on_ready);
            raw.destroy_context = detail::delete_context<OnReady>;
        }
        create(weir_carrier_create, graph.handle(), &raw);
    }

    /// Starting while a run is under way is misuse.
    Status start(RunOptions options) {
        auto kept = std::make_unique<RunOptions>(std::move(options));
        auto raw = WEIR_INIT(weir_run_options);
        raw.micro_batches = kept->micro_batches;
        raw.mini_batch_scope = kept->mini_batch_scope;
        raw.micro_batch_scopes = kept->micro_batch_scopes.data();
        raw.micro_batch_scope_count = kept->micro_batch_scopes.size();
        raw.release_scope = kept->release_scope ? release_scope : nullptr;
        raw.on_end = kept->on_end ? tell<&RunOptions::on_end> : nullptr;
        raw.on_failure = kept->on_failure ? tell<&RunOptions::on_failure> : nullptr;
        raw.context = kept.release();
        raw.destroy_context = detail::delete_context<RunOptions>;
        const weir_status status = weir_carrier_start(handle(), &raw);
        if (status == WEIR_INVALID_STATE) detail::require(status);
        return detail::check(status);
    }

    Status start(std::uint64_t micro_batches = 0) { return start(RunOptions{micro_batches}); }

    RunResult wait(Timeout timeout = forever) {
        return detail::await_run(weir_carrier_wait, handle(), timeout.ns());
    }

    /// `done` is called with a `RunResult`. Its exceptions are discarded, as are those of the other
    /// callback forms.
    template <class Done>
    Result<Ticket> wait_async(Timeout timeout, Done done) {
        return start_wait(std::move(done), [&](void* context, Ticket* ticket) {
            return weir_carrier_wait_async(handle(), timeout.ns(), waited<Done>, context, ticket);
        });
    }

    /// Starts a run and waits for its end.
    RunResult run(std::uint64_t micro_batches = 0, Timeout timeout = forever) {
        const Status started = start(micro_batches);
        return started == Status::ok ? wait(timeout) : RunResult{started, last_error()};
    }

    /// For a carrier without threads: does some of the work that is ready.
    Status poll(Timeout timeout) {
        return detail::check(weir_carrier_poll(handle(), timeout.ns()));
    }

    /// A message that is refused keeps its body.
    [[nodiscard]] Status post(Message& message, Timeout timeout) {
        return detail::offer(message, [carrier = handle(), timeout](weir_message* raw) {
            return weir_carrier_post(carrier, raw, timeout.ns());
        });
    }
    [[nodiscard]] Status post(Message&& message, Timeout timeout) { return post(message, timeout); }

    /// Gives a serving source its next item, and returns that item's micro-batch.
    Result<std::int64_t> submit(std::int64_t source, Body&& body, Timeout timeout) {
        std::int64_t micro_batch = 0;
        const weir_status status = body.offer([&](weir_body& raw) {
            return weir_carrier_submit(handle(), source, &raw, timeout.ns(), &micro_batch);
        });
        return detail::result(status, micro_batch);
    }

    /// `done` is called with a `PostResult`. A message that is refused at once keeps its body.
    template <class Done>
    Result<Ticket> post_async(Message&& message, Timeout timeout, Done done) {
        weir_message raw{sizeof raw,          message.type,        message.source,
                         message.destination, message.micro_batch, {}};
        return start_post(message.body, raw.body, std::move(done),
                          [&](void* context, Ticket* ticket) {
                              return weir_carrier_post_async(handle(), &raw, timeout.ns(),
                                                             posted<Done>, context, ticket);
                          });
    }

    /// `done` is called with a `PostResult`. A body that is refused at once stays the caller's.
    template <class Done>
    Result<Ticket> submit_async(std::int64_t source, Body&& body, Timeout timeout, Done done) {
        weir_body raw{};
        return start_post(body, raw, std::move(done), [&](void* context, Ticket* ticket) {
            return weir_carrier_submit_async(handle(), source, &raw, timeout.ns(), posted<Done>,
                                             context, ticket);
        });
    }

    Status cancel(Ticket ticket) { return detail::check(weir_carrier_cancel(handle(), ticket)); }

    void stop(CloseMode mode = CloseMode::drain) {
        detail::require(weir_carrier_stop(handle(), static_cast<weir_close_mode>(mode)));
    }

    void close() noexcept { weir_carrier_close(handle()); }

    weir_carrier_stats stats() const {
        return detail::filled<weir_carrier_stats>(weir_carrier_get_stats, handle());
    }

    weir_interceptor_stats interceptor_stats(std::int64_t id) const {
        return detail::filled<weir_interceptor_stats>(weir_carrier_get_interceptor_stats, handle(),
                                                      id);
    }

private:
    static void release_scope(void* context, std::int64_t micro_batch, void* scope) noexcept {
        const auto& options = *static_cast<RunOptions*>(context);
        detail::shield([&] { options.release_scope(micro_batch, scope); });
    }

    template <auto Callback>
    static void tell(void* context, const weir_run_result* result) noexcept {
        const auto& options = *static_cast<RunOptions*>(context);
        detail::shield([&] { (options.*Callback)(detail::result_of(*result)); });
    }

    /// `call` gets the context for `done`, and a place for the ticket.
    template <class Done, class Call>
    static Result<Ticket> start_wait(Done done, Call call) {
        auto kept = std::make_unique<Done>(std::move(done));
        Ticket ticket = 0;
        const weir_status status = call(kept.get(), &ticket);
        if (status == WEIR_OK) static_cast<void>(kept.release());
        return detail::result(status, ticket);
    }

    /// `done` may run inside the call, and may destroy the caller's `body`. So the call is given a
    /// body of its own, which moves back only if `done` is never going to run.
    template <class Done, class Call>
    static Result<Ticket> start_post(Body& body, weir_body& slot, Done done, Call call) {
        return start_wait(std::move(done), [&](void* context, Ticket* ticket) {
            Body own = std::move(body);
            const weir_status status = own.offer(slot, [&] { return call(context, ticket); });
            if (status != WEIR_OK) body = std::move(own);
            return status;
        });
    }

    template <class Done>
    static void waited(void* context, weir_status status, const weir_run_result* result) noexcept {
        const std::unique_ptr<Done> done(static_cast<Done*>(context));
        detail::shield([&] {
            (*done)(result != nullptr ? detail::result_of(*result)
                                      : RunResult{static_cast<Status>(status), last_error()});
        });
    }

    template <class Done>
    static void posted(void* context, weir_status status, std::int64_t micro_batch,
                       weir_body* body) noexcept {
        const std::unique_ptr<Done> done(static_cast<Done*>(context));
        detail::shield([&] {
            (*done)(PostResult{static_cast<Status>(status), micro_batch, Body(*body)});
        });
    }
};

}  // namespace weir
