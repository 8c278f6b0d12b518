//! Every interleaving of the races that matter. Loom reports a wait that never ends as a deadlock.

use loom::cell::UnsafeCell;
use loom::thread::{self, JoinHandle};

use crate::barrier::coordinator::{Coordinator, PhaseOptions, Request, Until};
use crate::barrier::monitor::{self, Caller, Monitor};
use crate::barrier::{Barrier, Limit, MemberId, Verdict};
use crate::error::Status;
use crate::sync::Timeout;

const FOREVER: Timeout = Timeout::FOREVER;
/// No alarm rings under loom, so a test plays the timer. By then this limit has always passed.
const LIMITED: Limit = Limit { time: Timeout(1), evicts: false };

fn model(test: fn()) {
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(3);
    model.check(test);
}

fn status(verdict: &Verdict) -> Option<Status> {
    verdict.outcome.as_ref().err().map(|error| error.status)
}

fn spawn<T: Clone + 'static, R: 'static>(
    object: &T,
    body: impl FnOnce(T) -> R + 'static,
) -> JoinHandle<R> {
    let object = object.clone();
    thread::spawn(move || body(object))
}

fn arrive(barrier: &Barrier, member: MemberId) -> JoinHandle<Verdict> {
    spawn(barrier, move |it| it.arrive_and_wait(member, Some(1), FOREVER))
}

fn pair() -> Barrier {
    Barrier::new(None, &[0, 1], Limit::NONE, None).unwrap()
}

#[test]
fn rounds_in_a_row_are_each_seen_once() {
    model(|| {
        let barrier = pair();
        let meet = |it: &Barrier, member| it.arrive_and_wait(member, None, FOREVER).round.number;
        let other = spawn(&barrier, move |it| [meet(&it, 0), meet(&it, 0)]);
        for round in [1, 2] {
            assert_eq!((barrier.stats().round, meet(&barrier, 1)), (round, round));
        }
        assert_eq!(other.join().unwrap(), [1, 2]);
        assert_eq!(barrier.stats().round, 3);
    });
}

#[test]
fn arrival_against_its_own_eviction_counts_for_nobody_else() {
    model(|| {
        let barrier = pair();
        let evictor = spawn(&barrier, |it| it.leave(1).and_then(|()| it.join(2)));
        let evicted = status(&barrier.arrive_and_wait(1, None, FOREVER));
        evictor.join().unwrap().unwrap();
        assert!(matches!(evicted, Some(Status::Removed | Status::NotFound)));
        let stats = barrier.stats();
        assert_eq!((stats.round, stats.arrived), (1, 0));
    });
}

#[test]
fn arrive_against_leave() {
    model(|| {
        let barrier = pair();
        barrier.arrive(1, None).unwrap();
        let leaver = spawn(&barrier, |it| it.wait(Some(1), Some(1), FOREVER));
        let stayer = arrive(&barrier, 0);
        barrier.leave(1).unwrap();
        let (stayer, leaver) = (stayer.join().unwrap(), leaver.join().unwrap());
        assert_eq!(status(&stayer), None);
        let left_in_time = stayer.round.member_count == 1;
        assert_eq!(stayer.round.membership_changed, left_in_time);
        assert_eq!(status(&leaver), left_in_time.then_some(Status::Removed));
    });
}

#[test]
fn leaver_that_never_arrived_releases_a_sleeper() {
    model(|| {
        let barrier = pair();
        let stayer = arrive(&barrier, 0);
        barrier.leave(1).unwrap();
        assert_eq!(status(&stayer.join().unwrap()), None);
    });
}

#[test]
fn time_limit_against_the_last_arrival() {
    model(|| {
        let barrier = Barrier::new(None, &[0, 1], LIMITED, None).unwrap();
        barrier.arrive(0, None).unwrap();
        let members = [arrive(&barrier, 0), arrive(&barrier, 1)];
        barrier.0.on_alarm();
        let [first, last] = members.map(|member| member.join().unwrap());
        assert_eq!((status(&first), first.round.missing()), (status(&last), last.round.missing()));
        assert_eq!(first.round.missing(), if first.outcome.is_ok() { &[][..] } else { &[1] });
        assert_eq!((barrier.stats().round, barrier.stats().arrived), (2, 0));
    });
}

