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

struct CoordinatorOptions {
    std::string name{};
    Members members{};
};

/// What `Coordinator::wait` waits for.
enum class Until : weir_until {
    open = WEIR_UNTIL_OPEN,
    arrived = WEIR_UNTIL_ARRIVED,
    idle = WEIR_UNTIL_IDLE,
    read = WEIR_UNTIL_READ,
};

struct PhaseOptions {
    bool gated = true;
    /// 0 means no limit.
    std::size_t max_running = 0;
};

/// Who makes a request or arrives. Naming the round makes an arrival safe to repeat.
struct Member {
    Member(MemberId member, std::uint64_t in_round = this_round) : id(member), round(in_round) {}

    MemberId id;
    std::uint64_t round;
};

/// A published variable. It does not own what it points to.
struct Variable {
    std::uint64_t version = 0;
    /// Null if it has none. It lasts as long as the coordinator.
    const char* phase = nullptr;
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
    return Variable{raw.version, raw.phase, raw.data, raw.size};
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
    explicit Coordinator(Members members)
        : Coordinator(CoordinatorOptions{"", std::move(members)}) {}

    explicit Coordinator(const CoordinatorOptions& options) {
        auto raw = detail::with_members<weir_coordinator_options>(options);
        create(weir_coordinator_create, &raw);
    }

    // Members

    /// Gives the round from which the member counts.
    Result<std::uint64_t> join(MemberId member) {
        return detail::ask_number(weir_coordinator_join, handle(), member);
    }

    Status leave(MemberId member) {
        return detail::check(weir_coordinator_leave(handle(), member));
    }

    std::uint64_t take_departures() {
        return *detail::ask_number(weir_coordinator_take_departures, handle());
    }

    Round wait_members(std::size_t count, Timeout timeout) {
        return detail::wait_for_round(weir_coordinator_wait_members, handle(), count, timeout.ns());
    }

    template <class Done>
    Result<Ticket> wait_members_async(std::size_t count, Timeout timeout, Done done) {
        return detail::start_round_wait(std::move(done), weir_coordinator_wait_members_async,
                                        handle(), count, timeout.ns());
    }

    // Phases

    /// Adds a phase that takes no requests. A name that is taken is misuse.
    void add_phase(const std::string& name) {
        weir_phase_options raw = WEIR_INIT(weir_phase_options);
        raw.name = name.c_str();
        detail::require(weir_coordinator_add_phase(handle(), &raw));
    }

    /// An unknown phase is misuse.
    Status open(const std::string& phase) {
        const Status status = detail::check(weir_coordinator_open(handle(), phase.c_str()));
        if (status == Status::not_found) detail::fail(status, last_error());
        return status;
    }

    /// Closes the open phase, and opens no other.
    Status close_phase() { return detail::check(weir_coordinator_open(handle(), nullptr)); }

    /// Gives the number of the new round.
    Result<std::uint64_t> next_round() {
        return detail::ask_number(weir_coordinator_next_round, handle());
    }

    /// `name` is that of a phase, or for Until::read of a variable.
    Round wait(Until until, const std::string& name, Timeout timeout) {
        return detail::wait_for_round(weir_coordinator_wait, handle(),
                                      static_cast<weir_until>(until), name.c_str(), timeout.ns());
    }

    template <class Done>
    Result<Ticket> wait_async(Until until, const std::string& name, Timeout timeout, Done done) {
        return detail::start_round_wait(std::move(done), weir_coordinator_wait_async, handle(),
                                        static_cast<weir_until>(until), name.c_str(), timeout.ns());
    }

    Round arrive(const std::string& phase, Member member, Timeout timeout) {
        return block(weir_coordinator_arrive, phase, member.id, member.round, timeout.ns());
    }

    template <class Done>
    Result<Ticket> arrive_async(const std::string& phase, Member member, Timeout timeout,
                                Done done) {
        return start(std::move(done), weir_coordinator_arrive_async, phase, member.id, member.round,
                     timeout.ns());
    }

    // Requests

