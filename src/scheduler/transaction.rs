//! The one way to touch a model's policy.
//!
//! Lock, let the policy decide, set the alarm, unlock, and only then wake workers and run the
//! host's callbacks. After unlocking, the model is used only through a clone made under the lock:
//! the host may by then have seen the outcome and destroyed its handle.
//!
//! A panic in the policy closes the model. What waits is dropped, and every waiter is woken.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::group::{Group, Seat};
use super::model::{self, Locked, Model, Policy, State};
use super::outcomes::Outcomes;
use super::policy::{Arbiter, ArbiterAccess};
use super::port::{Port, Wakes};
use crate::error::{Error, Result, Status};
use crate::observe::log::{self, Level};
use crate::sync::{Arc, Instant};

/// The model's group, if that is locked too.
#[derive(Default)]
pub(super) struct Pools<'a> {
    pub seat: Option<Seat<'a>>,
    /// Whether it is left unlocked on purpose, and not just because nothing needs it.
    is_withheld: bool,
}

impl ArbiterAccess<Arc<Port>> for Pools<'_> {
    fn is_at_hand(&self) -> bool {
        !self.is_withheld
    }

    fn arbiter(&mut self) -> &mut Arbiter<Arc<Port>> {
        self.seat.as_mut().expect("the arbiter is locked for an instance with needs").arbiter()
    }
}

impl<'a> Pools<'a> {
    /// Takes the seat, and brings the model's claims through any mergers that it has not seen.
    fn join(&mut self, seat: Seat<'a>, group: &Group, state: &mut State) {
        if group.mergers().next().is_some() {
            for merger in group.mergers().skip(state.mergers_seen) {
                state.policy.renumber_claims(&merger.claims);
                state.mergers_seen += 1;
            }
        }
        (self.seat, self.is_withheld) = (Some(seat), false);
    }

    fn try_join(&mut self, group: &'a Group, state: &mut State) -> bool {
        let Some(seat) = group.try_lock() else { return false };
        self.join(seat, group, state);
        true
    }
}

/// A locked model. If it changes anything, it must end with a commit.
#[must_use]
pub(super) struct Transaction<'a> {
    pub pools: Pools<'a>,
    pub state: Locked<'a>,
    model: &'a Model,
}

impl<'a> Transaction<'a> {
    /// Also locks the model's group, if it has one. The model is unlocked for any wait.
    pub fn with_arbiter(mut self) -> Self {
        let Some(group) = self.missing_group() else { return self };
        if self.pools.try_join(group, &mut self.state) {
            return self;
        }
        let model = self.model;
        drop(self);
        let seat = group.lock();
        let mut it = model.begin();
        it.pools.join(seat, group, &mut it.state);
        it
    }

    fn missing_group(&self) -> Option<&'a Group> {
        self.model.0.group.get().filter(|_| self.pools.seat.is_none()).map(|group| &**group)
    }

    /// Runs a step of the policy.
    pub fn run<R>(
        &mut self,
        step: impl FnOnce(&mut State, &mut Pools<'a>) -> Result<R>,
    ) -> Result<R> {
        match catch_unwind(AssertUnwindSafe(|| step(&mut self.state, &mut self.pools))) {
            Ok(outcome) => outcome,
            Err(panic) => Err(self.model.abandon(&mut self.state, &mut self.pools, panic)),
        }
    }

    pub fn commit(self) {
        self.commit_as(true);
    }

    /// Rather than wait for the arbiter, leaves the claims to the workers or the timer.
    pub fn commit_without_waiting(self) {
        self.commit_as(false);
    }

    pub fn commit_as(mut self, may_wait: bool) {
        if self.pools.seat.is_none() && !self.state.has_news() && self.state.policy.woken.is_empty()
        {
            return self.model.set_alarm(&self.state);
        }
        let missing = self.missing_group().filter(|_| self.state.policy.is_stirred());
        if let Some(group) = missing {
            let must_have_it = may_wait || self.state.policy.is_draining();
            // Where the pools have room for all, a claim can as well wait for its worker.
            let wants_it = must_have_it || group.is_contended();
            self.pools.is_withheld = !(wants_it && self.pools.try_join(group, &mut self.state));
            if self.pools.is_withheld && must_have_it {
                return self.conclude_after_waiting();
            }
        }
        match self.settle() {
            Ok(()) => self.publish(),
            Err(_) => self.conclude_after_waiting(),
        }
    }

    #[cold]
    fn conclude_after_waiting(mut self) {
        // Before the model is unlocked, since a cancel runs its own callback.
        let (model, mut outcomes) = (self.model.clone(), Outcomes::default());
        let has_outcomes = outcomes.claim(&mut self.state);
        self = self.with_arbiter();
        if self.settle().is_err() {
            let _ = self.settle();
        }
        self.publish();
        if has_outcomes {
            outcomes.report(&model);
        }
    }

    /// Brings the offers and the grants in line with the changes.
    fn settle(&mut self) -> Result<()> {
        let (model, missing) = (self.model, self.missing_group());
        self.run(|state, pools| {
            while state.policy.is_stirred() && !state.policy.react(pools) {
                if !missing.is_some_and(|group| pools.try_join(group, state)) {
                    model.0.alarm.set(Instant::now());
                    break;
                }
            }
            if let Some(seat) = &mut pools.seat {
                seat.arbiter().settle();
                let is_short = state.policy.is_short_of_pools(seat.arbiter());
                state.policy.set_short_of_pools(is_short, Instant::now);
            }
            Ok(())
        })
    }

    fn publish(self) {
        let (Self { pools, mut state, model }, mut wakes) = (self, Wakes::default());
        if let Some(seat) = pools.seat {
            seat.leave(&mut wakes);
        }
        model.set_alarm(&state);
        wakes.take_all(&mut state.policy.woken);
        let has_progress = state.blocked_callers > 0 && state.policy.take_progress();
        let mut outcomes = Outcomes::default();
        let has_outcomes = outcomes.claim(&mut state);
        let model = (has_progress || has_outcomes).then(|| model.clone());
        drop(state);
        wakes.wake();
        let Some(model) = model else { return };
        if has_progress {
            model.0.progress.ring();
        }
        if has_outcomes {
            outcomes.report(&model);
        }
    }
}

