use std::sync::mpsc::channel;

use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::AcqRel;
use crate::sync::timer::agenda::{Agenda, Target};
use crate::sync::timer::start;
use crate::sync::{Alarm, Arc, Family, Instant, Timeout, arm_fail_point};

#[test]
fn alarm_rings_at_its_earliest_deadline() {
    start().unwrap();
    let (sender, rings) = channel();
    let alarm = Alarm::new(Family::NONE, move || sender.send(Instant::now()).unwrap());
    let soon = Timeout(2_000_000).deadline();
    alarm.set(Timeout(i64::MAX - 1).deadline());
    alarm.set(soon);
    assert!(rings.recv().unwrap() >= soon);
}

#[test]
fn actions_that_block_hold_up_no_other_alarm() {
    start().unwrap();
    // No action returns until all have begun.
    let all_here = Arc::new(std::sync::Barrier::new(9));
    let alarms = [(); 8].map(|()| {
        let all_here = all_here.clone();
        Alarm::new(Family::NONE, move || _ = all_here.wait())
    });
    alarms.iter().for_each(|alarm| alarm.set(Instant::ZERO));
    all_here.wait();
}

#[test]
fn panics_in_an_action_and_between_actions_end_no_timeouts() {
    start().unwrap();
    let (sender, rings) = channel();
    let runs = AtomicU64::new(0);
    let alarm = Alarm::new(Family::NONE, move || {
        arm_fail_point("timer");
        assert!(runs.fetch_add(1, AcqRel) > 0, "the first run panics");
        sender.send(()).unwrap();
    });
    for _ in 0..3 {
        alarm.set(Instant::ZERO);
        rings.recv().unwrap();
    }
}

#[test]
fn alarm_does_not_ring_again_until_its_action_has_finished() {
    let mut agenda = Agenda::default();
    let key = agenda.add(Target::new(Family::NONE, || ()));
    agenda.schedule(key, Instant(1));
    let (_, target) = agenda.begin_due(Instant(1)).unwrap();
    agenda.schedule(key, Instant(2));
    assert!(agenda.begin_due(Instant(3)).is_none());
    assert!(agenda.finish(key, &target, Instant::NEVER));
    assert!(agenda.begin_due(Instant(3)).is_some());
}

#[test]
fn stale_deadlines_neither_ring_nor_pile_up() {
    let mut agenda = Agenda::default();
    let key = agenda.add(Target::new(Family::NONE, || ()));
    let capacity = agenda.capacity();
    for now in (1..1000).map(Instant) {
        agenda.schedule(key, Instant(5000 + now.0));
        agenda.schedule(key, now);
        let (_, target) = agenda.begin_due(now).unwrap();
        agenda.finish(key, &target, Instant::NEVER);
    }
    assert_eq!(agenda.capacity(), capacity);
    assert!(agenda.begin_due(Instant(10_000)).is_none());
}