    /// `handler(MemberId, Request&)` may run on several threads at once. It returns void or a
    /// Status. If it fails or throws, the dispatch gives Status::host_error, with its message.
    template <class Handler>
    void add_phase(const std::string& name, PhaseOptions options, Handler handler) {
        weir_phase_options raw = WEIR_INIT(weir_phase_options);
        raw.name = name.c_str();
        raw.gated = options.gated;
        raw.max_running = options.max_running;
        raw.handler = [](void* context, MemberId member, void* request) noexcept {
            return detail::attempt([&] {
                return (*static_cast<Handler*>(context))(member, *static_cast<Request*>(request));
            });
        };
        raw.context = new Handler(std::move(handler));
        raw.destroy_context = detail::delete_context<Handler>;
        detail::require(weir_coordinator_add_phase(handle(), &raw));
    }

    Round dispatch(const std::string& phase, Member member, Request& request, Timeout timeout) {
        return block(weir_coordinator_dispatch, phase, member.id, member.round,
                     std::addressof(request), timeout.ns());
    }

    /// `request` must last until `done` runs. The handler and `done` run on a thread of Weir's,
    /// unless `max_running` is 1 and this thread lets the request through.
    template <class Done>
    Result<Ticket> dispatch_async(const std::string& phase, Member member, Request& request,
                                  Timeout timeout, Done done) {
        return start(std::move(done), weir_coordinator_dispatch_async, phase, member.id,
                     member.round, std::addressof(request), timeout.ns());
    }

    // Variables

    /// Keeps `value` until it is withdrawn, and gives its version. `phase` may be null.
    template <class T>
    Result<std::uint64_t> publish(const std::string& name, std::shared_ptr<T> value,
                                  const char* phase = nullptr) {
        weir_variable_options raw = WEIR_INIT(weir_variable_options);
        raw.name = name.c_str();
        raw.phase = phase;
        raw.data = const_cast<void*>(static_cast<const void*>(value.get()));
        raw.size = sizeof(T);
        raw.context = new std::shared_ptr<T>(std::move(value));
        raw.destroy_context = detail::delete_context<std::shared_ptr<T>>;
        return detail::ask_number(weir_coordinator_publish, handle(), &raw);
    }

    Result<Variable> variable(const std::string& name) {
        return detail::ask_variable(weir_coordinator_get_variable, handle(), name.c_str());
    }

    Result<Variable> wait_variable(const std::string& name, std::uint64_t after_version,
                                   Timeout timeout) {
        return detail::ask_variable(weir_coordinator_wait_variable, handle(), name.c_str(),
                                    after_version, timeout.ns());
    }

    /// The value lasts while `done` runs, even if it is withdrawn meanwhile.
    template <class Done>
    Result<Ticket> wait_variable_async(const std::string& name, std::uint64_t after_version,
                                       Timeout timeout, Done done) {
        return detail::start_wait<weir_variable, detail::to_variable>(
            std::move(done), weir_coordinator_wait_variable_async, handle(), name.c_str(),
            after_version, timeout.ns());
    }

    Status mark_read(const std::string& name, MemberId member, std::uint64_t version = 0) {
        return detail::check(weir_coordinator_mark_read(handle(), name.c_str(), member, version));
    }

    Status withdraw(const std::string& name) {
        return detail::check(weir_coordinator_withdraw(handle(), name.c_str()));
    }

    Status withdraw_all() { return detail::check(weir_coordinator_withdraw_all(handle())); }

    // The coordinator as a whole

    Status cancel(Ticket ticket) {
        return detail::check(weir_coordinator_cancel(handle(), ticket));
    }

    weir_coordinator_stats stats() const {
        return detail::filled<weir_coordinator_stats>(weir_coordinator_get_stats, handle());
    }

    void close() { detail::require(weir_coordinator_close(handle())); }

private:
    template <class Call, class... Arguments>
    Round block(Call call, const std::string& name, Arguments... arguments) {
        return detail::wait_for_round(call, handle(), name.c_str(), arguments...);
    }

    template <class Done, class Call, class... Arguments>
    Result<Ticket> start(Done done, Call call, const std::string& name, Arguments... arguments) {
        return detail::start_round_wait(std::move(done), call, handle(), name.c_str(),
                                        arguments...);
    }
};

}  // namespace weir
