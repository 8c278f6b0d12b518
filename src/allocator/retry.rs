//! A request from its first failure to its end: reclaim, join the queue, take turns, try a last time.
//!
//! Both forms of a wait take these steps. Each step either continues, or breaks with the request's
//! outcome, so `?` reads as "unless that has ended the request".

use std::ops::ControlFlow::{self, Break, Continue};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::backend::{Backend, Reason};
use super::failure::{Failure, HOLDERS_NAMED, Outcome, Shortage};
use super::policy::snapshot::Miss;
use super::policy::wait_queue::{Action, Arrival};
use super::reentry::Inside;
use super::shared::{Shared, State};
use super::wait::{Request, Wait, now};
use crate::common::arena::Slot;
use crate::error::{Result, Status};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Instant, Timeout, fail_point, panic};

const MAX_WAITERS: usize = 16_384;
/// All of an owner's waiters are updated under the lock when it comes to hold memory.
const MAX_WAITERS_OF_AN_OWNER: u32 = 1024;
/// Reclaim may report bytes this often without lowering those in use. The bytes may have come from
/// a cache of the backend's own, or the report may be false.
const FRUITLESS_RECLAIMS: u32 = 16;

pub type Step<T = ()> = ControlFlow<Outcome, T>;

/// A wait, together with its allocator, in the hands of the thread that takes its next steps.
pub struct Retry<'a, B> {
    pub shared: &'a Shared<B>,
    pub wait: Wait,
}

impl<'a, B: Backend> Retry<'a, B> {
    /// `miss` and `reason` are what the first attempt gave. The deadline counts from now.
    pub fn new(
        shared: &'a Shared<B>,
        request: Request,
        miss: Option<Miss>,
        reason: &Reason,
        timeout: Option<Timeout>,
    ) -> Self {
        let started = now();
        let wait = Wait {
            need: request.need,
            urgency: request.urgency,
            owner: request.owner.cloned(),
            started,
            deadline: started.after(timeout.unwrap_or(shared.default_timeout)),
            miss,
            reason: *reason,
            may_reclaim: shared.backend.can_reclaim() && Inside::current() != Inside::Reclaim,
            in_use_at_last_reclaim: 0,
            slot: None,
        };
        Self { shared, wait }
    }

    /// Does all that comes before the queue. It continues only if the request is to wait.
    pub fn prepare(&mut self) -> Step {
        self.end_if_fatal()?;
        self.admit()?;
        if self.wait.miss.is_none() {
            if self.wait.may_wait() {
                return Continue(());
            }
            // Only a request that can wait is held back.
            self.attempt()?;
        }
        self.reclaim()?;
        if self.wait.may_wait() { Continue(()) } else { self.fail(Status::OutOfMemory) }
    }

    /// Puts the request in the queue. The caller must ask for its next action afterwards.
    pub fn join(&mut self, state: &mut State) -> Result<Slot, Failure> {
        self.shared.admit(self.wait.request())?;
        let Wait { need, urgency, ref owner, deadline, miss, .. } = self.wait;
        if state.queue.waiters.len() == MAX_WAITERS {
            let message = c"16384 requests wait for memory, which is the limit";
            return Err(Status::Full.because(message).into());
        }
        if owner.as_ref().is_some_and(|owner| owner.waiters() == MAX_WAITERS_OF_AN_OWNER) {
            let message = c"1024 requests of the owner wait, which is the limit";
            return Err(Status::Full.because(message).into());
        }
        state.queue.waiters.make_room()?;
        if !self.shared.flags.has_waiters.get() {
            self.shared.flags.has_waiters.set(true);
            self.shared.usage.synchronize();
        }
        let is_holder = owner.as_ref().is_some_and(|owner| {
            owner.begin_wait();
            state.recount(owner)
        });
        let owner_id = owner.as_ref().map(|owner| owner.id);
        let arrival = Arrival { need, urgency, owner: owner_id, is_holder, deadline, miss };
        let slot = state.queue.join(arrival, &self.shared.snapshot(state));
        state.queue.waiters.tag_mut(slot).owner = owner.clone();
        state.totals.waits += 1;
        self.wait.slot = Some(slot);
        self.trace(state, slot, Some(need.bytes()));
        Ok(slot)
    }

    /// Ends a request that cannot wait. If it was only held back it is tried, or else fairness
    /// would have made it fail.
    pub fn without_waiting(&mut self, failure: Failure) -> Outcome {
        if self.wait.miss.is_some() || self.admit().is_break() {
            return Err(failure);
        }
        self.attempt().break_value().unwrap_or(Err(failure))
    }

    /// Does what the queue says, until that is to sleep. Returns when to call this again at the
    /// latest. Unless it `may_act_out_of_turn`, it calls the host only while it has the turn.
    pub fn step(&mut self, may_act_out_of_turn: bool) -> Step<Instant> {
        fail_point("allocator steps");
        let (shared, mut miss) = (self.shared, None);
        loop {
            let action = match shared.locked(|state| self.next_action(state, miss)) {
                Ok(action) => action?,
                Err(error) => return Break(Err(error.into())),
            };
            miss = match action {
                Action::SleepUntil(time) => return Continue(time),
                Action::GiveWay(status) => return self.fail(status),
                Action::TryOutOfTurn if !may_act_out_of_turn => {
                    self.end_if_overdue()?;
                    None
                }
                Action::TakeTurn | Action::TryOutOfTurn => {
                    self.attempt()?;
                    self.end_if_overdue()?;
                    self.reclaim_in_queue(may_act_out_of_turn)?;
                    self.wait.miss
                }
            };
        }
    }

