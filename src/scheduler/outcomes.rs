//! Running the host's callbacks for the payloads that have ended.

use std::mem;

use super::model::{Model, State};
use crate::error::Status;
use crate::sync::{Instant, ThreadId};

/// The callbacks that one thread has undertaken to run.
pub(super) struct Outcomes {
    dropped: Vec<(usize, Status)>,
    /// One thread at a time has any, which keeps them in order.
    completed: Option<Vec<usize>>,
}

impl Outcomes {
    #[inline(always)]
    pub fn claim(state: &mut State) -> Option<Self> {
        let ended = state.policy.ended();
        let completes = !ended.completed.is_empty() && !state.is_completing;
        (completes || !ended.dropped.is_empty()).then(|| Self::claim_all(state))
    }

    fn claim_all(state: &mut State) -> Self {
        let ended = state.policy.ended();
        let completes = !ended.completed.is_empty() && !state.is_completing;
        let spare = &mut state.spare_completions;
        let completed = completes.then(|| mem::replace(&mut ended.completed, mem::take(spare)));
        let dropped = mem::take(&mut ended.dropped);
        state.is_completing |= completes;
        state.reporters.push(ThreadId::current());
        Self { dropped, completed }
    }

    pub fn report(mut self, model: &Model) {
        model.0.observe_drops(&self.dropped);
        let callbacks = &model.0.callbacks;
        self.dropped.drain(..).for_each(|(data, reason)| callbacks.dropped(data, reason));
        if let Some(completed) = &mut self.completed {
            completed.drain(..).for_each(|data| callbacks.completed(data));
        }
        let mut state = model.0.state.0.lock();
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
