// Handlers and callbacks that take long, and a process that is stopped.
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <array>
#include <csignal>

#include <weir/monitor.hpp>

#include "support.hpp"

namespace {

using Coordinator = weir::Coordinator<long>;
constexpr auto send = weir::RoundKind::send;

// A callback that does not return before the test lets it, which the destructor does.
class Stuck {
public:
    ~Stuck() {
        WAIT_UNTIL(has_begun());
        stage_ = released;
        WAIT_UNTIL(stage_ == returned);
    }

    auto callback() {
        return [this](const auto&...) {
            stage_ = running;
            WAIT_UNTIL(stage_ == released);
            stage_ = returned;
        };
    }

    bool has_begun() const { return stage_ != waiting; }

private:
    enum Stage { waiting, running, released, returned };
    std::atomic<Stage> stage_{waiting};
};

template <class Body>
void on_another_thread(Body body) {
    std::thread(body).join();
}

// One thread makes every call. No handler returns before `at_once` of them run.
void check_handlers_run_at_once(std::size_t max_running, int at_once, bool opens_first) {
    constexpr int requests = 32;
    Coordinator server({A});
    std::atomic<int> running{0}, done{0};
    std::atomic<bool> may_return{false};
    server.add_phase("send", {true, max_running}, [&](MemberId, long&) {
        CHECK(++running <= at_once);
        WAIT_UNTIL(may_return);
        --running;
    });
    long request = 0;
    if (opens_first) CHECK_OK(server.open("send"));
    for (int sent = 0; sent < requests; ++sent) {
        CHECK(server.dispatch_async("send", A, request, forever,
                                    [&](const Round& round) { done += round ? 1 : 0; }));
    }
    CHECK_OK(server.open("send"));
    WAIT_UNTIL(running == at_once);
    CHECK(server.stats().running_handlers == unsigned(at_once) &&
          server.stats().waiters == unsigned(requests - at_once));
    may_return = true;
    WAIT_UNTIL(done == requests);
    CHECK_EQ(server.stats().handler_ns.count, requests);
}

}  // namespace

TEST(callback_requests_run_as_many_handlers_at_once_as_the_phase_allows) {
    for (const bool opens_first : {false, true}) {
        check_handlers_run_at_once(8, 8, opens_first);
        check_handlers_run_at_once(0, 32, opens_first);
    }
}

TEST(phase_with_one_slot_runs_only_a_threads_own_requests_on_it) {
    Coordinator server({A, B});
    std::array<std::thread::id, 2> ran_on;
    server.add_phase("send", {true, 1},
                     [&](MemberId, long& index) { ran_on.at(index) = std::this_thread::get_id(); });
    long own = 0, others = 1;
    Told first, second;
    CHECK(server.dispatch_async("send", A, own, forever, first.callback()));
    on_another_thread(
        [&] { CHECK(server.dispatch_async("send", B, others, forever, second.callback())); });
    CHECK_OK(server.open("send"));
    CHECK(!first.is_pending() && second.result());
    CHECK(ran_on[0] == std::this_thread::get_id() && ran_on[1] != ran_on[0]);
}

TEST(slow_reply_does_not_keep_a_slot_idle) {
    Coordinator server({A});
    server.add_phase("send", {true, 2}, [](MemberId, long&) {});
    long request = 0;
    Told last;
    std::array<Stuck, 2> replies;
    for (Stuck& reply : replies) {
        CHECK(server.dispatch_async("send", A, request, forever, reply.callback()));
    }
    CHECK(server.dispatch_async("send", A, request, forever, last.callback()));
    CHECK(server.open("send") == Status::ok && last.result());
}

TEST(call_with_a_timeout_is_not_held_up_by_anothers_callback) {
    for (const weir::Timeout timeout : {no_wait, weir::Timeout(1h)}) {
        weir::Barrier barrier({"", {A, B}});
        weir::Monitor monitor({"", {A, B}, weir::RoundKind::receive, forever});
        Coordinator server({A});
        server.add_phase("send");
        CHECK_OK(server.open("send"));
        std::array<Stuck, 3> stuck;
        on_another_thread([&] {
            CHECK(barrier.arrive_and_wait_async(A, this_round, forever, stuck[0].callback()));
            CHECK(monitor.arrive_and_wait_async(weir::RoundKind::receive, A, this_round, forever,
                                                stuck[1].callback()));
            CHECK(server.wait_async(Until::arrived, "send", forever, stuck[2].callback()));
        });
        Told own;
        CHECK(barrier.arrive_and_wait(B, timeout));
        CHECK(monitor.arrive_and_wait_async(weir::RoundKind::receive, B, this_round, timeout,
                                            own.callback()));
        CHECK(!own.is_pending() && server.arrive("send", A, timeout));
    }
}

TEST(slow_callback_of_a_timeout_delays_no_other_timeout_or_limit) {
    weir::Barrier barrier({"", {A, B}, 1ms}), other(1);
    Stuck stuck;
    CHECK(barrier.wait_async(no_member, 9, 1ms, stuck.callback()));
    WAIT_UNTIL(stuck.has_begun());
    for (weir::Barrier* each : {&barrier, &other}) {
        Told told;
        CHECK(each->wait_async(no_member, 9, 1ms, told.callback()));
        CHECK_EQ(told.result().status, Status::timeout);
    }
    CHECK_EQ(barrier.arrive_and_wait(A, forever).missing, Ids{B});
}

#ifndef _WIN32
// A child stops itself for longer than every limit. A member that comes soon after it has resumed
// is in time.
UNSANITIZED_TEST(process_that_was_stopped_evicts_nobody) {
    constexpr auto limit = 2s;
    if (const pid_t child = fork(); child != 0) {
        int status = 0;
        CHECK(waitpid(child, &status, WUNTRACED) == child && WIFSTOPPED(status));
        std::this_thread::sleep_for(limit + 100ms);
        CHECK(kill(child, SIGCONT) == 0 && waitpid(child, &status, 0) == child && status == 0);
        return;
    }
    weir::Barrier barrier({"", {A, B}, limit, true});
    weir::Monitor monitor({"", {A, B}, send, limit, true});
    Coordinator server({B});
    server.add_phase("send");
    CHECK_OK(server.open("send"));
    Told listening;
    CHECK(server.wait_async(Until::arrived, "send", limit, listening.callback()));
    Blocked waits[] = {
        Blocked([&] { return barrier.arrive_and_wait(A, limit); }),
        Blocked([&] { return monitor.arrive_and_wait(send, A, forever); }),
        Blocked([&] { return server.wait(Until::arrived, "send", limit); }),
    };
    WAIT_UNTIL(barrier.stats().arrived + monitor.stats().arrived + server.stats().waiters == 4);
    CHECK_EQ(raise(SIGSTOP), 0);
    test_sleep_ms(50);
    CHECK(barrier.arrive(B) && server.arrive("send", B, no_wait));
    CHECK(!monitor.arrive_and_wait(send, B, no_wait) && monitor.signal() == Status::ok);
    for (Blocked& wait : waits) {
        CHECK(wait.result());
    }
    CHECK(listening.result());
    _exit(0);
}
#endif
