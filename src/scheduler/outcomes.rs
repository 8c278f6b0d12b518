//! Running the host's callbacks for the payloads that have ended, a handful at a time.

use arrayvec::ArrayVec;

use super::model::{Model, State};
use super::policy::Drops;
use crate::error::Status;
use crate::sync::{Instant, ThreadId};

const HANDFUL: usize = 64;

/// The callbacks that one thread has undertaken to run.
#[derive(Default)]
pub(super) struct Outcomes {
    is_claimed: bool,
    drops: Drops,
    /// The bound on its completions. One thread at a time has any, which keeps them in order.
    completions: Option<u64>,
    /// Data, and the reason for a drop.
    in_hand: ArrayVec<(usize, Option<Status>), HANDFUL>,
}

impl Outcomes {
    /// True if there are any, which the caller must then `report`.
    pub fn claim(&mut self, state: &mut State) -> bool {
        if state.policy.has_outcomes() {
            self.claim_all(state);
        }
        self.is_claimed
    }

    fn claim_all(&mut self, state: &mut State) {
        self.drops = state.policy.claim_drops();
        self.completions = state.policy.completions().filter(|_| !state.is_completing);
        state.is_completing |= self.completions.is_some();
        self.fetch(state);
        self.is_claimed = !self.in_hand.is_empty();
        if self.is_claimed {
            state.reporters.push(ThreadId::current());
        }
    }

    fn fetch(&mut self, state: &mut State) {
        self.in_hand.clear();
        // A closed model's load does end, and the model may be gone before the timer comes.
        if !state.policy.is_open() {
            self.completions = self.completions.map(|_| u64::MAX);
        }
        while !self.in_hand.is_full() {
            let dropped = state.policy.next_drop(&mut self.drops).map(|it| (it.0, Some(it.1)));
            let completed = || Some((state.policy.next_completion(self.completions?)?, None));
            let Some(next) = dropped.or_else(completed) else { break };
            self.in_hand.push(next);
        }
    }

    pub fn report(&mut self, model: &Model) {
        let mut state = loop {
            model.0.observe_drops(&self.in_hand);
            for &(data, reason) in &self.in_hand {
                match reason {
                    Some(reason) => model.0.callbacks.dropped(data, reason),
                    None => model.0.callbacks.completed(data),
                }
            }
            let mut state = model.0.state.0.lock();
            self.fetch(&mut state);
            if self.in_hand.is_empty() {
                break state;
            }
        };
        if self.completions.is_some() {
            state.is_completing = false;
            // Those of later arrivals go to the next transaction, or else the timer's. Running them
            // here could keep this thread for as long as the load lasts.
            if state.policy.completions().is_some() {
                state.policy.remind_of_outcomes();
                model.0.alarm.set(Instant::now());
            }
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
