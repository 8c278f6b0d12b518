// Random calls on barriers.

#include "rounds.hpp"

namespace soak {
namespace {

struct Barrier : Rounds {
    weir_barrier* handle = nullptr;
    unsigned first_members = 0;
    /// Nobody joins or leaves, so each round that succeeds takes an arrival of everybody.
    bool is_fixed = false;
    bool has_step = false;
    std::atomic<std::uint64_t> arrivals[member_ids] = {};
    std::atomic<std::uint64_t> steps{0}, last_stepped{0};
    Gauge stepping;

    void close() override { CALL(weir_barrier_close(handle)); }
    void destroy() override { weir_barrier_destroy(handle); }
};

Slots<Barrier, 2> barriers;

void step(void* context, const weir_round* round) {
    auto& barrier = open_context<Barrier>(context);
    barrier.stepping.raise(1, 1, "completion steps run one at a time");
    const std::uint64_t steps = barrier.steps.fetch_add(1, relaxed) + 1;
    for (unsigned member = 0; barrier.is_fixed && member < barrier.first_members; ++member) {
        CHECK(barrier.arrivals[member].load(relaxed) >= steps, "a round waits for every member");
    }
    maybe_reenter();
    CHECK(barrier.last_stepped.exchange(round->number, relaxed) < round->number, "rounds rise");
    barrier.stepping.lower();
    barrier.check_open();
}

Barrier* make_barrier() {
    auto* barrier = new Barrier;
    barrier->is_fixed = one_in(2);
    barrier->has_step = one_in(2);
    auto options = WEIR_INIT(weir_barrier_options);
    options.member_count = barrier->first_members = between(1, member_ids);
    options.round_limit_ns = one_of({0, 0, WEIR_US(60), WEIR_MS(1)});
    options.evict_missing = !barrier->is_fixed && options.round_limit_ns != 0 && one_in(2);
    options.on_complete = barrier->has_step ? step : nullptr;
    set_context(options, *barrier);
    CALL(weir_barrier_create(&options, &barrier->handle));
    return barrier;
}

Wait::Judge judge_of(Barrier& barrier) {
    return [&barrier](weir_status status, const weir_round& round) {
        barrier.check_agreement(status, round.number);
        if (status == WEIR_OK && barrier.has_step) {
            CHECK(barrier.last_stepped.load(relaxed) >= round.number,
                  "the completion step runs before anybody is released");
        }
    };
}

/// Returns the round of the arrival, or 0.
std::uint64_t arrive(Barrier& barrier, weir_member_id member, std::uint64_t round) {
    std::uint64_t arrived_in = 0;
    barrier.arrivals[member].fetch_add(1, relaxed);
    if (CALL_ON_ROUNDS(weir_barrier_arrive(barrier.handle, member, round, &arrived_in))) {
        barrier.arrivals[member].fetch_sub(1, relaxed);
    }
    return arrived_in;
}

void arrive_and_wait(Barrier& barrier) {
    const weir_member_id member = pick(member_ids);
    const std::uint64_t round = barrier.pick_round();
    Wait::start(
        barrier,
        [&barrier, member, round](std::int64_t timeout, weir_round* result) {
            barrier.arrivals[member].fetch_add(1, relaxed);
            return CALL_ON_ROUNDS(
                weir_barrier_arrive_and_wait(barrier.handle, member, round, timeout, result));
        },
        [&](auto... rest) {
            if (one_in(2)) {
                barrier.arrivals[member].fetch_add(1, relaxed);
                return CALL_ON_ROUNDS(
                    weir_barrier_arrive_and_wait_async(barrier.handle, member, round, rest...));
            }
            // Two calls, so a callback of the first must not destroy the barrier.
            CHECK(barrier.try_pin(), "the driver calls only what it has pinned");
            const std::uint64_t arrived_in = arrive(barrier, member, round);
            const weir_member_id waiter = arrived_in != 0 ? member : WEIR_NO_MEMBER;
            const weir_status status = CALL_ON_ROUNDS(
                weir_barrier_wait_async(barrier.handle, waiter, arrived_in, rest...));
            barrier.unpin();
            return status;
        },
        judge_of(barrier));
}

void watch(Barrier& barrier) {
    weir_barrier* handle = barrier.handle;
    const std::uint64_t round = barrier.pick_round();
    START_WAIT(barrier, judge_of(barrier), weir_barrier_wait, handle, WEIR_NO_MEMBER, round);
}

void change_members(Barrier& barrier) {
    if (barrier.is_fixed) return;
    const weir_member_id member = pick(member_ids);
    CALL_ON_ROUNDS(one_in(2) ? weir_barrier_leave(barrier.handle, member)
                             : weir_barrier_join(barrier.handle, member, nullptr));
}

void check_counts(Barrier& barrier) {
    auto stats = WEIR_INIT(weir_barrier_stats);
    CALL(weir_barrier_get_stats(barrier.handle, &stats));
    CHECK(stats.arrived <= stats.members, "only members arrive");
    CHECK(stats.members + stats.joiners <= member_ids, "a member counts once");
}

void cancel(Barrier& barrier) {
    CALL(weir_barrier_cancel(barrier.handle, barrier.pick_wait()), WEIR_NOT_FOUND);
}

void finish() {
    barriers.for_each([](Barrier& barrier) {
        eventually("a barrier to release its waiters once all arrive", [&] {
            for (weir_member_id member = 0; member < member_ids; ++member) {
                arrive(barrier, member, WEIR_THIS_ROUND);
            }
            return barrier.waiting_threads == 0;
        });
    });
    barriers.retire_all();
}

}  // namespace

const Subject barrier_subject = {
    "the barrier's end",
    {
        {10, [] { barriers.fill_one(make_barrier); }},
        {30,
         [] {
             barriers.with_one([](Barrier& b) { arrive(b, pick(member_ids), b.pick_round()); });
         }},
        {50, [] { barriers.with_one(arrive_and_wait); }},
        {9, [] { barriers.with_one(watch); }},
        {9, [] { barriers.with_one(change_members); }},
        {5, [] { barriers.with_one(cancel); }},
        {4, [] { barriers.with_one(check_counts); }},
        {2, [] { barriers.retire_one(); }},
    },
    true,
    finish};

}  // namespace soak
