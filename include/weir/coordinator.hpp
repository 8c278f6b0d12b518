// SPDX-License-Identifier: Apache-2.0
// The coordinator, whose handlers take a `Request`. weir.h has the rules of every call.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include "round.hpp"

namespace weir {

struct KindOptions {
    bool gated = true;
    /// 0 means no limit.
    std::size_t max_running = 0;
};

/// Who makes a request or arrives. Naming the round makes an arrival safe to repeat.
struct Client {
    Client(MemberId member, std::uint64_t in_round = this_round) : id(member), round(in_round) {}

    MemberId id;
    std::uint64_t round;
};

/// A published variable. It does not own what it points to.
struct Variable {
    std::uint64_t version = 0;
    /// Null if it has none. It lasts as long as the coordinator.
    const char* kind = nullptr;
    const void* data = nullptr;
    std::size_t size = 0;

    template <class T>
    const T& as() const noexcept {
        return *static_cast<const T*>(data);
    }
};

namespace detail {

inline Result<Variable> to_variable(Status status, const weir_variable& raw) {
    if (status != Status::ok) return status;
    return Variable{raw.version, raw.kind, raw.data, raw.size};
}

template <class Call, class... Arguments>
Result<Variable> ask_variable(Call call, Arguments... arguments) {
    weir_variable raw = WEIR_INIT(weir_variable);
    const Status status = check(call(arguments..., &raw));
    return to_variable(status, raw);
}

}  // namespace detail

template <class Request>
class Coordinator : public detail::Owner<weir_coordinator, weir_coordinator_destroy> {
public:
    explicit Coordinator(const Members& clients) {
        weir_coordinator_options raw = WEIR_INIT(weir_coordinator_options);
        raw.client_count = clients.count();
        raw.clients = clients.ids();
        create(weir_coordinator_create, &raw);
    }

    // Clients

    /// Gives the round from which the client counts.
    Result<std::uint64_t> join(MemberId client) {
        return detail::ask_number(weir_coordinator_join, handle(), client);
    }

    Status leave(MemberId client) {
        return detail::check(weir_coordinator_leave(handle(), client));
    }

    std::uint64_t take_departures() {
        return *detail::ask_number(weir_coordinator_take_departures, handle());
    }

    Round wait_clients(std::size_t count, Timeout timeout) {
        return detail::wait_for_round(weir_coordinator_wait_clients, handle(), count, timeout.ns());
    }

    template <class Done>
    Result<WaitId> wait_clients_async(std::size_t count, Timeout timeout, Done done) {
        return detail::start_round_wait(std::move(done), weir_coordinator_wait_clients_async,
                                        handle(), count, timeout.ns());
    }

    // Phases

    /// Registers a phase that takes no requests.
    Status register_phase(const std::string& name) {
        weir_request_kind raw = WEIR_INIT(weir_request_kind);
        raw.name = name.c_str();
        return detail::check(weir_coordinator_register(handle(), &raw));
    }

    Status open(const std::string& phase) {
        return detail::check(weir_coordinator_open(handle(), phase.c_str()));
    }

    /// Closes the open phase, and opens no other.
    Status close_phase() { return detail::check(weir_coordinator_open(handle(), nullptr)); }

    /// Gives the number of the new round.
    Result<std::uint64_t> reset() { return detail::ask_number(weir_coordinator_reset, handle()); }

    Round wait_open(const std::string& phase, Timeout timeout) {
        return block(weir_coordinator_wait_open, phase, timeout.ns());
    }

    template <class Done>
    Result<WaitId> wait_open_async(const std::string& phase, Timeout timeout, Done done) {
        return start(std::move(done), weir_coordinator_wait_open_async, phase, timeout.ns());
    }

    Round arrive(const std::string& phase, Client client, Timeout timeout) {
        return block(weir_coordinator_arrive, phase, client.id, client.round, timeout.ns());
    }

    template <class Done>
    Result<WaitId> arrive_async(const std::string& phase, Client client, Timeout timeout,
                                Done done) {
        return start(std::move(done), weir_coordinator_arrive_async, phase, client.id, client.round,
                     timeout.ns());
    }

    Round wait_arrivals(const std::string& phase, Timeout timeout) {
        return block(weir_coordinator_wait_arrivals, phase, timeout.ns());
    }

    template <class Done>
    Result<WaitId> wait_arrivals_async(const std::string& phase, Timeout timeout, Done done) {
        return start(std::move(done), weir_coordinator_wait_arrivals_async, phase, timeout.ns());
    }

    // Requests

