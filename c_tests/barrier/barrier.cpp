#include <functional>
#include <memory>
#include <optional>

#include "support.hpp"

namespace {

weir::BarrierOptions abc(weir::Timeout limit = forever, bool evict_missing = false) {
    return {"", {A, B, C}, limit, evict_missing, {}};
}

Blocked arrive(weir::Barrier& barrier, MemberId member) {
    return Blocked([&barrier, member] { return barrier.arrive_and_wait(member, forever); });
}

Ids missing_now(weir::Barrier& barrier) {
    const Round round = barrier.wait(no_member, this_round, no_wait);
    CHECK_EQ(round.status, Status::timeout);
    return round.missing;
}

Round complete_round(weir::Barrier& barrier, const Ids& members) {
    const auto number = barrier.stats().round;
    for (const MemberId member : members) {
        CHECK_EQ(*barrier.arrive(member), number);
    }
    return barrier.wait(no_member, number, no_wait);
}

}  // namespace

TEST(leaver_that_never_arrived) {
    weir::Barrier barrier(abc());
    auto a = arrive(barrier, A);
    WAIT_UNTIL(barrier.stats().arrived == 1);
    CHECK_OK(barrier.leave(C));
    for (const Round& round : {barrier.arrive_and_wait(B, forever), a.result()}) {
        CHECK(round && round.number == 1 && round.membership_changed && round.member_count == 2);
    }
    CHECK(!complete_round(barrier, {A, B}).membership_changed);
}

TEST(leaver_that_had_arrived) {
    weir::Barrier barrier(abc());
    CHECK(barrier.arrive(C));
    CHECK_OK(barrier.leave(C));
    CHECK_STATUS(barrier.leave(C), Status::not_found);
    CHECK(barrier.arrive(A));
    CHECK_EQ(missing_now(barrier), Ids{B});
    CHECK(barrier.arrive_and_wait(B, no_wait));
}

TEST(leaving_can_complete_the_round) {
    weir::Barrier barrier(abc());
    auto a = arrive(barrier, A), b = arrive(barrier, B);
    WAIT_UNTIL(barrier.stats().arrived == 2);
    CHECK_OK(barrier.leave(C));
    CHECK(a.result() && b.result());
}

TEST(leavers_own_waits_end_with_removed) {
    weir::Barrier barrier(abc());
    auto c = arrive(barrier, C);
    WAIT_UNTIL(barrier.stats().arrived == 1);
    Told told;
    CHECK(barrier.wait_async(C, 1, forever, told.callback()));
    CHECK_OK(barrier.leave(C));
    CHECK(complete_round(barrier, {A, B}));
    CHECK_EQ(c.result().status, Status::removed);
    CHECK_EQ(told.result().status, Status::removed);
    CHECK_EQ(barrier.arrive_and_wait(C, 1, no_wait).status, Status::removed);
}

TEST(double_arrival_is_refused) {
    weir::Barrier barrier(abc());
    CHECK(barrier.arrive(A));
    CHECK_EQ(barrier.arrive(A).status(), Status::invalid_state);
    CHECK_ERROR_HAS("member 10 has arrived in round 1");
    CHECK(barrier.arrive(B));
    CHECK_EQ(missing_now(barrier), Ids{C});
}

TEST(stranger_is_refused) {
    weir::Barrier barrier(abc());
    CHECK(barrier.arrive(A) && barrier.arrive(B));
    CHECK_EQ(barrier.arrive_and_wait(99, forever).status, Status::not_found);
    CHECK_ERROR_HAS("99");
    CHECK_EQ(missing_now(barrier), Ids{C});
    const Round round = barrier.arrive_and_wait(C, no_wait);
    CHECK(round && !round.membership_changed);
}

TEST(retried_arrival_counts_once) {
    weir::Barrier barrier(abc());
    CHECK(barrier.arrive(A, 1) && barrier.arrive(A, 1) && barrier.arrive(B, 1));
    CHECK_EQ(missing_now(barrier), Ids{C});
    CHECK_EQ(barrier.arrive(C, 2).status(), Status::invalid_state);
    CHECK(barrier.arrive(C, 1));
    const Round again = barrier.arrive_and_wait(A, 1, forever);
    CHECK(again && again.number == 1 && again.member_count == 3);
    CHECK_EQ(missing_now(barrier), (Ids{A, B, C}));
}

TEST(arrival_in_a_finished_round_must_have_concerned_it) {
    weir::Barrier barrier(abc(1ms, true));
    CHECK_EQ(barrier.arrive_and_wait(A, forever).missing, (Ids{B, C}));
    CHECK_EQ(barrier.arrive(99, 1).status(), Status::not_found);
    CHECK_EQ(barrier.arrive_and_wait(99, 1, forever).status, Status::not_found);
    CHECK_EQ(*barrier.join(D), 2);
    CHECK_EQ(barrier.arrive_and_wait(D, 1, forever).status, Status::expired);
    CHECK_EQ(barrier.arrive_and_wait(C, 1, forever).status, Status::members_missing);
}

