// SPDX-License-Identifier: Apache-2.0
// The monitor. weir.h has the rules of every call.
#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <utility>

#include "round.hpp"

namespace weir {

enum class RoundKind : weir_round_kind { receive = WEIR_ROUND_RECEIVE, send = WEIR_ROUND_SEND };

struct MonitorOptions {
    std::string name{};
    Members members{};
    RoundKind first_kind = RoundKind::receive;
    Timeout round_limit = std::chrono::seconds(120);
    bool evict_missing = false;
};

class Monitor : public detail::Owner<weir_monitor, weir_monitor_destroy> {
public:
    explicit Monitor(const MonitorOptions& options) {
        auto raw = detail::with_members<weir_monitor_options>(options);
        raw.first_kind = code(options.first_kind);
        raw.round_limit_ns = detail::round_limit_ns(options.round_limit);
        raw.evict_missing = options.evict_missing;
        create(weir_monitor_create, &raw);
    }

    /// Gives the earliest round in which the member can count.
    Result<std::uint64_t> join(MemberId member) {
        return detail::ask_number(weir_monitor_join, handle(), member);
    }

    Status leave(MemberId member) { return detail::check(weir_monitor_leave(handle(), member)); }

    Status reset(const Members& members, RoundKind first_kind = RoundKind::receive) {
        return detail::check(
            weir_monitor_reset(handle(), members.ids(), members.count(), code(first_kind)));
    }

    Round arrive_and_wait(RoundKind kind, MemberId member, Timeout timeout) {
        return arrive_and_wait(kind, member, this_round, timeout);
    }

    Round arrive_and_wait(RoundKind kind, MemberId member, std::uint64_t round, Timeout timeout) {
        return detail::wait_for_round(weir_monitor_arrive_and_wait, handle(), code(kind), member,
                                      round, timeout.ns());
    }

    template <class Done>
    Result<Ticket> arrive_and_wait_async(RoundKind kind, MemberId member, std::uint64_t round,
                                         Timeout timeout, Done done) {
        return detail::start_round_wait(std::move(done), weir_monitor_arrive_and_wait_async,
                                        handle(), code(kind), member, round, timeout.ns());
    }

    Round wait_ready(Timeout timeout) {
        return detail::wait_for_round(weir_monitor_wait_ready, handle(), timeout.ns());
    }

    template <class Done>
    Result<Ticket> wait_ready_async(Timeout timeout, Done done) {
        return detail::start_round_wait(std::move(done), weir_monitor_wait_ready_async, handle(),
                                        timeout.ns());
    }

    Status signal(std::uint64_t round = this_round) {
        return detail::check(weir_monitor_signal(handle(), round));
    }

    Status cancel(Ticket ticket) { return detail::check(weir_monitor_cancel(handle(), ticket)); }

    weir_monitor_stats stats() const {
        return detail::filled<weir_monitor_stats>(weir_monitor_get_stats, handle());
    }

    void close() { detail::require(weir_monitor_close(handle())); }

private:
    static weir_round_kind code(RoundKind kind) { return static_cast<weir_round_kind>(kind); }
};

}  // namespace weir
