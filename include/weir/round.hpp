// SPDX-License-Identifier: Apache-2.0
// What the barrier, the coordinator and the monitor share: members, rounds and callback waits.
//
// A `done` argument is any callable that takes the blocking form's result. It runs exactly once if
// the call gives a Ticket, else never. An exception that it throws is discarded.
#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <utility>
#include <vector>

#include "core.hpp"

namespace weir {

using MemberId = weir_member_id;

inline constexpr MemberId no_member = WEIR_NO_MEMBER;
inline constexpr std::uint64_t this_round = WEIR_THIS_ROUND;

/// A list of ids: `{7, 8, 9}`, a vector, or `Members::first(n)` for 0 to n - 1.
class Members {
public:
    Members() = default;
    Members(std::initializer_list<MemberId> ids) : Members(std::vector<MemberId>(ids)) {}
    Members(std::vector<MemberId> ids) : ids_(std::move(ids)), count_(ids_.size()) {}

    static Members first(std::size_t count) {
        Members members;
        members.count_ = count;
        return members;
    }

    const MemberId* ids() const noexcept { return ids_.empty() ? nullptr : ids_.data(); }

    std::size_t count() const noexcept { return count_; }

private:
    std::vector<MemberId> ids_;
    std::size_t count_ = 0;
};

/// How a wait ended. True if it succeeded.
struct [[nodiscard]] Round {
    Status status = Status::ok;
    std::uint64_t number = 0;
    std::size_t member_count = 0;
    bool membership_changed = false;
    std::vector<MemberId> missing{};
    /// How many more are missing than a member's own timeout lists.
    std::size_t unlisted_count = 0;

    explicit operator bool() const noexcept { return status == Status::ok; }
};

namespace detail {

inline Round to_round(Status status, const weir_round& round) {
    return {status,
            round.number,
            round.member_count,
            round.membership_changed != 0,
            std::vector<MemberId>(round.missing, round.missing + round.missing_count),
            round.unlisted_count};
}

/// Calls a blocking C function with `arguments` and a place for its round.
template <class Call, class... Arguments>
Round wait_for_round(Call call, Arguments... arguments) {
    weir_round round = WEIR_INIT(weir_round);
    const Status status = check(call(arguments..., &round));
    return to_round(status, round);
}

/// Calls a C function with `arguments` and a place for its number.
template <class Call, class... Arguments>
Result<std::uint64_t> ask_number(Call call, Arguments... arguments) {
    std::uint64_t number = 0;
    const Status status = check(call(arguments..., &number));
    if (status != Status::ok) return status;
    return number;
}

/// The C options, with the fields that all three objects have. They point into `options`.
template <class Raw, class Options>
Raw with_members(const Options& options) {
    Raw raw = WEIR_INIT(Raw);
    raw.name = options.name.c_str();
    raw.members = options.members.ids();
    raw.member_count = options.members.count();
    return raw;
}

/// Starts a callback form, whose C result `Convert` turns into the argument of `done`.
template <class Raw, auto Convert, class Done, class Call, class... Arguments>
Result<Ticket> start_wait(Done done, Call call, Arguments... arguments) {
    auto kept = std::make_unique<Done>(std::move(done));
    const auto complete = [](void* context, weir_status status, const Raw* raw) noexcept {
        const std::unique_ptr<Done> owned(static_cast<Done*>(context));
        shield([&] { (*owned)(Convert(static_cast<Status>(status), *raw)); });
    };
    auto wait = ask_number(call, arguments..., +complete, static_cast<void*>(kept.get()));
    if (wait) static_cast<void>(kept.release());
    return wait;
}

template <class Done, class Call, class... Arguments>
Result<Ticket> start_round_wait(Done done, Call call, Arguments... arguments) {
    return start_wait<weir_round, to_round>(std::move(done), call, arguments...);
}

/// The C field has no way to say "no time at all", since 0 is its default.
inline std::int64_t round_limit_ns(Timeout limit) noexcept {
    return limit.ns() > 0 ? limit.ns() : 1;
}

}  // namespace detail
}  // namespace weir
