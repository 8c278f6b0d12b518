//! The state that all of an allocator's calls share, and the one way to change it: lock, make the
//! change, ask the policy, unlock, and only then wake a waiter or run a callback.
//!
//! First attempts and frees take no lock. They read the flags here to learn whether they must.

use std::panic::{AssertUnwindSafe, catch_unwind};

use super::account::{Account, Balance};
use super::backend::Backend;
use super::failure::Outcome;
use super::owners::Owners;
use super::policy::faults::Faults;
use super::policy::snapshot::Snapshot;
use super::policy::wait_queue::WaitQueue;
use super::report::metrics::{Stats, Totals};
use super::report::trace::Tracks;
use super::report::{dump, log};
use super::usage::Usage;
use super::wait::{CallbackWait, Tag, now};
use crate::common::arena::Slot;
use crate::common::waits::{WaitId, Waits};
use crate::error::{Error, Result, Status};
use crate::observe::{self, Listing, Metrics, Source};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::sync::{Alarm, Bell, Instant, Mutex, Timeout, fail_point};

/// Blocked threads share this many bells, by their slots, so that blocking needs no memory.
const BELLS: usize = if cfg!(loom) { 2 } else { 256 };
/// This many timer threads can take steps for waits in the callback form at once.
pub const ALARMS: usize = 4;

pub const BROKEN: Error = Status::InternalError.because(c"a bug in Weir stopped the allocator");

pub struct Shared<B> {
    pub usage: Usage,
    pub flags: Flags,
    pub backend: B,
    /// How many requests were granted at their first attempt. `Totals` counts the others.
    pub first_grants: AtomicU64,
    pub retries: AtomicU64,
    /// The reservations that have no owner.
    pub reserved: Balance,
    pub default_timeout: Timeout,
    pub listing: Listing,
    pub bells: [Bell; BELLS],
    pub alarms: [Alarm; ALARMS],
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct Flags {
    pub is_closed: Flag,
    /// A panic has left the wait queue in an unknown state.
    pub is_broken: Flag,
    pub has_faults: Flag,
    pub is_holding_back: Flag,
    pub has_waiters: Flag,
}

/// A flag that is written under the lock, and may be read without it. Relaxed is enough, because a
/// request reads it again under the lock before it sleeps. For frees, `Usage::synchronize` orders it.
#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    pub fn set(&self, value: bool) {
        self.0.store(value, Relaxed);
    }
}

pub struct State {
    pub queue: WaitQueue<Tag>,
    /// The waits in the callback form. The deadline of each is the time of its next step.
    pub callbacks: Waits<CallbackWait, Outcome>,
    pub busy_alarms: [bool; ALARMS],
    pub owners: Owners,
    /// The sum of what waiting and idle owners hold.
    blocked_bytes: u64,
    pub faults: Faults,
    pub totals: Totals,
    pub tracks: Tracks,
    pub failure_log: log::FailureLog,
    /// This thread's bell is rung after unlocking.
    woken_thread: Option<Slot>,
}

impl State {
    pub fn new(queue: WaitQueue<Tag>) -> Self {
        let (callbacks, busy_alarms, owners, totals, tracks, failure_log) = Default::default();
        let (blocked_bytes, faults, woken_thread) = (0, Faults::NONE, None);
        Self {
            queue,
            callbacks,
            busy_alarms,
            owners,
            blocked_bytes,
            faults,
            totals,
            tracks,
            failure_log,
            woken_thread,
        }
    }

    /// Call this when an owner has become blocked or ceased to be, or a blocked one's bytes have
    /// changed. Returns whether it is a blocked holder now.
    pub fn recount(&mut self, owner: &Account) -> bool {
        let (before, after) = owner.recount_blocked_bytes();
        self.blocked_bytes = self.blocked_bytes - before + after;
        if (before > 0) != (after > 0) {
            self.queue.set_holder(owner.id, after > 0);
        }
        after > 0
    }

    fn wake_callback(&mut self, id: WaitId) {
        match self.callbacks.get_mut(id) {
            Some(running @ CallbackWait { wait: None, .. }) => running.was_woken = true,
            _ => self.callbacks.set_deadline(id, Instant::ZERO),
        }
    }
}

impl<B: Backend> Shared<B> {
    /// Makes a change under the lock, and then lets the queue give out the next turn.
    pub fn update(&self, change: impl FnOnce(&mut State)) {
        // After a panic the waiters get the error, and the change itself has no outcome to report.
        let _ = self.locked(|state| {
            change(state);
            self.advance(state);
        });
    }

    /// Runs `body` under the lock, and afterwards tells those whose waits it has woken or ended.
    /// It fails only if `body` panics.
    pub fn locked<R>(&self, body: impl FnOnce(&mut State) -> R) -> Result<R> {
        self.locked_by(Instant::NEVER, body)
    }

