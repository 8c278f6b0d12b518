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
//! Under loom no `Alarm` ever rings.

pub(super) mod agenda;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use super::{Arc, Bell, Instant, Mutex, Timeout, fail_point, spawn, tsan};
use crate::error::Result;
use agenda::{Agenda, Target};

/// How long a spare thread leaves a due alarm to a thread that is in an action. Most actions are
/// shorter, and so a burst of them needs no more threads.
const GRACE: Timeout = Timeout(200_000);
/// One thread rings the next alarm, and one stands by.
const IDLE_THREADS: usize = 2;
/// How long after a panic in its action an alarm rings again.
const AFTER_A_PANIC: Timeout = Timeout(10_000_000);

/// Starts the timer if it is not running. Call this, where a failure can still be reported, before
/// taking on anything that will set an alarm.
pub fn start() -> Result<()> {
    if cfg!(loom) || STARTED.get().is_some() { Ok(()) } else { start_first_thread() }
}

/// Runs a function on a timer thread at a deadline. One last run may overlap the alarm's drop.
pub struct Alarm {
    target: Arc<Target>,
    key: usize,
}

impl Alarm {
    /// `action` should hold its owner by a `Weak`, or neither is ever freed.
    pub fn new(action: impl Fn() + Send + Sync + 'static) -> Self {
        let target = Target::new(action);
        let key = if cfg!(loom) { 0 } else { timer().state.lock().agenda.add(target.clone()) };
        Self { target, key }
    }

    /// Makes the action run at `deadline` or earlier, and allocates nothing. Call it under the lock
    /// that the action takes, or after unlocking, so that a run under way sees the new state.
    pub fn set(&self, deadline: Instant) {
        if deadline < self.target.pending() && !cfg!(loom) {
            timer().schedule(self.key, deadline);
        }
    }
}

impl Drop for Alarm {
    fn drop(&mut self) {
        if !cfg!(loom) {
            timer().state.lock().agenda.remove(self.key);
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
    threads: usize,
    /// How many of the threads are in an action, and when the latest of those began.
    busy: usize,
    latest_start: Instant,
}

static STARTED: OnceLock<()> = OnceLock::new();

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
fn start_first_thread() -> Result<()> {
    let mut state = timer().state.lock();
    if state.threads == 0 {
        start_thread()?;
        state.threads = 1;
    }
    STARTED.get_or_init(|| ());
    Ok(())
}

fn start_thread() -> Result<()> {
    // One bug must not stop everybody's timeouts.
    let step = || catch_unwind(AssertUnwindSafe(|| timer().step())).unwrap_or(true);
    spawn("weir-timer", move || while step() {}).map(drop)
}

impl Timer {
    #[cold]
    pub fn schedule(&self, key: usize, deadline: Instant) {
        if self.state.lock().agenda.schedule(key, deadline) {
            self.bell.ring();
        }
    }

    /// Sleeps until it is this thread's turn, or rings the alarms that are due. False if the thread
    /// is to end.
    pub fn step(&self) -> bool {
        fail_point("timer");
        let state = self.state.lock();
        let others_done =
            if state.busy > 0 { state.latest_start.after(GRACE) } else { Instant::ZERO };
        let (due, rings) = (state.agenda.next().max(others_done), self.bell.listen());
        drop(state);
        if due.has_passed() {
            return self.ring_all_due();
        }
        self.bell.sleep(rings, due);
        true
    }

    fn ring_all_due(&self) -> bool {
        let mut state = self.state.lock();
        loop {
            let now = Instant::now();
            let Some((key, target)) = state.agenda.begin_due(now) else { break };
            (state.busy, state.latest_start) = (state.busy + 1, now);
            let needs_spare = state.busy == state.threads;
            state.threads += usize::from(needs_spare);
            drop(state);
            // If no spare can start, the other alarms wait for an action to end.
            if needs_spare && start_thread().is_err() {
                self.state.lock().threads -= 1;
            }
            // An action that panics has not got as far as setting its alarm again.
            let outcome = catch_unwind(AssertUnwindSafe(|| (target.action)()));
            let retry = if outcome.is_ok() { Instant::NEVER } else { AFTER_A_PANIC.deadline() };
            state = self.state.lock();
            state.busy -= 1;
            if state.agenda.finish(key, &target, retry) {
                self.bell.ring();
            }
        }
        let is_needed = state.threads.saturating_sub(state.busy) <= IDLE_THREADS;
        state.threads -= usize::from(!is_needed);
        is_needed
    }
}
