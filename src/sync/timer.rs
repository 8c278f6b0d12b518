//! The one timer thread, and the alarms that it rings.
//!
//! An alarm keeps only its earliest deadline and cannot be unset. So its owner treats a ring as a
//! cue to look at the clock, do what is due, and set the alarm again. That makes the usual `set`,
//! for a later deadline than the pending one, a single load. Under loom no `Alarm` ever rings.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use slab::Slab;

use super::atomic::AtomicU64;
use super::atomic::Ordering::{AcqRel, Acquire, Release};
use super::{Arc, Bell, Instant, Mutex, Timeout, fail_point, spawn, tsan};
use crate::error::Result;

/// How long after a panic an alarm rings again.
const AFTER_A_PANIC: Timeout = Timeout(10_000_000);

/// Starts the timer thread if it is not running. Call this, where failure can still be reported,
/// before taking on anything that will set an alarm.
#[inline]
pub fn start() -> Result<()> {
    if cfg!(loom) || RUNNING.get().is_some() { Ok(()) } else { start_thread() }
}

/// Runs a function on the timer thread at a deadline. One last run may overlap the alarm's drop.
pub struct Alarm {
    target: Arc<Target>,
    key: usize,
}

struct Target {
    /// The pending deadline, or `NEVER`. Written under the timer's lock.
    deadline: AtomicU64,
    action: Box<dyn Fn() + Send + Sync>,
}

impl Alarm {
    /// `action` should hold its owner by a `Weak`, or neither is ever freed.
    pub fn new(action: impl Fn() + Send + Sync + 'static) -> Self {
        let deadline = AtomicU64::new(Instant::NEVER.0);
        let target = Arc::new(Target { deadline, action: Box::new(action) });
        let key = if cfg!(loom) { 0 } else { timer().agenda.lock().add(target.clone()) };
        Self { target, key }
    }

    /// Makes the action run at `deadline` or earlier. Allocates nothing. Call it under the lock
    /// that the action takes, or after unlocking, so that a run under way sees the new state.
    #[inline]
    pub fn set(&self, deadline: Instant) {
        if deadline < self.target.pending() && !cfg!(loom) {
            self.bring_forward(deadline);
        }
    }

    #[inline(never)]
    fn bring_forward(&self, deadline: Instant) {
        timer().schedule(self.key, deadline);
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if !cfg!(loom) {
            timer().agenda.lock().targets.remove(self.key);
        }
    }
}

impl Target {
    #[inline]
    fn pending(&self) -> Instant {
        // Acquire: pairs with the writes in `schedule` and `pop_due`.
        Instant(self.deadline.load(Acquire))
    }
}

#[derive(Default)]
struct Timer {
    agenda: Mutex<Agenda>,
    bell: Bell,
}

static RUNNING: OnceLock<()> = OnceLock::new();

fn timer() -> &'static Timer {
    static TIMER: OnceLock<Timer> = OnceLock::new();
    let timer = TIMER.get_or_init(|| {
        let timer = Timer::default();
        tsan::release(&TIMER);
        timer
    });
    tsan::acquire(&TIMER);
    timer
}

#[cold]
fn start_thread() -> Result<()> {
    let _one_starter = timer().agenda.lock();
    if RUNNING.get().is_none() {
        spawn("weir-timer", || timer().run())?;
        RUNNING.get_or_init(|| ());
    }
    Ok(())
}

impl Timer {
    fn schedule(&self, key: usize, deadline: Instant) {
        if self.agenda.lock().schedule(key, deadline) {
            self.bell.ring();
        }
    }

    fn run(&self) -> ! {
        loop {
            let mut ringing = None;
            // One bug must not stop everybody's timeouts, nor the later ones of the alarm that met
            // it, whose action has not got as far as setting it again.
            if catch_unwind(AssertUnwindSafe(|| self.step(&mut ringing))).is_err() {
                if let Some(key) = ringing {
                    // If the key is another alarm's by now, a spare ring does it no harm.
                    self.schedule(key, AFTER_A_PANIC.deadline());
                }
            }
        }
    }

    /// Rings one alarm, or sleeps.
    fn step(&self, ringing: &mut Option<usize>) {
        fail_point("timer");
        let mut agenda = self.agenda.lock();
        if let Some((key, target)) = agenda.pop_due(Instant::now()) {
            drop(agenda);
            *ringing = Some(key);
            (target.action)();
        } else {
            let (rings, deadline) = (self.bell.listen(), agenda.next());
            drop(agenda);
            self.bell.sleep(rings, deadline);
        }
    }
}

