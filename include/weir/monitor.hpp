// SPDX-License-Identifier: Apache-2.0
// The monitor. weir.h has the rules of every call.
#pragma once

#include <chrono>
#include <cstdint>
#include <utility>

#include "round.hpp"

namespace weir {

enum class RoundKind : weir_round_kind { receive = WEIR_ROUND_RECEIVE, send = WEIR_ROUND_SEND };

struct MonitorOptions {
    Members workers;
    RoundKind first_kind = RoundKind::receive;
    Timeout round_limit = std::chrono::seconds(120);
    bool evict_missing = false;
};

class Monitor : public detail::Owner<weir_monitor, weir_monitor_destroy> {
public:
    explicit Monitor(const MonitorOptions& options) {
        weir_monitor_options raw = WEIR_INIT(weir_monitor_options);
        raw.worker_count = options.workers.count();
        raw.workers = options.workers.ids();
        raw.first_kind = code(options.first_kind);
        raw.round_limit_ns = detail::round_limit_ns(options.round_limit);
        raw.evict_missing = options.evict_missing;
        create(weir_monitor_create, &raw);
    }

    /// Gives the earliest round in which the worker can count.
    Result<std::uint64_t> join(MemberId worker) {
        return detail::ask_number(weir_monitor_join, handle(), worker);
    }

    Status leave(MemberId worker) { return detail::check(weir_monitor_leave(handle(), worker)); }

    Status reset(const Members& workers, RoundKind first_kind = RoundKind::receive) {
        return detail::check(
            weir_monitor_reset(handle(), workers.ids(), workers.count(), code(first_kind)));
    }

    Round arrive(MemberId worker, RoundKind kind, Timeout timeout) {
        return arrive(worker, kind, this_round, timeout);
    }

    Round arrive(MemberId worker, RoundKind kind, std::uint64_t round, Timeout timeout) {
        return detail::wait_for_round(weir_monitor_arrive, handle(), worker, code(kind), round,
                                      timeout.ns());
    }

    template <class Done>
    Result<WaitId> arrive_async(MemberId worker, RoundKind kind, std::uint64_t round,
                                Timeout timeout, Done done) {
        return detail::start_round_wait(std::move(done), weir_monitor_arrive_async, handle(),
                                        worker, code(kind), round, timeout.ns());
    }

    Round wait_ready(Timeout timeout) {
        return detail::wait_for_round(weir_monitor_wait_ready, handle(), timeout.ns());
    }

    template <class Done>
    Result<WaitId> wait_ready_async(Timeout timeout, Done done) {
        return detail::start_round_wait(std::move(done), weir_monitor_wait_ready_async, handle(),
                                        timeout.ns());
    }

    Status signal(std::uint64_t round = this_round) {
        return detail::check(weir_monitor_signal(handle(), round));
    }

    Status cancel(WaitId wait) { return detail::check(weir_monitor_cancel(handle(), wait)); }

    weir_monitor_info info() const {
        return detail::ask_info<weir_monitor_info>(weir_monitor_get_info, handle());
    }

    void close() { detail::require(weir_monitor_close(handle())); }

private:
    static weir_round_kind code(RoundKind kind) { return static_cast<weir_round_kind>(kind); }
};

}  // namespace weir