    /// Tells the queue of an attempt that has just failed, if any, and asks it what to do next.
    pub fn next_action(&self, state: &mut State, miss: Option<Miss>) -> Step<Action> {
        self.admit()?;
        let (slot, snapshot) = (self.slot(), self.shared.snapshot(state));
        if let Some(miss) = miss {
            state.queue.missed(slot, miss, &snapshot);
        }
        let (action, woken) = state.queue.next_action(slot, &snapshot);
        self.shared.carry_out(state, woken);
        Continue(action)
    }

    /// Call this once, with the outcome that the host gets.
    pub fn finish(&self, outcome: &Outcome) {
        self.shared.update(|state| {
            self.count(state, outcome);
            self.leave(state);
        });
    }

    pub fn count(&self, state: &mut State, outcome: &Outcome) {
        match outcome {
            Ok(_) => state.totals.later_grants += 1,
            Err(failure) => {
                state.totals.count_failure(failure.status());
                state.failure_log.write(&self.shared.listing, failure, self.wait.may_wait());
            }
        }
    }

    pub fn leave(&self, state: &mut State) {
        let Some(slot) = self.wait.slot else { return };
        state.totals.wait_times.record(now().since(self.wait.started));
        state.queue.leave(slot);
        if let Some(owner) = &self.wait.owner {
            owner.end_wait();
            state.recount(owner);
        }
        self.trace(state, slot, None);
    }

    /// Turns a panic into an outcome, so that the request still leaves the queue and ends.
    pub fn catch_panic<T>(&mut self, steps: impl FnOnce(&mut Self) -> Step<T>) -> Step<T> {
        catch_unwind(AssertUnwindSafe(|| steps(self))).unwrap_or_else(|payload| {
            let text = format!("a bug in Weir stopped the request: {}", panic::describe(&*payload));
            Break(Err(Status::InternalError.with(text).into()))
        })
    }

    fn slot(&self) -> Slot {
        self.wait.slot.expect("the request has joined the queue")
    }

    fn admit(&self) -> Step {
        self.shared.admit(self.wait.request()).map_or_else(|failure| Break(Err(failure)), Continue)
    }

    fn attempt(&mut self) -> Step {
        if self.wait.miss.is_some() {
            // Relaxed: this is a statistic.
            self.shared.retries.fetch_add(1, Relaxed);
        }
        let mut reason = Reason::new();
        match Inside::Callback.run(|| self.shared.attempt(self.wait.request(), &mut reason)) {
            Ok(block) => return Break(Ok(block)),
            Err(miss) => (self.wait.miss, self.wait.reason) = (Some(miss), reason),
        }
        self.end_if_fatal()
    }

    fn end_if_fatal(&self) -> Step {
        match self.wait.miss {
            Some(Miss::Fatal(status)) => self.fail(status),
            _ => Continue(()),
        }
    }

    /// An attempt that ends after the deadline is the last, however early it began.
    fn end_if_overdue(&self) -> Step {
        if now() >= self.wait.deadline { self.fail(Status::OutOfMemory) } else { Continue(()) }
    }

    fn reclaim_in_queue(&mut self, may_act_out_of_turn: bool) -> Step {
        if self.wait.may_reclaim && may_act_out_of_turn {
            // A first reclaim may take long, so others get the turn meanwhile. Later ones keep it,
            // or else each free would wake every waiter in turn.
            self.shared.update(|state| state.queue.step_aside(self.slot()));
        }
        // What has been freed since the last reclaim may sit in a cache of the backend's.
        self.wait.may_reclaim |= self.shared.usage.in_use() < self.wait.in_use_at_last_reclaim;
        self.reclaim()
    }

    /// Asks the host for memory and tries again, for as long as that gets anywhere.
    fn reclaim(&mut self) -> Step {
        let (shared, usage, mut fruitless) = (self.shared, &self.shared.usage, 0);
        while self.wait.may_reclaim {
            let in_use = usage.in_use();
            let excess = (usage.charged() + self.wait.need.bytes()).saturating_sub(usage.limit());
            let wanted = if excess > 0 { excess as usize } else { self.wait.need.size };
            let freed = Inside::Reclaim.run(|| shared.backend.reclaim(wanted)) as u64;
            fruitless += u32::from(usage.in_use() >= in_use);
            if freed > 0 {
                // The bytes may have gone straight to the backend, and others may fit too.
                usage.notify();
                shared.update(|state| state.totals.count_reclaimed(freed));
                self.admit()?;
                self.attempt()?;
                self.end_if_overdue()?;
            }
            self.wait.in_use_at_last_reclaim = in_use;
            self.wait.may_reclaim = freed > 0 && fruitless < FRUITLESS_RECLAIMS;
        }
        Continue(())
    }

    fn fail<T>(&self, status: Status) -> Step<T> {
        let (state, usage) = (&mut *self.shared.state.lock(), &self.shared.usage);
        state.owners.rank_if_due(now());
        let holders = state.owners.largest().take(HOLDERS_NAMED);
        let in_use = usage.in_use();
        Break(Err(Failure::Shortage(Shortage {
            status,
            is_at_limit: self.wait.miss == Some(Miss::Limit),
            reason: self.wait.reason,
            size: self.wait.need.size,
            waited_ns: now().since(self.wait.started),
            in_use,
            under_way: usage.charged().saturating_sub(in_use),
            limit: usage.stated_limit(),
            other_waiters: state.queue.waiters.len() - usize::from(self.wait.slot.is_some()),
            holders: holders.map(|(owner, bytes)| (owner.clone(), bytes)).collect(),
        })))
    }

    fn trace(&self, state: &State, slot: Slot, size: Option<u64>) {
        let (waiting, in_use) = (state.queue.waiters.bytes(), self.shared.usage.in_use());
        state.tracks.record(&self.shared.listing, slot, size, [waiting, in_use]);
    }
}
