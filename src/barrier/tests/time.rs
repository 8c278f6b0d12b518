//! Limits, timeouts and the times in the statistics, on a virtual clock.

use super::simulation::{Simulation, barrier, rounds};
use crate::barrier::Limit;
use crate::barrier::policy::barrier::{BarrierPolicy, Blocked, Standing};
use crate::barrier::policy::condition::{Condition, Kind, Want};
use crate::barrier::policy::coordinator::phases::PhaseOptions;
use crate::barrier::policy::coordinator::{CoordinatorPolicy, Until};
use crate::barrier::policy::interface::Policy;
use crate::barrier::policy::members::Members;
use crate::barrier::policy::monitor::MonitorPolicy;
use crate::barrier::policy::stops::Countdown;
use crate::barrier::report::objects::Report;
use crate::error::Status;
use crate::sync::{Arc, Instant, Timeout};

const fn ms(count: i64) -> Timeout {
    Timeout(count * 1_000_000)
}

const ONE_SECOND: Limit = Limit { time: ms(1000), evicts: true };
/// Of a second, a stop may cost a sixteenth and 20 ms.
const SURELY_LEFT: i64 = 1000 - 1000 / 16 - 21;

/// Each waits for one second, in which member 1 does not come, and then gives the status.
fn check_stops_do_not_count<P: Policy>(make: impl Fn() -> (Simulation<P>, Want, Timeout, Status)) {
    for (before, stop) in
        (0..SURELY_LEFT).step_by(37).flat_map(|at| [0, 30, 2000].map(|it| (at, it)))
    {
        let (mut object, want, timeout, status) = make();
        let told = object.listen(want, timeout);
        object.run_for(ms(before));
        object.stop_for(ms(stop));
        // Any call may be the first to run when the process resumes.
        if before % 2 == 0 {
            object.update(|_, _| ());
        }
        object.run_for(ms(SURELY_LEFT - before));
        assert!(told.try_recv().is_err(), "a stop of {stop} ms after {before} ms has counted");
        object.run_for(ms(1000 - SURELY_LEFT));
        assert_eq!(told.try_recv(), Ok((Some(status), vec![1])));
        assert!(object.rings < 50);
    }
}

fn coordinator() -> Simulation<CoordinatorPolicy<()>> {
    let mut it = Simulation::new(CoordinatorPolicy::new(Members::new(&[0, 1]).unwrap()));
    let options =
        PhaseOptions { name: c"send".into(), handler: None, max_running: 1, is_gated: true };
    it.policy.phases.add("send", &Arc::new(options)).unwrap();
    it.update(|policy, waits| policy.open(Some("send"), waits)).unwrap();
    it
}

#[test]
fn stop_does_not_count_towards_a_barriers_limit() {
    check_stops_do_not_count(|| {
        let mut it = barrier(&[0, 1], ONE_SECOND);
        it.update(|policy, waits| policy.rounds.arrive(0, None, waits.now)).unwrap();
        (
            it,
            Want { number: Some(1), ..Condition::Round(1).into() },
            Timeout::FOREVER,
            Status::MembersMissing,
        )
    });
}

#[test]
fn stop_does_not_count_towards_a_monitors_limit() {
    check_stops_do_not_count(|| {
        let it = Simulation::new(MonitorPolicy::new(rounds(&[0, 1], ONE_SECOND), Kind::Send));
        let arrival = Want { member: Some(0), ..Condition::Turn(Kind::Send).into() };
        (it, arrival, Timeout::FOREVER, Status::MembersMissing)
    });
}

#[test]
fn stop_does_not_count_towards_the_timeout_by_which_a_server_evicts() {
    check_stops_do_not_count(|| {
        let mut it = coordinator();
        let arrival = it.policy.want(Until::Arrive { phase: "send", member: 0, round: None });
        it.listen(arrival.unwrap(), Timeout::FOREVER);
        (it, Condition::AllArrived(0).into(), ms(1000), Status::Timeout)
    });
}

#[test]
fn wait_that_begins_after_a_stop_is_not_postponed() {
    let mut it = coordinator();
    it.listen(Condition::Members(3).into(), ms(100));
    it.stop_for(ms(5000));
    let told = it.listen(Condition::Members(3).into(), ms(500));
    it.run_for(ms(499));
    assert!(told.try_recv().is_err());
    it.run_for(ms(1));
    assert_eq!(told.try_recv().unwrap().0, Some(Status::Timeout));
}

#[test]
fn blocked_threads_timeout_ends_however_late_it_wakes() {
    // Returns how long a timeout of a second takes, if the thread always wakes late by so much.
    let lasts = |lateness: Timeout| {
        let (mut countdown, mut now) = (Countdown::new(Instant(0), ms(1000)), Instant(0));
        while let Some(next_check) = countdown.next_check(now) {
            now = next_check.after(lateness);
        }
        now.0 / 1_000_000
    };
    assert_eq!(lasts(ms(0)), 1000);
    assert!((1000..=1005).contains(&lasts(ms(5))));
    assert!((20_000..50_000).contains(&lasts(ms(1000))));
}

#[test]
fn each_wait_is_timed_once() {
    let mut it = barrier(&[0, 1, 2], Limit::NONE);
    let block = |it: &mut Simulation<_>, member| {
        it.update(|policy: &mut BarrierPolicy, waits| {
            let round = policy.rounds.arrive(member, None, waits.now).unwrap();
            let blocked = Blocked { member, round, since: waits.now };
            assert!(matches!(policy.begin_wait(blocked, waits), Ok(Standing::Waiting(_))));
            blocked
        })
    };
    let resume = |it: &mut Simulation<BarrierPolicy>, blocked| {
        let standing = it.update(|policy, waits| policy.resume_wait(blocked, true, waits));
        assert!(matches!(standing, Standing::Ended(_)));
    };
    let (patient, hasty) = (block(&mut it, 0), block(&mut it, 1));
    it.update(|policy, _| policy.rounds.join(3)).unwrap();
    block(&mut it, 3);
    let _onlooker = it.listen(it.policy.want(None, None).unwrap(), Timeout::FOREVER);
    it.run_for(ms(3));
    resume(&mut it, hasty);
    assert_eq!(it.policy.stats(&it.waits).open_ns, ms(3).nanos());
    it.run_for(ms(17));
    block(&mut it, 2);
    it.run_for(ms(100));
    resume(&mut it, patient);

    // The joiner still waits, and its round began when the first one ended.
    let stats = it.policy.stats(&it.waits);
    let times = stats.all_wait_times();
    assert_eq!((times.count(), times.sum), (4, ms(3 + 20 + 20).nanos().into()));
    assert_eq!((stats.open_ns, stats.last_member), (ms(100).nanos(), Some(2)));
    it.update(|policy, waits| policy.close(&Status::Closed.into(), waits));
    assert_eq!(it.policy.stats(&it.waits).open_ns, 0);
}
