//! The one way to change a model or the arbiter.
//!
//! A transaction locks, lets the policy decide, sets the alarms and unlocks. Only then does it wake
//! workers and run the host's callbacks. After unlocking, it uses the model only through a clone
//! made under the lock, because the host may by then have seen the outcome and destroyed its handle.
//!
//! A panic in the policy closes the model. What waits is dropped, and every waiter is woken.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use super::outcomes::{Duty, Outcomes};
use super::policy::{Arbiter, ArbiterAccess};
use super::state::{ModelCore, ModelState, SchedulerCore};
use super::waiters;
use super::waker::{Waker, Wakeups};
use crate::error::{Error, Result, Status};
use crate::observe::log::{self, Level};
use crate::sync::atomic::Ordering::AcqRel;
use crate::sync::{Arc, Instant, MutexGuard, panic};

/// The scheduler's arbiter. It is locked when it is first asked for, and stays so until the end of
/// the transaction.
pub struct LazyArbiter<'a> {
    scheduler: &'a SchedulerCore,
    locked: Option<MutexGuard<'a, Arbiter<Arc<Waker>>>>,
}

impl ArbiterAccess<Arc<Waker>> for LazyArbiter<'_> {
    fn arbiter(&mut self) -> &mut Arbiter<Arc<Waker>> {
        self.locked.get_or_insert_with(|| self.scheduler.arbiter.lock())
    }
}

impl LazyArbiter<'_> {
    fn unlock(&mut self, wakeups: &mut Wakeups) {
        let Some(mut arbiter) = self.locked.take() else { return };
        wakeups.take_from(&mut arbiter.woken);
        self.scheduler.alarm.set(arbiter.next_deadline());
        while let Some(waker) = arbiter.overdue.pop() {
            log::write(
                Level::Warning,
                &self.scheduler.listing,
                format_args!("{} lost its turn: its worker stayed away", waker.name()),
            );
        }
    }
}

/// Runs `step` on a model at the present time, and then whatever follows from it.
pub fn transact<R>(
    model: &Arc<ModelCore>,
    duty: Duty,
    step: impl FnOnce(&mut ModelState, &mut LazyArbiter<'_>) -> Result<R>,
) -> Result<R> {
    let now = Instant::now();
    let arbiter = LazyArbiter { scheduler: &model.scheduler, locked: None };
    let mut it = Transaction { model, state: model.state.lock(), arbiter };
    // The step runs even after a panic here, since it may be a release.
    let _ = it.guard(|state, _| state.policy.queue.advance(now));
    let outcome = it.guard(step).and_then(|outcome| outcome);
    it.commit(duty);
    outcome
}

struct Transaction<'a> {
    model: &'a Arc<ModelCore>,
    arbiter: LazyArbiter<'a>,
    state: MutexGuard<'a, ModelState>,
}

impl<'a> Transaction<'a> {
    fn guard<R>(
        &mut self,
        step: impl FnOnce(&mut ModelState, &mut LazyArbiter<'a>) -> R,
    ) -> Result<R> {
        catch_unwind(AssertUnwindSafe(|| step(&mut self.state, &mut self.arbiter)))
            .map_err(|payload| self.abandon(payload))
    }

    fn commit(mut self, duty: Duty) {
        // After a panic, the second try closes the instances and frees their pools.
        let _ = self.settle().or_else(|_| self.settle());
        self.model.alarm.set(self.state.policy.queue.next_deadline());
        let has_wakeups = self.arbiter.locked.is_some() || !self.state.policy.woken.is_empty();
        if has_wakeups || self.state.has_news_for_callers() {
            self.unlock_and_tell(duty);
        }
    }

    fn unlock_and_tell(self, duty: Duty) {
        let (Self { model, mut arbiter, mut state }, mut wakeups) = (self, Wakeups::default());
        arbiter.unlock(&mut wakeups);
        wakeups.take_from(&mut state.policy.woken);
        let outcomes = Outcomes::claim(duty, model, &mut state);
        waiters::end_closes(model, &mut state);
        let mut enqueues = state.enqueues.take_ended();
        let mut closes = state.closes.take_ended();
        let ends_drain = state.is_in_drain && update_busy_models(model, &mut state);
        let model = (outcomes.is_some() || ends_drain).then(|| model.clone());
        drop(state);

        wakeups.wake(&mut [&mut enqueues, &mut closes]);
        let Some(model) = model else { return };
        if ends_drain {
            end_drain(&model.scheduler);
        }
        if let Some(outcomes) = outcomes {
            outcomes.run(&model);
        }
    }

    /// Brings the waiting enqueues, the offers and the grants in line with the changes.
    fn settle(&mut self) -> Result<()> {
        let model = self.model;
        self.guard(|state, arbiter| {
            state.policy.react(arbiter);
            while waiters::admit(model, state) {
                state.policy.react(arbiter);
            }
            if let Some(arbiter) = &mut arbiter.locked {
                arbiter.settle(state.policy.queue.now());
            }
        })
    }

    #[cold]
    fn abandon(&mut self, payload: Box<dyn Any + Send>) -> Error {
        let text = panic::describe(&*payload);
        log::write(
            Level::Error,
            &self.model.listing,
            format_args!("a bug in Weir closed it: {text}"),
        );
        let ModelState { policy, spare_leases, .. } = &mut *self.state;
        // Should this fail too, the commit still reports and wakes as far as it got.
        let _ = catch_unwind(AssertUnwindSafe(|| {
            self.arbiter.locked.iter_mut().for_each(|arbiter| arbiter.repair());
            policy.abandon(spare_leases.iter_mut().map(|lease| &mut lease.contents));
        }));
        Status::InternalError.formatted(format_args!("a bug in Weir closed the model: {text}"))
    }
}

/// A transaction on the arbiter alone.
pub fn arbitrate<R>(
    scheduler: &SchedulerCore,
    step: impl FnOnce(&mut Arbiter<Arc<Waker>>) -> R,
) -> R {
    let (mut lazy, now) = (LazyArbiter { scheduler, locked: None }, Instant::now());
    let (arbiter, mut wakeups) = (lazy.arbiter(), Wakeups::default());
    let outcome = catch_unwind(AssertUnwindSafe(|| (step(arbiter), arbiter.settle(now)).0));
    if outcome.is_err() {
        arbiter.repair();
        arbiter.settle(now);
    }
    lazy.unlock(&mut wakeups);
    wakeups.wake(&mut []);
    outcome.unwrap_or_else(|payload| resume_unwind(payload))
}

/// True if this was the last model of a draining scheduler that had work.
fn update_busy_models(model: &ModelCore, state: &mut ModelState) -> bool {
    let (busy_models, is_busy) = (&model.scheduler.busy_models, state.policy.has_work());
    // AcqRel: pairs with every other change of the count, so whoever takes it to 0 comes last.
    match (std::mem::replace(&mut state.is_counted_as_busy, is_busy), is_busy) {
        (false, true) => _ = busy_models.fetch_add(1, AcqRel),
        (true, false) => return busy_models.fetch_sub(1, AcqRel) == 1,
        _ => {}
    }
    false
}

/// No batch is left that could make a nested call, so the models need not stay open for one.
pub fn end_drain(scheduler: &SchedulerCore) {
    for model in scheduler.models() {
        let _ = transact(&model, Duty::Drops, |state, _| {
            state.policy.stop_lingering();
            state.is_in_drain = state.is_counted_as_busy;
            Ok(())
        });
    }
}
