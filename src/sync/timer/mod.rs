//! Alarms, and the timer's threads that ring them.
//!
//! An alarm keeps only its earliest deadline, and cannot be unset. So its owner treats a ring as a
//! cue to look at the clock, do what is due, and set the alarm again. That makes the usual `set`,
//! for a later deadline than the pending one, a single load.
//!
//! An action may run the host's code, for as long as that takes, and must not delay other alarms.
//! So a spare thread stands by during each action. It takes over when an alarm is due and the
//! running actions have had a moment to finish, and it starts the next spare. Threads that are no
//! longer needed end. One alarm's action never runs twice at once, so a slow one ties up one thread.
//!
//! The threads belong to an *epoch*, and the next need for the timer begins a new one in two cases.
//! The child of a `fork` has no threads. And threads that a background thread has started may be
//! stuck with its low priority, so the first caller in the foreground replaces them.
//!
//! Under loom no `Alarm` ever rings.

pub(super) mod agenda;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use super::fork::{Errand, Family};
use super::global::{Lazy, ProcessWide};
use super::{Arc, Bell, Instant, Mutex, RawMutex, Timeout, fail_point, os, spawn, tsan};
use crate::error::Result;
use agenda::{Agenda, Target};

/// How long a spare thread leaves a due alarm to a thread that is in an action. Most actions are
/// shorter, and so a burst of them needs no more threads.
const GRACE: Timeout = Timeout(200_000);
/// One thread rings the next alarm, and one stands by.
const IDLE_THREADS: usize = 2;
/// How long after a panic in its action an alarm rings again.
const AFTER_A_PANIC: Timeout = Timeout(10_000_000);
/// How long a child waits before it starts the timer for the alarms that it has inherited. A child
/// that is only there to `exec` is gone by then, and so runs none of the parent's callbacks again.
const AFTER_A_FORK_NS: u64 = 100_000_000;

static TIMER: Lazy<Timer> = Lazy::new(Timer::default);
/// Whether the timer has threads that need no replacing. Relaxed: it only spares a caller the lock.
static IS_SETTLED: AtomicBool = AtomicBool::new(false);

/// Starts the timer if it is not running. Call this, where a failure can still be reported, before
/// taking on anything that will set an alarm.
pub fn start() -> Result<()> {
    if cfg!(loom) || IS_SETTLED.load(Relaxed) { Ok(()) } else { TIMER.get().begin_epoch() }
}

/// Sees to it that a new child's pending alarms ring, even if it never calls Weir.
pub(super) fn resume_in_child() {
    // ThreadSanitizer ends a child that starts a thread, unless it has been told not to.
    let timer = TIMER.get_if_made().filter(|_| !tsan::is_active());
    if timer.is_some_and(|timer| timer.state.lock().agenda.has_pending()) {
        let _ = spawn("weir-timer", || {
            os::sleep(AFTER_A_FORK_NS);
            let _ = start();
        });
    }
}

/// Runs a function on a timer thread at a deadline. One last run may overlap the alarm's drop.
pub struct Alarm {
    target: Arc<Target>,
    key: usize,
}

impl Alarm {
    /// `family` is its owner's. `action` should hold the owner by a `Weak`, or neither is ever freed.
    pub fn new(family: Family, action: impl Fn() + Send + Sync + 'static) -> Self {
        let target = Target::new(family, action);
        let key = if cfg!(loom) { 0 } else { TIMER.get().state.lock().agenda.add(target.clone()) };
        Self { target, key }
    }