#[test]
fn own_timeout_against_the_last_arrival() {
    model(|| {
        let barrier = pair();
        let hasty = spawn(&barrier, |it| it.arrive_and_wait(0, None, Timeout(1)));
        assert_eq!(status(&barrier.arrive_and_wait(1, None, FOREVER)), None);
        let hasty = hasty.join().unwrap();
        assert_eq!(status(&hasty), (hasty.round.missing() == [1]).then_some(Status::Timeout));
    });
}

#[test]
fn close_against_a_sleeper_and_the_last_arrival() {
    model(|| {
        let barrier = pair();
        let members = [arrive(&barrier, 0), arrive(&barrier, 1)];
        barrier.close();
        let [first, second] = members.map(|member| status(&member.join().unwrap()));
        assert_eq!(first, second);
        assert_eq!(first, (barrier.stats().round == 1).then_some(Status::Closed));
    });
}

#[test]
#[allow(unsafe_code, reason = "loom checks the accesses to its cell")]
fn step_comes_after_every_arrival_and_before_every_release() {
    struct Plain(UnsafeCell<u32>);
    // SAFETY: that the barrier orders the accesses is what this test asks loom.
    unsafe impl Sync for Plain {}
    model(|| {
        let plain = std::sync::Arc::new(Plain(UnsafeCell::new(0)));
        let (for_step, for_member) = (plain.clone(), plain.clone());
        // SAFETY: as above, here and below.
        let step = move |_: &_| for_step.0.with_mut(|it| unsafe { *it *= 2 });
        let barrier = Barrier::new(None, &[0, 1], Limit::NONE, Some(Box::new(step))).unwrap();
        let member = spawn(&barrier, move |it| {
            // SAFETY: as above.
            for_member.0.with_mut(|it| unsafe { *it = 21 });
            it.arrive_and_wait(0, None, FOREVER)
        });
        assert_eq!(status(&barrier.arrive_and_wait(1, None, FOREVER)), None);
        // SAFETY: as above.
        assert_eq!(plain.0.with(|it| unsafe { *it }), 42);
        assert_eq!(status(&member.join().unwrap()), None);
    });
}

fn coordinator() -> Coordinator<()> {
    let coordinator = Coordinator::new(None, &[0]).unwrap();
    let handler = Some(Box::new(|_, _| Ok(())) as _);
    let options = PhaseOptions { name: c"send".into(), handler, max_running: 1, is_gated: false };
    coordinator.add_phase("send", options).unwrap();
    coordinator
}

#[test]
fn timeout_against_a_freed_slot_leaks_no_slot() {
    model(|| {
        let coordinator = coordinator();
        let request = Request { phase: "send", member: None, round: None, data: 0 };
        let hasty = spawn(&coordinator, move |it| it.dispatch(request, Timeout(1)));
        assert_eq!(status(&coordinator.dispatch(request, FOREVER)), None);
        hasty.join().unwrap();
        assert_eq!(status(&coordinator.wait(Until::Idle("send"), Timeout::NO_WAIT)), None);
    });
}

#[test]
fn close_against_a_phase_and_its_sleeper() {
    model(|| {
        let coordinator = coordinator();
        let arrival = Until::Arrive { phase: "send", member: 0, round: None };
        let client = spawn(&coordinator, move |it| it.wait(arrival, FOREVER));
        let closer = spawn(&coordinator, |it| it.close());
        let _ = coordinator.open(Some("send"));
        closer.join().unwrap();
        let client = status(&client.join().unwrap());
        assert_eq!(client, (coordinator.stats().common.arrived == 0).then_some(Status::Closed));
    });
}

#[test]
fn monitor_time_limit_against_the_last_arrival() {
    model(|| {
        let kind = monitor::Kind::Send;
        let monitor = Monitor::new(None, &[0, 1], kind, LIMITED).unwrap();
        let worker = move |id| Caller::Worker { id, kind, round: Some(1) };
        monitor.wait(worker(0), Timeout::NO_WAIT);
        let workers = [0, 1].map(|id| spawn(&monitor, move |it| it.wait(worker(id), FOREVER)));
        monitor.0.on_alarm();
        let is_valid = monitor.signal(Some(1)).is_ok();
        for worker in workers {
            let expected = (!is_valid).then_some(Status::MembersMissing);
            assert_eq!(status(&worker.join().unwrap()), expected);
        }
    });
}