#[derive(Default)]
struct Agenda {
    targets: Slab<Arc<Target>>,
    /// Deadlines and keys. An entry is stale unless its target has that very deadline pending.
    entries: BinaryHeap<Reverse<(Instant, usize)>>,
}

impl Agenda {
    fn add(&mut self, target: Arc<Target>) -> usize {
        let key = self.targets.insert(target);
        self.entries.reserve((2 * self.targets.len() + 8).saturating_sub(self.entries.len()));
        key
    }

    /// True if the thread must wake earlier than it planned.
    fn schedule(&mut self, key: usize, deadline: Instant) -> bool {
        if self.targets.get(key).is_none_or(|target| deadline >= target.pending()) {
            return false;
        }
        let is_first = deadline < self.next();
        if self.entries.len() == self.entries.capacity() {
            self.forget_stale_entries();
        }
        // Release: pairs with the Acquire in `pending`.
        self.targets[key].deadline.store(deadline.0, Release);
        self.entries.push(Reverse((deadline, key)));
        is_first
    }

    fn forget_stale_entries(&mut self) {
        self.entries.clear();
        let all = self.targets.iter().map(|(key, target)| Reverse((target.pending(), key)));
        self.entries.extend(all.filter(|entry| entry.0.0 != Instant::NEVER));
    }

    fn next(&self) -> Instant {
        self.entries.peek().map_or(Instant::NEVER, |entry| entry.0.0)
    }

    fn pop_due(&mut self, now: Instant) -> Option<(usize, Arc<Target>)> {
        while self.next() <= now {
            let Reverse((deadline, key)) = self.entries.pop()?;
            if let Some(target) = self.targets.get(key).filter(|it| it.pending() == deadline) {
                // AcqRel: pairs with the Acquire in `pending`, and stays before the action.
                target.deadline.swap(Instant::NEVER.0, AcqRel);
                return Some((key, target.clone()));
            }
        }
        None
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;
    use crate::sync::arm_fail_point;

    fn target() -> Arc<Target> {
        Arc::new(Target { deadline: AtomicU64::new(u64::MAX), action: Box::new(|| ()) })
    }

    #[test]
    fn alarm_rings_at_its_earliest_deadline() {
        start().unwrap();
        let (sender, rings) = std::sync::mpsc::channel();
        let alarm = Alarm::new(move || sender.send(Instant::now()).unwrap());
        let soon = Timeout(2_000_000).deadline();
        alarm.set(Timeout(i64::MAX - 1).deadline());
        alarm.set(soon);
        assert!(rings.recv().unwrap() >= soon);
    }

    #[test]
    fn panics_in_an_action_and_between_actions_end_no_timeouts() {
        start().unwrap();
        let (sender, rings) = std::sync::mpsc::channel();
        let runs = AtomicU64::new(0);
        let alarm = Alarm::new(move || {
            arm_fail_point("timer");
            assert!(runs.fetch_add(1, AcqRel) > 0, "the first run panics");
            sender.send(()).unwrap();
        });
        for _ in 0..2 {
            alarm.set(Instant::ZERO);
            rings.recv().unwrap();
        }
    }

    #[test]
    fn stale_entries_neither_ring_nor_pile_up() {
        let mut agenda = Agenda::default();
        let key = agenda.add(target());
        let capacity = agenda.entries.capacity();
        for now in (1..1000).map(Instant) {
            agenda.schedule(key, Instant(5000 + now.0));
            agenda.schedule(key, now);
            assert!(agenda.pop_due(now).is_some());
        }
        assert_eq!(agenda.entries.capacity(), capacity);
        assert!(agenda.pop_due(Instant(10_000)).is_none());
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use super::*;

    #[test]
    fn alarm_that_is_set_during_its_action_rings_again() {
        let mut model = loom::model::Builder::new();
        model.preemption_bound = Some(2);
        model.check(|| {
            // How much work there is, and how much the action has seen.
            let (timer, work) = (Arc::<Timer>::default(), Arc::<Mutex<(u32, u32)>>::default());
            let seen = work.clone();
            let action = Box::new(move || {
                let mut work = seen.lock();
                work.1 = work.0;
            });
            let target = Arc::new(Target { deadline: AtomicU64::new(Instant::NEVER.0), action });
            let key = timer.agenda.lock().add(target.clone());
            let (same_timer, same_work) = (timer.clone(), work.clone());
            let setter = loom::thread::spawn(move || {
                for _ in 0..2 {
                    same_work.lock().0 += 1;
                    if Instant::ZERO < target.pending() {
                        same_timer.schedule(key, Instant::ZERO);
                    }
                }
            });
            while work.lock().1 < 2 {
                timer.step(&mut None);
            }
            setter.join().unwrap();
        });
    }
}
