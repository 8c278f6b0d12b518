//! The one way to touch a model's policy.
//!
//! Lock, let the policy decide, set the alarm, unlock, and only then wake workers and run the
//! host's callbacks. After unlocking, the model is used only through a clone made under the lock:
//! the host may by then have seen the outcome and destroyed its handle.

use std::mem;

use smallvec::SmallVec;

use super::instance::Port;
use super::model::{Model, Policy, State};
use super::policy::{Arbiter, ArbiterAccess};
use super::registry::{Referee, Shared};
use crate::sync::{Arc, Instant, MutexGuard, ThreadId};

type Wakes = SmallVec<[Arc<Port>; 16]>;

/// Locks the arbiter when it is first asked for.
pub(super) struct Pools<'a> {
    scheduler: &'a Arc<Shared>,
    guard: Option<MutexGuard<'a, Referee>>,
}

impl ArbiterAccess<Arc<Port>> for Pools<'_> {
    #[inline]
    fn arbiter(&mut self) -> &mut Arbiter<Arc<Port>> {
        &mut self.guard.get_or_insert_with(|| self.scheduler.referee.lock()).arbiter
    }
}

impl Shared {
    /// A transaction on the arbiter alone.
    pub(super) fn arbitrate<R>(&self, action: impl FnOnce(&mut Referee) -> R) -> R {
        let (mut referee, mut wakes) = (self.referee.lock(), Wakes::new());
        let result = action(&mut referee);
        self.conclude(&mut referee, &mut wakes);
        drop(referee);
        wakes.into_iter().for_each(|port| port.wake());
        result
    }

    #[inline]
    fn conclude(&self, referee: &mut Referee, wakes: &mut Wakes) {
        referee.arbiter.settle();
        wakes.extend(referee.arbiter.woken.drain(..));
        if referee.arbiter.needs_sweeping() && !mem::replace(&mut referee.is_sweep_due, true) {
            self.sweeper.set(self.options.turn_timeout.deadline());
        }
    }
}

/// A locked model. It must end with `commit`.
#[must_use]
pub(super) struct Transaction<'a> {
    pub state: MutexGuard<'a, State>,
    pub pools: Pools<'a>,
    model: &'a Model,
}

impl Transaction<'_> {
    /// Tells the policy the time, if it has any use for it.
    #[inline(always)]
    pub fn read_clock(&mut self) {
        if self.state.is_timed {
            self.state.policy.advance(Instant::now(), &mut self.pools);
        }
    }

    #[inline(always)]
    pub fn commit(self) {
        let Self { mut state, pools, model } = self;
        if state.is_timed {
            model.0.alarm.set(state.policy.next_deadline());
        }
        let has_news = state.policy.take_progress() && state.blocked_callers > 0;
        if has_news || pools.guard.is_some() || state.policy.has_output() {
            model.publish(state, pools.guard, has_news);
        }
    }
}

impl Model {
    #[inline(always)]
    pub(super) fn begin(&self) -> Transaction<'_> {
        let pools = Pools { scheduler: &self.0.scheduler, guard: None };
        Transaction { state: self.0.state.lock(), pools, model: self }
    }

    /// A transaction of one step.
    pub(super) fn transact<R>(&self, step: impl FnOnce(&mut Policy, &mut Pools<'_>) -> R) -> R {
        let mut it = self.begin();
        let result = step(&mut it.state.policy, &mut it.pools);
        it.commit();
        result
    }

    #[inline(never)]
    fn publish(
        &self,
        mut state: MutexGuard<'_, State>,
        referee: Option<MutexGuard<'_, Referee>>,
        has_news: bool,
    ) {
        let mut wakes = Wakes::new();
        if let Some(mut referee) = referee {
            self.0.scheduler.conclude(&mut referee, &mut wakes);
        }
        wakes.extend(state.policy.woken.drain(..));
        let outcomes = state.has_outcomes().then(|| Outcomes::claim(&mut state));
        let model = (has_news || outcomes.is_some()).then(|| self.clone());
        drop(state);
        wakes.into_iter().for_each(|port| port.wake());
        let Some(model) = model else { return };
        if has_news {
            model.0.progress.ring();
        }
        if let Some(outcomes) = outcomes {
            outcomes.report(&model);
        }
    }
}

impl State {
    fn has_outcomes(&mut self) -> bool {
        let ended = self.policy.ended();
        !ended.dropped.is_empty() || (!ended.completed.is_empty() && !self.is_completing)
    }
}

/// The callbacks that one thread has undertaken to run.
struct Outcomes {
    dropped: Vec<(usize, crate::error::Status)>,
    /// One thread at a time has any, which keeps them in order.
    completed: Option<Vec<usize>>,
}

impl Outcomes {
    fn claim(state: &mut State) -> Self {
        let ended = state.policy.ended();
        let completes = !ended.completed.is_empty() && !state.is_completing;
        let spare = &mut state.spare_completions;
        let completed = completes.then(|| mem::replace(&mut ended.completed, mem::take(spare)));
        let dropped = mem::take(&mut ended.dropped);
        state.is_completing |= completes;
        state.reporters.push(ThreadId::current());
        Self { dropped, completed }
    }

    fn report(mut self, model: &Model) {
        let callbacks = &model.0.callbacks;
        self.dropped.drain(..).for_each(|(data, reason)| callbacks.dropped(data, reason));
        if let Some(completed) = &mut self.completed {
            completed.drain(..).for_each(|data| callbacks.completed(data));
        }
        let mut state = model.0.state.lock();
        if let Some(spare) = self.completed {
            (state.spare_completions, state.is_completing) = (spare, false);
            // Those that came meanwhile go to the next transaction, or else the timer's. Running
            // them here could keep this thread for as long as the load lasts.
            if !state.policy.ended().completed.is_empty() {
                model.0.alarm.set(Instant::now());
            }
        }
        // The list goes back, so that the next drop allocates nothing.
        if state.policy.ended().dropped.capacity() == 0 {
            state.policy.ended().dropped = self.dropped;
        }
        let this_thread = ThreadId::current();
        if let Some(index) = state.reporters.iter().position(|&it| it == this_thread) {
            state.reporters.swap_remove(index);
        }
        let is_awaited = state.blocked_callers > 0;
        drop(state);
        if is_awaited {
            model.0.progress.ring();
        }
    }
}