TEST(members_own_timeout_lists_a_few_of_the_missing) {
    constexpr MemberId members = 65'536;
    weir::Barrier barrier(members);
    for (MemberId member = 0; member < members - 1; ++member) {
        const Round round = barrier.arrive_and_wait(member, no_wait);
        CHECK(round.missing.size() <= 64 && round.missing.front() == member + 1);
        CHECK_EQ(round.missing.size() + round.unlisted_count, members - member - 1);
        if (member == 0) CHECK_EQ(missing_now(barrier).size(), members - 1);
    }
}

TEST(joiner_counts_from_the_stated_round) {
    weir::Barrier barrier({"", {A}, forever, false, {}});
    CHECK_EQ(*barrier.join(B), 1);
    CHECK(barrier.arrive(A));
    CHECK_EQ(*barrier.join(C), 2);
    CHECK_EQ(barrier.join(C).status(), Status::already_exists);
    CHECK_EQ(*barrier.arrive(C), 2);
    CHECK_EQ(barrier.stats().joiners, 1);
    Told c;
    CHECK(barrier.wait_async(C, 2, forever, c.callback()));
    CHECK_EQ(barrier.arrive_and_wait(B, no_wait).member_count, 2);
    CHECK(c.is_pending());
    CHECK(complete_round(barrier, {A, B}));
    CHECK(c.result().membership_changed && c.result().member_count == 3);
}

TEST(joiners_timeout_gives_the_round_to_retry) {
    weir::Barrier barrier(abc());
    CHECK(barrier.arrive(A) && barrier.join(D));
    const Round early = barrier.arrive_and_wait(D, no_wait);
    CHECK(early.status == Status::timeout && early.number == 2);
    CHECK(barrier.arrive(B) && barrier.arrive(C));
    CHECK_EQ(barrier.arrive_and_wait(D, early.number, no_wait).missing, (Ids{A, B, C}));
}

TEST(last_member_leaves) {
    weir::Barrier barrier(abc());
    Blocked server([&] { return barrier.wait(no_member, 1, forever); });
    Told later;
    CHECK(barrier.wait_async(no_member, 7, forever, later.callback()));
    CHECK(barrier.arrive(A));
    for (const MemberId member : {A, B, C}) {
        CHECK_OK(barrier.leave(member));
    }
    CHECK_EQ(server.result().status, Status::no_members);
    CHECK_EQ(later.result().status, Status::no_members);
    CHECK_EQ(barrier.wait(no_member, this_round, forever).status, Status::no_members);
    CHECK(barrier.join(A) && barrier.arrive_and_wait(A, no_wait));
}

TEST(timeout_names_the_missing) {
    weir::Barrier barrier(abc(20ms));
    std::optional<FrozenTime> frozen(std::in_place);
    const auto start = test_now_ns();
    auto a = arrive(barrier, A), b = arrive(barrier, B);
    WAIT_UNTIL(barrier.stats().arrived == 2);
    frozen.reset();
    for (const Round& round : {a.result(), b.result(), barrier.arrive_and_wait(C, 1, forever)}) {
        CHECK(round.status == Status::members_missing && round.number == 1);
        CHECK_EQ(round.missing, Ids{C});
    }
    CHECK_ERROR_HAS("missing: 30");
    CHECK(test_now_ns() - start >= WEIR_MS(20));
    frozen.emplace();
    CHECK(complete_round(barrier, {A, B, C}));
}

TEST(missing_members_can_be_evicted_and_rejoin) {
    weir::Barrier barrier(abc(1ms, true));
    CHECK_EQ(barrier.arrive_and_wait(A, forever).missing, (Ids{B, C}));
    const FrozenTime frozen;
    CHECK_EQ(barrier.arrive(B).status(), Status::not_found);
    CHECK_EQ(*barrier.join(B), 2);
    const Round round = complete_round(barrier, {A, B});
    CHECK(round && round.membership_changed && round.member_count == 2);
}