impl State {
    /// Whether a commit may have anybody to tell.
    pub fn has_news(&self) -> bool {
        self.policy.is_stirred() || self.policy.has_outcomes() || self.blocked_callers > 0
    }
}

impl Model {
    pub(super) fn begin(&self) -> Transaction<'_> {
        self.resume(self.0.state.0.lock())
    }

    pub(super) fn resume<'a>(&'a self, state: Locked<'a>) -> Transaction<'a> {
        Transaction { state, pools: Pools::default(), model: self }
    }

    pub(super) fn set_alarm(&self, state: &State) {
        if state.pace.is_timed {
            self.0.alarm.set(state.policy.next_deadline());
        }
    }

    /// A transaction of one step, which needs no arbiter.
    pub(super) fn change(&self, step: &mut dyn FnMut(&mut Policy) -> Result<()>) -> Result<()> {
        Self::complete(self.begin(), &mut |policy, _| step(policy))
    }

    /// A transaction of one step, with the arbiter at hand.
    pub(super) fn transact(&self, step: &mut Step<'_>) -> Result<()> {
        Self::complete(self.begin().with_arbiter(), step)
    }

    fn complete(mut it: Transaction<'_>, step: &mut Step<'_>) -> Result<()> {
        let outcome = it.run(|state, pools| {
            state.keep_time(false);
            step(&mut state.policy, pools)
        });
        it.commit();
        outcome
    }

    #[cold]
    pub(super) fn abandon(
        &self,
        state: &mut State,
        pools: &mut Pools<'_>,
        panic: Box<dyn Any + Send>,
    ) -> Error {
        let text = crate::sync::panic::describe(&*panic);
        log::write(Level::Error, &self.0.listing, format_args!("a bug in Weir closed it: {text}"));
        let State { policy, spare_leases, .. } = state;
        // Should this fail too, the commit still reports and wakes as far as it got.
        let _ = catch_unwind(AssertUnwindSafe(|| {
            if let Some(seat) = &mut pools.seat {
                seat.arbiter().repair();
            }
            policy.abandon(&mut spare_leases.iter_mut().map(|lease| &mut lease.taken));
        }));
        Status::InternalError.formatted(format_args!("a bug in Weir closed the model: {text}"))
    }
}

impl model::Shared {
    /// Locks the model and its group, for a reader that will change nothing.
    pub(super) fn lock_to_read(&self) -> (Option<Seat<'_>>, Locked<'_>) {
        let (group, mut pools) = (self.group.get(), Pools::default());
        let seat = group.map(|group| group.lock());
        let mut state = self.state.0.lock();
        if let Some((seat, group)) = seat.zip(group) {
            pools.join(seat, group, &mut state);
        }
        (pools.seat, state)
    }
}

type Step<'a> = dyn FnMut(&mut Policy, &mut Pools<'_>) -> Result<()> + 'a;
