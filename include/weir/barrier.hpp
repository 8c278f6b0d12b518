// SPDX-License-Identifier: Apache-2.0
// The barrier. weir.h has the rules of every call.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <utility>

#include "round.hpp"

namespace weir {

struct BarrierOptions {
    std::string name{};
    Members members{};
    Timeout round_limit = forever;
    bool evict_missing = false;
    /// Runs once for each complete round, before anybody is released. It has nobody to report to,
    /// so an exception that it throws is discarded.
    std::function<void(const Round&)> on_complete{};
};

class Barrier : public detail::Owner<weir_barrier, weir_barrier_destroy> {
public:
    /// The members are 0 to `member_count - 1`, and rounds have no time limit.
    explicit Barrier(std::size_t member_count)
        : Barrier(BarrierOptions{"", Members::first(member_count)}) {}

    explicit Barrier(BarrierOptions options) {
        using Step = decltype(options.on_complete);
        auto raw = detail::with_members<weir_barrier_options>(options);
        raw.round_limit_ns = detail::round_limit_ns(options.round_limit);
        raw.evict_missing = options.evict_missing;
        if (options.on_complete) {
            raw.on_complete = [](void* step, const weir_round* round) noexcept {
                detail::shield(
                    [&] { (*static_cast<Step*>(step))(detail::to_round(Status::ok, *round)); });
            };
            raw.context = new Step(std::move(options.on_complete));
            raw.destroy_context = detail::delete_context<Step>;
        }
        create(weir_barrier_create, &raw);
    }

    /// Gives the round from which the member counts.
    Result<std::uint64_t> join(MemberId member) {
        return detail::ask_number(weir_barrier_join, handle(), member);
    }

    Status leave(MemberId member) { return detail::check(weir_barrier_leave(handle(), member)); }

    /// Gives the round to wait for.
    Result<std::uint64_t> arrive(MemberId member, std::uint64_t round = this_round) {
        return detail::ask_number(weir_barrier_arrive, handle(), member, round);
    }

    Round wait(MemberId member, std::uint64_t round, Timeout timeout) {
        return detail::wait_for_round(weir_barrier_wait, handle(), member, round, timeout.ns());
    }

    template <class Done>
    Result<Ticket> wait_async(MemberId member, std::uint64_t round, Timeout timeout, Done done) {
        return detail::start_round_wait(std::move(done), weir_barrier_wait_async, handle(), member,
                                        round, timeout.ns());
    }

    Round arrive_and_wait(MemberId member, Timeout timeout) {
        return arrive_and_wait(member, this_round, timeout);
    }

    Round arrive_and_wait(MemberId member, std::uint64_t round, Timeout timeout) {
        return detail::wait_for_round(weir_barrier_arrive_and_wait, handle(), member, round,
                                      timeout.ns());
    }

    template <class Done>
    Result<Ticket> arrive_and_wait_async(MemberId member, std::uint64_t round, Timeout timeout,
                                         Done done) {
        return detail::start_round_wait(std::move(done), weir_barrier_arrive_and_wait_async,
                                        handle(), member, round, timeout.ns());
    }

    Status cancel(Ticket ticket) { return detail::check(weir_barrier_cancel(handle(), ticket)); }

    weir_barrier_stats stats() const {
        return detail::filled<weir_barrier_stats>(weir_barrier_get_stats, handle());
    }

    void close() { detail::require(weir_barrier_close(handle())); }
};

}  // namespace weir