    /// `handler(MemberId, Request&)` may run on several threads at once. If it throws, the dispatch
    /// gives Status::host_error.
    template <class Handler>
    Status register_kind(const std::string& name, KindOptions options, Handler handler) {
        weir_request_kind raw = WEIR_INIT(weir_request_kind);
        raw.name = name.c_str();
        raw.gated = options.gated;
        raw.max_running = options.max_running;
        raw.handler = [](void* context, MemberId client, void* request) noexcept {
            return detail::shield(
                [&]() -> weir_status {
                    (*static_cast<Handler*>(context))(client, *static_cast<Request*>(request));
                    return WEIR_OK;
                },
                [](const char*) -> weir_status { return WEIR_HOST_ERROR; });
        };
        raw.context = new Handler(std::move(handler));
        raw.destroy_context = detail::delete_context<Handler>;
        return detail::check(weir_coordinator_register(handle(), &raw));
    }

    Round dispatch(const std::string& kind, Client client, Request& request, Timeout timeout) {
        return block(weir_coordinator_dispatch, kind, client.id, client.round,
                     std::addressof(request), timeout.ns());
    }

    /// `request` must last until `done` runs.
    template <class Done>
    Result<WaitId> dispatch_async(const std::string& kind, Client client, Request& request,
                                  Timeout timeout, Done done) {
        return start(std::move(done), weir_coordinator_dispatch_async, kind, client.id,
                     client.round, std::addressof(request), timeout.ns());
    }

    Round wait_idle(const std::string& kind, Timeout timeout) {
        return block(weir_coordinator_wait_idle, kind, timeout.ns());
    }

    template <class Done>
    Result<WaitId> wait_idle_async(const std::string& kind, Timeout timeout, Done done) {
        return start(std::move(done), weir_coordinator_wait_idle_async, kind, timeout.ns());
    }

    // Variables

    /// Keeps `value` until it is withdrawn, and gives its version. `kind` may be null.
    template <class T>
    Result<std::uint64_t> publish(const std::string& name, std::shared_ptr<T> value,
                                  const char* kind = nullptr) {
        weir_variable_options raw = WEIR_INIT(weir_variable_options);
        raw.name = name.c_str();
        raw.kind = kind;
        raw.data = const_cast<void*>(static_cast<const void*>(value.get()));
        raw.size = sizeof(T);
        raw.context = new std::shared_ptr<T>(std::move(value));
        raw.destroy_context = detail::delete_context<std::shared_ptr<T>>;
        return detail::ask_number(weir_coordinator_publish, handle(), &raw);
    }

    Result<Variable> lookup(const std::string& name) {
        return detail::ask_variable(weir_coordinator_lookup, handle(), name.c_str());
    }

    Result<Variable> wait_variable(const std::string& name, std::uint64_t after_version,
                                   Timeout timeout) {
        return detail::ask_variable(weir_coordinator_wait_variable, handle(), name.c_str(),
                                    after_version, timeout.ns());
    }

    /// The value lasts while `done` runs, even if it is withdrawn meanwhile.
    template <class Done>
    Result<WaitId> wait_variable_async(const std::string& name, std::uint64_t after_version,
                                       Timeout timeout, Done done) {
        return detail::start_wait<weir_variable, detail::to_variable>(
            std::move(done), weir_coordinator_wait_variable_async, handle(), name.c_str(),
            after_version, timeout.ns());
    }

    Status mark_read(const std::string& name, MemberId client, std::uint64_t version = 0) {
        return detail::check(weir_coordinator_mark_read(handle(), name.c_str(), client, version));
    }

    Round wait_readers(const std::string& name, Timeout timeout) {
        return block(weir_coordinator_wait_readers, name, timeout.ns());
    }

    template <class Done>
    Result<WaitId> wait_readers_async(const std::string& name, Timeout timeout, Done done) {
        return start(std::move(done), weir_coordinator_wait_readers_async, name, timeout.ns());
    }

    Status withdraw(const std::string& name) {
        return detail::check(weir_coordinator_withdraw(handle(), name.c_str()));
    }

    Status withdraw_all() { return detail::check(weir_coordinator_withdraw_all(handle())); }

    // The coordinator as a whole

    Status cancel(WaitId wait) { return detail::check(weir_coordinator_cancel(handle(), wait)); }

    weir_coordinator_info info() const {
        return detail::ask_info<weir_coordinator_info>(weir_coordinator_get_info, handle());
    }

    void close() { detail::require(weir_coordinator_close(handle())); }

private:
    template <class Call, class... Arguments>
    Round block(Call call, const std::string& name, Arguments... arguments) {
        return detail::wait_for_round(call, handle(), name.c_str(), arguments...);
    }

    template <class Done, class Call, class... Arguments>
    Result<WaitId> start(Done done, Call call, const std::string& name, Arguments... arguments) {
        return detail::start_round_wait(std::move(done), call, handle(), name.c_str(),
                                        arguments...);
    }
};

}  // namespace weir
