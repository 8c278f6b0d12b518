#include <optional>

#include <weir/monitor.hpp>

#include "support.hpp"

namespace {

constexpr auto send = weir::RoundKind::send, receive = weir::RoundKind::receive;

Blocked arrive(weir::Monitor& monitor, MemberId worker, weir::RoundKind kind) {
    return Blocked(
        [&monitor, worker, kind] { return monitor.arrive_and_wait(kind, worker, forever); });
}

// Arrives without waiting for the end of the round.
void drop_in(weir::Monitor& monitor, MemberId worker, weir::RoundKind kind) {
    CHECK_EQ(monitor.arrive_and_wait(kind, worker, no_wait).status, Status::timeout);
}

}  // namespace

TEST(monitor_updates_before_release) {
    constexpr int steps = 20;
    weir::Monitor monitor({"", {0, 1, 2}, receive, forever});
    int updates = 0;
    std::thread server([&] {
        for (int step = 0; step < steps; ++step) {
            const bool starts_late = step % 2 == 1;
            if (starts_late) WAIT_UNTIL(monitor.stats().ready);
            const Round round = monitor.wait_ready(forever);
            test_sleep_ms(2);
            CHECK(round && monitor.stats().waiters == 3);
            ++updates;
            CHECK_OK(monitor.signal(round.number));
        }
    });
    on_threads(3, [&](MemberId worker) {
        for (int step = 1; step <= steps; ++step) {
            CHECK_EQ(monitor.arrive_and_wait(receive, worker, forever).number, 2 * step - 1);
            CHECK(monitor.arrive_and_wait(send, worker, forever));
            CHECK_EQ(updates, step);
        }
    });
    server.join();
}

TEST(monitor_timeout_is_invalid_for_all) {
    weir::Monitor monitor({"", {A, B, C}, send, 5ms});
    std::optional<FrozenTime> frozen(std::in_place);
    Told server;
    CHECK(monitor.wait_ready_async(forever, server.callback()));
    auto a = arrive(monitor, A, send), b = arrive(monitor, B, send);
    WAIT_UNTIL(monitor.stats().arrived == 2);
    frozen.reset();
    for (const Round& round : {a.result(), b.result(), server.result()}) {
        CHECK(round.status == Status::members_missing && round.missing == Ids{C});
    }
    CHECK_STATUS(monitor.signal(), Status::invalid_state);
    const auto stats = monitor.stats();
    CHECK(stats.kind == WEIR_ROUND_SEND && stats.round == 2 && !stats.ready);
    CHECK_EQ(monitor.arrive_and_wait(send, C, 1, forever).missing, Ids{C});
}

TEST(monitor_limit_does_not_cover_the_update) {
    weir::Monitor monitor({"", {A}, send, 1ns});
    CHECK_EQ(monitor.arrive_and_wait(send, A, 5ms).status, Status::timeout);
    CHECK(monitor.wait_ready(no_wait) && monitor.signal() == Status::ok);
    CHECK(monitor.arrive_and_wait(send, A, 1, no_wait));
}

TEST(monitor_stop_is_not_success) {
    weir::Monitor monitor({"", {A, B}, send, forever});
    auto a = arrive(monitor, A, send), b = arrive(monitor, B, send);
    auto early = arrive(monitor, A, receive);
    WAIT_UNTIL(monitor.stats().waiters == 3);
    CHECK(monitor.wait_ready(forever));
    monitor.close();
    for (const Round& round :
         {a.result(), b.result(), early.result(), monitor.wait_ready(forever)}) {
        CHECK_EQ(round.status, Status::closed);
    }
    CHECK_STATUS(monitor.signal(), Status::closed);
}

TEST(monitor_arrival_of_the_other_kind_waits_for_its_turn) {
    weir::Monitor monitor({"", {A, B}, receive, forever});
    Told early, cancelled;
    CHECK(monitor.arrive_and_wait_async(send, A, this_round, forever, early.callback()));
    CHECK_OK(
        monitor.cancel(*monitor.arrive_and_wait_async(send, B, 2, forever, cancelled.callback())));
    CHECK_EQ(monitor.arrive_and_wait(send, B, 1, forever).status, Status::invalid_state);
    CHECK_EQ(monitor.stats().arrived, 0);
    drop_in(monitor, A, receive);
    CHECK_EQ(monitor.arrive_and_wait(receive, A, forever).status, Status::invalid_state);
    CHECK(monitor.arrive_and_wait(receive, B, no_wait));
    CHECK_EQ(monitor.wait_ready(no_wait).missing, Ids{B});
    drop_in(monitor, B, send);
    CHECK(early.is_pending() && monitor.signal(2) == Status::ok && early.result().number == 2);
}