TEST(own_timeout_ends_only_that_wait) {
    weir::Barrier barrier(abc());
    auto b = arrive(barrier, B);
    WAIT_UNTIL(barrier.stats().arrived == 1);
    const auto start = test_now_ns();
    const Round early = barrier.arrive_and_wait(A, 5ms);
    CHECK(test_now_ns() - start >= WEIR_MS(5));
    Told timed_out, cancelled;
    CHECK(barrier.wait_async(A, 1, 1ms, timed_out.callback()));
    for (const Round& round : {early, timed_out.result()}) {
        CHECK(round.status == Status::timeout && round.missing == Ids{C});
    }
    const auto wait = *barrier.wait_async(A, 1, forever, cancelled.callback());
    CHECK_OK(barrier.cancel(wait));
    CHECK_EQ(cancelled.result().status, Status::cancelled);
    CHECK_STATUS(barrier.cancel(wait), Status::not_found);
    CHECK(barrier.arrive(C));
    CHECK(b.result() && barrier.arrive_and_wait(A, early.number, forever));
}

TEST(callback_arrival_counts_once_and_outlasts_its_wait) {
    weir::Barrier barrier(abc());
    Told a, never, hasty, last;
    CHECK(barrier.arrive_and_wait_async(A, this_round, forever, a.callback()));
    CHECK_EQ(barrier.arrive_and_wait_async(A, this_round, forever, never.callback()).status(),
             Status::invalid_state);
    CHECK(barrier.arrive_and_wait_async(B, this_round, no_wait, hasty.callback()));
    CHECK(hasty.result().status == Status::timeout && hasty.result().missing == Ids{C});
    CHECK(a.is_pending() && barrier.arrive_and_wait_async(C, 1, no_wait, last.callback()));
    CHECK(a.result() && last.result() && never.is_pending());
}

TEST(member_must_arrive_before_it_waits) {
    weir::Barrier barrier(abc());
    CHECK_EQ(barrier.wait(A, 1, forever).status, Status::invalid_state);
    Told never;
    CHECK_EQ(barrier.wait_async(A, 1, forever, never.callback()).status(), Status::invalid_state);
    barrier.close();
    CHECK(never.is_pending());
}

TEST(only_eventful_rounds_push_old_ones_out) {
    weir::Barrier barrier(1);
    for (int round = 0; round < 1000; ++round) {
        CHECK(barrier.arrive(0));
    }
    CHECK(barrier.wait(0, 1, no_wait));
    for (int round = 0; round <= 256; ++round) {
        CHECK(barrier.join(1) && barrier.leave(1) == Status::ok && barrier.arrive(0));
    }
    CHECK_EQ(barrier.wait(0, 1001, no_wait).status, Status::expired);
    CHECK(barrier.wait(0, 1002, no_wait).membership_changed);
}

TEST(fast_member_cannot_lap) {
#if defined(TEST_UNDER_SANITIZER) || defined(TEST_UNDER_EMULATOR)
    constexpr unsigned members = 16, rounds = 5'000;
#else
    constexpr unsigned members = 16, rounds = 100'000;
#endif
    weir::Barrier barrier(members);
    std::atomic<unsigned> arrivals{0};
    on_threads(members, [&](MemberId member) {
        unsigned wrong = 0;
        for (unsigned number = 1; number <= rounds; ++number) {
            arrivals.fetch_add(1, std::memory_order_relaxed);
            const Round round = barrier.arrive_and_wait(member, forever);
            const unsigned full_rounds = arrivals.load(std::memory_order_relaxed) / members;
            wrong += !round || round.number != number || full_rounds != number;
        }
        CHECK_EQ(wrong, 0);
    });
}

TEST(members_see_each_others_writes_at_any_size) {
    for (const unsigned members : {2, 64, 70}) {
        Ids ids;
        for (MemberId index = 0; index < members; ++index) {
            ids.push_back(1000 - 7 * index);
        }
        weir::Barrier barrier({"", ids, forever, false, {}});
        std::vector<unsigned> written(members);
        on_threads(members, [&](unsigned index) {
            for (unsigned step = 1; step <= 100; ++step) {
                written[index] = step;
                CHECK_EQ(barrier.arrive_and_wait(ids[index], forever).member_count, members);
                CHECK_EQ(written[(index + 1) % members], step);
                if (index == step % 50) CHECK_EQ(barrier.stats().round, 2 * step);
                CHECK_EQ(barrier.arrive_and_wait(ids[index], 2 * step, forever).number, 2 * step);
            }
        });
    }
}

TEST(completion_runs_before_release) {
    constexpr int members = 4, rounds = 2000;
    int shares[members] = {}, total = 0, steps = 0;
    const auto add_up = [&](const Round& round) {
        CHECK_EQ(round.number, ++steps);
        total = shares[0] + shares[1] + shares[2] + shares[3];
    };
    weir::Barrier barrier({"", weir::Members::first(members), forever, false, add_up});
    on_threads(members, [&](MemberId member) {
        for (int round = 1; round <= rounds; ++round) {
            shares[member] = round;
            CHECK(barrier.arrive_and_wait(member, forever));
            CHECK_EQ(total, round * members);
        }
    });
    CHECK_EQ(steps, rounds);
}