    /// Does the same for a caller that has a deadline, and so runs no other thread's callbacks.
    pub fn locked_by<R>(&self, deadline: Instant, body: impl FnOnce(&mut State) -> R) -> Result<R> {
        let mut state = self.state.lock();
        let result = catch_unwind(AssertUnwindSafe(|| body(&mut state)));
        let result = result.map_err(|panic| self.break_down(&mut state, &*panic));
        // An alarm that is in the backend may stay there for long, so an idle one takes the next step.
        if let Some(idle) = state.busy_alarms.iter().position(|is_busy| !is_busy) {
            self.alarms[idle].set(state.callbacks.next_deadline());
        }
        let (woken_thread, ended) = (state.woken_thread.take(), state.callbacks.take_ended());
        drop(state);
        if let Some(slot) = woken_thread {
            self.bell(slot).ring();
        }
        if let Some(ended) = ended {
            ended.notify_by(deadline);
        }
        result
    }

    /// Call this under the lock, after a change that may let a waiter go on.
    pub fn advance(&self, state: &mut State) {
        if self.flags.has_waiters.get() && !self.flags.is_broken.get() {
            let woken = state.queue.advance(&self.snapshot(state));
            fail_point("allocator advances");
            self.carry_out(state, woken);
        }
    }

    /// Acts on the queue's decision: shows it to calls that take no lock, and wakes a waiter.
    pub fn carry_out(&self, state: &mut State, woken: Option<Slot>) {
        self.flags.is_holding_back.set(state.queue.is_holding_back());
        self.flags.has_waiters.set(state.queue.waiters.len() > 0);
        woken.inspect(|&slot| self.wake(state, slot));
    }

    pub fn wake(&self, state: &mut State, slot: Slot) {
        if let Some(id) = state.queue.waiters[slot].tag.callback {
            state.wake_callback(id);
        } else if let Some(earlier) = state.woken_thread.replace(slot) {
            // A crowd is woken under the lock, because a list of them would need memory.
            self.bell(earlier).ring();
        }
    }

    pub fn bell(&self, slot: Slot) -> &Bell {
        &self.bells[slot as usize % BELLS]
    }

    /// The version is read last. So if a free has lowered the counts, the queue sees a new version
    /// too, and cannot mistake old refusals for a deadlock.
    pub fn snapshot(&self, state: &State) -> Snapshot {
        let (usage, now, blocked) = (&self.usage, now(), state.blocked_bytes);
        let (limit, in_use, charged) = (usage.limit(), usage.in_use(), usage.charged());
        Snapshot { now, in_use, charged, blocked, limit, version: usage.version() }
    }

    /// After a panic nobody can tell who is owed a turn. So every request ends with an error, as
    /// after a close, and frees still work.
    fn break_down(&self, state: &mut State, panic: &(dyn std::any::Any + Send)) -> Error {
        if !self.flags.is_broken.get() {
            self.flags.is_broken.set(true);
            self.bells.iter().for_each(Bell::ring);
            let mut next = state.callbacks.first();
            while let Some(id) = next {
                state.wake_callback(id);
                next = state.callbacks.after(id);
            }
            log::panicked(&self.listing, panic);
        }
        BROKEN
    }

    pub fn stats(&self) -> Stats {
        let state = self.state.lock();
        let owned: u64 = state.owners.all.iter().map(|(_, owner)| owner.reserved.get()).sum();
        let in_use = self.usage.in_use();
        Stats {
            in_use,
            // A grant raises the peak a moment after the bytes in use.
            peak: self.usage.peak().max(in_use),
            reserved: self.reserved.get() + owned,
            limit: self.usage.stated_limit(),
            waiters: state.queue.waiters.len() as u64,
            waiting_bytes: state.queue.waiters.bytes(),
            owners: state.owners.all.len() as u64,
            // Relaxed: these are statistics.
            granted: self.first_grants.load(Relaxed) + state.totals.later_grants,
            retries: self.retries.load(Relaxed),
            totals: state.totals.clone(),
        }
    }
}

impl<B: Backend> Source for Shared<B> {
    fn metrics(&self, metrics: &mut Metrics) {
        self.stats().report(metrics);
    }

    fn state(&self, out: &mut observe::State) {
        let state = &mut *self.state.lock();
        let snapshot = self.snapshot(state);
        dump::summary(out, &state.queue, &self.usage, self.flags.is_closed.get());
        if !self.flags.is_broken.get() {
            dump::waiters(out, &state.queue, &snapshot);
        }
        dump::holders(out, &mut state.owners, snapshot.in_use);
    }
}