    /// Makes the action run at `deadline` or earlier. Call it under the lock that the action takes,
    /// or after unlocking, so that a run under way sees the new state. It allocates only if it has to
    /// begin an epoch.
    pub fn set(&self, deadline: Instant) {
        if deadline < self.target.pending() && !cfg!(loom) {
            TIMER.get().schedule(self.key, deadline);
            // The owner may have called `start` in the parent. After a failure the next call tries again.
            let _ = start();
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if !cfg!(loom) {
            TIMER.get().state.lock().agenda.remove(self.key);
        }
    }
}

#[derive(Default)]
pub(super) struct Timer {
    pub state: Mutex<State>,
    bell: Bell,
}

#[derive(Default)]
pub(super) struct State {
    pub agenda: Agenda,
    /// A thread of an earlier epoch is not counted below, and ends as soon as it can.
    epoch: u64,
    threads: usize,
    /// How many of the threads are in an action, and when the latest of those began.
    busy: usize,
    latest_start: Instant,
}

fn start_thread(epoch: u64) -> Result<()> {
    // One bug must not stop everybody's timeouts.
    let step = move || catch_unwind(AssertUnwindSafe(|| TIMER.get().step(epoch))).unwrap_or(true);
    spawn("weir-timer", move || while step() {}).map(drop)
}

impl Timer {
    /// Starts the first thread of an epoch, unless the present threads are as good as it would be.
    #[cold]
    fn begin_epoch(&self) -> Result<()> {
        let (is_in_background, mut state) = (os::is_in_background(), self.state.lock());
        if state.threads > 0 && (is_in_background || IS_SETTLED.load(Relaxed)) {
            return Ok(());
        }
        if let Err(error) = start_thread(state.epoch + 1) {
            return if state.threads > 0 { Ok(()) } else { Err(error) };
        }
        (state.epoch, state.threads, state.busy) = (state.epoch + 1, 1, 0);
        IS_SETTLED.store(!is_in_background, Relaxed);
        self.bell.ring();
        Ok(())
    }

    #[cold]
    pub fn schedule(&self, key: usize, deadline: Instant) {
        if self.state.lock().agenda.schedule(key, deadline) {
            self.bell.ring();
        }
    }

    /// Sleeps until it is this thread's turn, or rings the alarms that are due. False if the thread
    /// is to end.
    pub fn step(&self, epoch: u64) -> bool {
        fail_point("timer");
        let state = self.state.lock();
        if state.epoch != epoch {
            return false;
        }
        let others_done =
            if state.busy > 0 { state.latest_start.after(GRACE) } else { Instant::ZERO };
        let (due, rings) = (state.agenda.next().max(others_done), self.bell.listen());
        drop(state);
        if due.has_passed() {
            return self.ring_all_due(epoch);
        }
        self.bell.sleep(rings, due);
        true
    }

    fn ring_all_due(&self, epoch: u64) -> bool {
        let mut state = self.state.lock();
        while state.epoch == epoch {
            let now = Instant::now();
            let Some((key, target)) = state.agenda.begin_due(now) else {
                let is_needed = state.threads.saturating_sub(state.busy) <= IDLE_THREADS;
                state.threads -= usize::from(!is_needed);
                return is_needed;
            };
            let errand = Errand::new(target.family);
            // The alarm of a lost object stays as if it were running, so it never comes up again.
            let Some(_scope) = errand.begin() else { continue };
            (state.busy, state.latest_start) = (state.busy + 1, now);
            let needs_spare = state.busy == state.threads;
            state.threads += usize::from(needs_spare);
            drop(state);
            // If no spare can start, the other alarms wait for an action to end.
            if needs_spare && start_thread(epoch).is_err() {
                let mut state = self.state.lock();
                state.threads -= usize::from(state.epoch == epoch);
            }
            // An action that panics has not got as far as setting its alarm again.
            let outcome = catch_unwind(AssertUnwindSafe(|| (target.action)()));
            let retry = if outcome.is_ok() { Instant::NEVER } else { AFTER_A_PANIC.deadline() };
            state = self.state.lock();
            state.busy -= usize::from(state.epoch == epoch);
            if state.agenda.finish(key, &target, retry) {
                self.bell.ring();
            }
        }
        // If the action has forked, its alarm may be pending in a child that has no timer yet.
        let has_pending = state.threads == 0 && state.agenda.has_pending();
        drop(state);
        if has_pending {
            let _ = start();
        }
        false
    }
}

impl ProcessWide for Timer {
    fn mutex(&self) -> &RawMutex {
        self.state.raw()
    }

    fn reset_in_child(&self) {
        let mut state = self.state.lock();
        (state.epoch, state.threads, state.busy) = (state.epoch + 1, 0, 0);
        IS_SETTLED.store(false, Relaxed);
    }
}