TEST(completion_step_may_destroy_the_barrier) {
    std::optional<weir::Barrier> barrier;
    auto options = abc();
    options.on_complete = [&](const Round&) {
        CHECK_OK(barrier->leave(A));
        CHECK_EQ(*barrier->join(D), 2);
        barrier.reset();
    };
    barrier.emplace(options);
    Told b, next;
    auto a = arrive(*barrier, A);
    WAIT_UNTIL(barrier->stats().arrived == 1);
    CHECK(barrier->arrive(B) && barrier->wait_async(B, 1, forever, b.callback()));
    CHECK(barrier->wait_async(no_member, 2, forever, next.callback()));
    CHECK(barrier->arrive_and_wait(C, forever));
    CHECK(a.result() && b.result());
    CHECK_EQ(next.result().status, Status::closed);
}

TEST(first_back_may_destroy) {
    constexpr unsigned members = 3, barriers = 3000;
    std::vector<std::atomic<weir_barrier*>> all(barriers);
    for (auto& slot : all) {
        weir_barrier_options options = WEIR_INIT(weir_barrier_options);
        options.member_count = members;
        weir_barrier* barrier = nullptr;
        CHECK_OK(weir_barrier_create(&options, &barrier));
        slot = barrier;
    }
    on_threads(members, [&](MemberId member) {
        for (auto& slot : all) {
            weir_barrier* barrier = slot.load(std::memory_order_relaxed);
            CHECK_OK(weir_barrier_arrive_and_wait(barrier, member, 1, WEIR_FOREVER, nullptr));
            weir_barrier_destroy(slot.exchange(nullptr, std::memory_order_relaxed));
        }
    });
}

TEST(close_ends_every_barrier_wait) {
    weir::Barrier barrier(abc());
    CHECK(complete_round(barrier, {A, B, C}));
    auto a = arrive(barrier, A);
    Blocked onlooker([&] { return barrier.wait(no_member, 2, forever); });
    WAIT_UNTIL(barrier.stats().arrived == 1);
    barrier.close();
    CHECK(a.result().status == Status::closed && onlooker.result().status == Status::closed);
    CHECK_EQ(barrier.arrive(B).status(), Status::closed);
    CHECK_EQ(barrier.join(D).status(), Status::closed);
    CHECK(barrier.wait(B, 1, no_wait));
}

TEST(ten_thousand_members_on_two_threads) {
    constexpr unsigned members = 10'000, rounds = 5;
    weir::Barrier barrier(members);
    std::vector<std::atomic<unsigned>> released(members);
    on_threads(2, [&](unsigned half) {
        for (unsigned number = 1; number <= rounds; ++number) {
            for (MemberId member = half; member < members; member += 2) {
                CHECK(barrier.arrive(member, number));
                CHECK(barrier.wait_async(member, number, 1h, [&, member](const Round& round) {
                    released[member] += round ? 1 : 100;
                }));
            }
            CHECK(barrier.wait(no_member, number, forever));
        }
    });
    for (const auto& count : released) {
        CHECK_EQ(count.load(), rounds);
    }
}

TEST(chain_of_callbacks_does_not_nest) {
    weir::Barrier barrier(1);
    int depth = 0, rounds = 0;
    std::function<void(const Round&)> again = [&](const Round& round) {
        CHECK(round && ++depth == 1);
        if (++rounds < 1000) CHECK(barrier.wait_async(0, *barrier.arrive(0), forever, again));
        --depth;
    };
    CHECK(barrier.wait_async(0, *barrier.arrive(0), forever, again));
    CHECK_EQ(rounds, 1000);
}

TEST(callback_may_block_on_what_it_caused) {
    weir::Barrier outer(1), inner(2);
    Told done;
    CHECK(outer.wait_async(0, *outer.arrive(0), forever, [&](const Round&) {
        CHECK(outer.wait_async(0, 1, forever, [&](const Round&) { CHECK(inner.arrive(1)); }));
        done.callback()(inner.arrive_and_wait(0, forever));
    }));
    CHECK(done.result());
}

COUNTING_TEST(warm_round_allocates_nothing) {
    int steps = 0;
    weir::Barrier barrier({"", {0, 1}, 1h, false, [&](const Round&) { ++steps; }});
    on_threads(2, [&](MemberId member) {
        int64_t calls = 0;
        for (int round = 0; round < 1100; ++round) {
            if (round == 100) calls = test_heap_calls_on_this_thread();
            CHECK(barrier.arrive_and_wait(member, 1h));
        }
        // The lock's first wait in a thread may come at any time, and makes a few allocations.
        CHECK(test_heap_calls_on_this_thread() - calls < 10);
    });
    CHECK_EQ(steps, 1100);
}
