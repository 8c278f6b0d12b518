#include "rounds.hpp"

#include <utility>

namespace soak {

std::uint64_t Rounds::pick_round() const {
    return one_in(4) ? round.load(relaxed) + pick(3) - 1 : WEIR_THIS_ROUND;
}

void Rounds::check_agreement(weir_status status, std::uint64_t number) {
    if (status != WEIR_OK && status != WEIR_MEMBERS_MISSING) return;
    const std::uint64_t verdict = number * 2 + (status == WEIR_OK);
    const std::uint64_t other = verdicts_[number % verdicts_.size()].exchange(verdict, relaxed);
    CHECK(other != (verdict ^ 1U), "all who wait for a round get the same verdict");
}

Wait::Wait(Rounds& object, Judge judge)
    : Duty(Kind::wait), object_(object), judge_(std::move(judge)) {}

void Wait::start(Rounds& object, const Blocking& blocking, const Async& async, const Judge& judge) {
    if (one_in(12)) {
        return object.wait_forever(object.waiting_threads, [&object, blocking, judge] {
            (new Wait(object, judge))->block(blocking, WEIR_FOREVER);
        });
    }
    auto* wait = new Wait(object, judge);
    if (one_in(2)) return wait->block(blocking, pick_timeout());

    const auto done = [](void* context, weir_status status, const weir_round* round) {
        auto& ended = open_context<Wait>(context);
        CALL_ON_ROUNDS(status);
        maybe_reenter();
        ended.settle(status, *round);
    };
    weir_ticket id = 0;
    const weir_status status = async(pick_async_timeout(), done, wait, &id);
    if (status != WEIR_OK) return wait->settle(status, WEIR_INIT(weir_round));
    object.latest_wait.store(id, relaxed);
}

void Wait::block(const Blocking& blocking, std::int64_t timeout) {
    auto round = WEIR_INIT(weir_round);
    const weir_status status = blocking(timeout, &round);
    CHECK(status != WEIR_TIMEOUT || timeout != WEIR_FOREVER, "for ever has no end");
    settle(status, round);
}

void Wait::settle(weir_status status, const weir_round& round) {
    CHECK(status != WEIR_MEMBERS_MISSING || round.missing_count > 0, "the missing are named");
    for (std::size_t index = 0; index < round.missing_count; ++index) {
        CHECK(round.missing[index] < member_ids, "the missing are members");
        CHECK(index == 0 || round.missing[index - 1] < round.missing[index], "the missing ascend");
    }
    if (round.number > object_.round.load(relaxed)) object_.round.store(round.number, relaxed);
    if (judge_) judge_(status, round);
    end();
}

}  // namespace soak