TEST(monitor_workers_of_the_wrong_kind_do_not_hang) {
    weir::Monitor monitor({"", {A}, receive, 1ms});
    const Round round = monitor.arrive_and_wait(send, A, forever);
    CHECK(round.status == Status::members_missing && round.missing == Ids{A});
}

TEST(monitor_goes_on_without_removed_workers) {
    weir::Monitor monitor({"", {A, B, C}, send, forever});
    auto a = arrive(monitor, A, send), b = arrive(monitor, B, send);
    WAIT_UNTIL(monitor.stats().arrived == 2);
    CHECK(monitor.leave(B) == Status::ok && b.result().status == Status::removed);
    CHECK(!monitor.stats().ready && monitor.leave(C) == Status::ok);
    CHECK_EQ(monitor.wait_ready(no_wait).member_count, 1);
    CHECK(monitor.leave(A) == Status::ok && monitor.signal() == Status::ok && a.result());
    CHECK_EQ(monitor.wait_ready(forever).status, Status::no_members);
}

TEST(monitor_evicted_worker_rejoins_at_the_first_kind) {
    weir::Monitor monitor({"", {A, B}, receive, 1ms, true});
    CHECK_EQ(monitor.arrive_and_wait(receive, A, forever).missing, Ids{B});
    const FrozenTime frozen;
    CHECK_EQ(monitor.arrive_and_wait(receive, B, forever).status, Status::not_found);
    CHECK(monitor.arrive_and_wait(receive, A, no_wait).membership_changed);
    const auto first_round = *monitor.join(B);
    Told b;
    CHECK(monitor.arrive_and_wait_async(receive, B, first_round, forever, b.callback()));
    drop_in(monitor, A, send);
    CHECK_OK(monitor.signal());
    CHECK(monitor.arrive_and_wait(receive, A, no_wait));
    CHECK(b.result() && b.result().number == 4 && b.result().member_count == 2);
}

TEST(monitor_joiner_that_must_skip_a_round_is_counted_once) {
    weir::Monitor monitor({"", {A, B}, receive, forever});
    drop_in(monitor, A, receive);
    const auto first_round = *monitor.join(C);
    CHECK(monitor.arrive_and_wait(receive, B, no_wait));
    const Round too_early = monitor.arrive_and_wait(receive, C, first_round, no_wait);
    CHECK(too_early.status == Status::timeout && too_early.number == this_round);
    drop_in(monitor, A, send);
    drop_in(monitor, B, send);
    CHECK_OK(monitor.signal());
    for (int attempt = 0; attempt < 2; ++attempt) {
        const Round round = monitor.arrive_and_wait(receive, C, first_round, no_wait);
        CHECK(round.number == 3 && round.missing == (Ids{A, B}));
    }
}

TEST(monitor_reset_sets_workers_and_kind) {
    weir::Monitor monitor({"", {A, B}, receive, forever});
    Told server;
    CHECK(monitor.wait_ready_async(forever, server.callback()));
    auto a = arrive(monitor, A, receive);
    WAIT_UNTIL(monitor.stats().arrived == 1);
    CHECK_STATUS(monitor.reset({C, C}, send), Status::already_exists);
    CHECK_OK(monitor.reset({C}, send));
    CHECK(a.result().status == Status::cancelled && monitor.stats().members == 1);
    CHECK_EQ(monitor.arrive_and_wait(send, A, forever).status, Status::not_found);
    drop_in(monitor, C, send);
    CHECK(server.result().number == 2 && server.result().membership_changed);
    CHECK_STATUS(monitor.signal(1), Status::invalid_state);
}

TEST(monitor_checks_the_id_and_kind_of_a_finished_round) {
    weir::Monitor monitor({"", {A}, receive, forever});
    CHECK(monitor.arrive_and_wait(receive, A, no_wait) &&
          monitor.reset({A, B}, send) == Status::ok);
    CHECK_OK(monitor.leave(B));
    drop_in(monitor, A, send);
    CHECK(monitor.signal(3) == Status::ok && monitor.arrive_and_wait(receive, A, 4, no_wait));
    for (const std::uint64_t round : {1, 3, 4}) {
        const auto kind = round == 3 ? send : receive, other = round == 3 ? receive : send;
        CHECK(monitor.arrive_and_wait(kind, A, round, no_wait));
        CHECK_EQ(monitor.arrive_and_wait(other, A, round, no_wait).status, Status::invalid_state);
        CHECK_EQ(monitor.arrive_and_wait(kind, C, round, no_wait).status, Status::not_found);
    }
    CHECK_EQ(monitor.arrive_and_wait(receive, A, 2, no_wait).status, Status::cancelled);
}
