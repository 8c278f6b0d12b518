//! Runs the host's callbacks for the payloads that have ended, with no lock held.
//!
//! A callback may be slow, so a call runs only those that it has caused: a cancel runs its own drop,
//! and a release the completions that are due. Expiries, payloads that gave way to another tenant's,
//! and whatever a close has no time left for, are run on the timer's threads.

use super::policy::Drops;
use super::report;
use super::state::{ModelCore, ModelState};
use super::waiters;
use crate::error::Status;
use crate::sync::{Instant, ThreadId, timer};

/// Which callbacks a call runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    /// None, for a call that must not block. It has started the timer.
    Nothing,
    /// Those of the payloads that it drops, and the completions that these were holding up.
    Drops,
    /// The completions too, whether or not it drops anything.
    Completions,
    /// All that are due, until this time.
    AllUntil(Instant),
}

/// The callbacks that one thread has undertaken to run.
pub struct Outcomes {
    duty: Duty,
    drops: Drops,
    /// Only one thread at a time runs completions, which keeps them in order. It leaves out the
    /// payloads from this serial on, or it could be kept for as long as the load lasts.
    completions_before: Option<u64>,
}

impl Outcomes {
    /// If there are any, the caller must unlock and `run` them.
    pub fn claim(duty: Duty, model: &ModelCore, state: &mut ModelState) -> Option<Self> {
        let queue = &mut state.policy.queue;
        let drops = queue.claim_drops();
        if duty == Duty::Nothing {
            queue.unclaim(drops.unwrap_or_default());
            leave_the_rest_to_the_timer(model, state);
            return None;
        }
        let completes = (duty != Duty::Drops || drops.is_some())
            && !state.is_completing
            && queue.has_completion();
        let takes_unclaimed = matches!(duty, Duty::AllUntil(_)) && queue.has_unclaimed_drops();
        let completions_before = completes.then_some(queue.next_serial);
        state.is_completing |= completes;
        if !takes_unclaimed {
            leave_the_rest_to_the_timer(model, state);
        }
        (drops.is_some() || completes || takes_unclaimed).then(|| {
            state.callback_threads.push(ThreadId::current());
            Self { duty, drops: drops.unwrap_or_default(), completions_before }
        })
    }

    pub fn run(mut self, model: &ModelCore) {
        let mut drops = report::DropCounts::default();
        let mut state = model.state.lock();
        while let Some((data, reason)) = self.next(&mut state) {
            drop(state);
            match reason {
                Some(reason) => model.callbacks.dropped(data, reason),
                None => model.callbacks.completed(data),
            }
            drops.add(reason);
            let is_late = matches!(self.duty, Duty::AllUntil(deadline) if deadline.has_passed());
            let can_leave = is_late && timer::start().is_ok();
            state = model.state.lock();
            if can_leave && !state.is_destroyed {
                break;
            }
        }
        drops.report(model);
        state.policy.queue.unclaim(self.drops);
        state.is_completing &= self.completions_before.is_none();
        let threads = &mut state.callback_threads;
        if let Some(index) = threads.iter().position(|&it| it == ThreadId::current()) {
            threads.swap_remove(index);
        }
        leave_the_rest_to_the_timer(model, &state);
        waiters::end_closes(model, &mut state);
        let ended = state.closes.take_ended();
        drop(state);
        ended.into_iter().for_each(|ended| ended.notify_own());
    }

    /// A payload's data, and the reason if it was dropped.
    fn next(&mut self, state: &mut ModelState) -> Option<(usize, Option<Status>)> {
        let queue = &mut state.policy.queue;
        let takes_unclaimed = matches!(self.duty, Duty::AllUntil(_));
        let dropped = queue.next_drop(&mut self.drops);
        let dropped = dropped.or_else(|| takes_unclaimed.then(|| queue.next_unclaimed_drop())?);
        dropped.map(|(data, reason)| (data, Some(reason))).or_else(|| {
            let bound = self.completions_before?;
            Some((queue.next_completion(if state.is_destroyed { u64::MAX } else { bound })?, None))
        })
    }
}

fn leave_the_rest_to_the_timer(model: &ModelCore, state: &ModelState) {
    let queue = &state.policy.queue;
    if queue.has_unclaimed_drops() || (queue.has_completion() && !state.is_completing) {
        model.callback_alarm.set(queue.now());
    }
}
