//! The callback form: a wait whose steps the timer takes, in place of a blocked thread.
//!
//! Between steps the wait lies in `State::callbacks`, with the time of its next step as its
//! deadline. An alarm takes the wait out when that is due, steps without the lock, and then puts it
//! back or ends it. A cancel or a close ends a wait that lies there at once. If an alarm has it,
//! they leave word, and the alarm ends it.
//!
//! Slow host code must not delay other requests' timeouts. So `done` runs on another thread than
//! the alarm, and of the allocator's few alarms one always stays out of the backend.

use std::mem;
use std::ops::ControlFlow::{Break, Continue};

use super::account::Account;
use super::backend::{Backend, Block};
use super::failure::{Failure, Outcome};
use super::policy::wait_queue::Action;
use super::retry::{Retry, Step};
use super::shared::{Shared, State};
use super::wait::{CallbackWait, now};
use crate::common::arena::Slot;
use crate::common::callbacks::Callback;
use crate::common::waits::{WaitId, Waiter};
use crate::error::{Error, Result, Status};
use crate::sync::{Instant, timer};

const CANCELLED: Error = Status::Cancelled.because(c"the request was cancelled");

impl<B: Backend> Retry<'_, B> {
    /// Hands the request to the timer. `accepted` gets its id before `done` can run. Returns the
    /// outcome instead if the request ends without waiting, and then drops `done`.
    pub fn hand_to_timer(
        mut self,
        accepted: impl FnOnce(WaitId),
        done: impl FnOnce(Outcome) + Send + 'static,
    ) -> Option<Outcome> {
        let outcome = match self.catch_panic(Self::prepare) {
            Break(outcome) => outcome,
            Continue(()) => match self.start_waiting(accepted, done) {
                Ok(()) => return None,
                Err(failure) => self.without_waiting(failure),
            },
        };
        self.finish(&outcome);
        Some(outcome)
    }

    /// This is where a wait takes all the memory that it will need.
    fn start_waiting(
        &mut self,
        accepted: impl FnOnce(WaitId),
        done: impl FnOnce(Outcome) + Send + 'static,
    ) -> Result<(), Failure> {
        let callback = Callback::new(done)?;
        timer::start()?;
        self.shared.locked(|state| self.add_callback(state, callback).map(accepted))?
    }

    fn add_callback(
        &mut self,
        state: &mut State,
        callback: Callback<Outcome>,
    ) -> Result<WaitId, Failure> {
        state.callbacks.make_room()?;
        let slot = self.join(state)?;
        let deadline = match self.next_action(state, None) {
            Continue(Action::SleepUntil(time)) => time,
            _ => Instant::ZERO,
        };
        let wait = Some(self.wait.clone());
        let wait = CallbackWait { wait, was_woken: false, was_cancelled: false };
        let id = state.callbacks.add(wait, Waiter::Callback { callback, deadline });
        state.queue.waiters.tag_mut(slot).callback = Some(id);
        Ok(id)
    }

    /// Ends the wait. Its callback runs once the lock is released.
    fn end(&self, state: &mut State, id: WaitId, outcome: Outcome) {
        self.count(state, &outcome);
        // This comes before leaving, so that a panic in the queue cannot lose the callback.
        state.callbacks.end(id, outcome);
        self.leave(state);
    }

    /// After a step, puts the wait back or ends it. Returns a block that came too late instead.
    fn after_step(&self, state: &mut State, id: WaitId, step: Step<Instant>) -> Option<Block> {
        let entry = state.callbacks.get_mut(id).expect("only its alarm ends a wait during a step");
        match step {
            Break(Ok(block)) if entry.was_cancelled => return Some(block),
            _ if entry.was_cancelled => self.end(state, id, Err(CANCELLED.into())),
            Break(outcome) => self.end(state, id, outcome),
            Continue(time) => {
                entry.wait = Some(self.wait.clone());
                let time = if mem::take(&mut entry.was_woken) { Instant::ZERO } else { time };
                state.callbacks.set_deadline(id, time);
            }
        }
        self.shared.advance(state);
        None
    }

    fn give_back(&self, block: Block) {
        let (shared, need, owner) = (self.shared, self.wait.need, self.wait.owner.as_deref());
        if shared.free(block, need, owner).is_err() && owner.is_some_and(Account::is_destroyed) {
            // The owner's reservations pass to the allocator under the lock, perhaps right now.
            drop(shared.state.lock());
            // This fails only if the host has released bytes that it did not have.
            let _ = shared.free(block, need, None);
        }
    }
}

impl<B: Backend> Shared<B> {
    /// The action of each alarm: takes one step for the wait that has been due the longest.
    pub fn take_due_step(&self, alarm: usize) {
        let taken = self.locked(|state| {
            let id = state.callbacks.first_overdue(now())?;
            state.callbacks.set_deadline(id, Instant::NEVER);
            let wait = state.callbacks.get_mut(id)?.wait.take()?;
            state.busy_alarms[alarm] = true;
            // One alarm must be left for the waiter that has the turn, and one for timeouts.
            let idle_alarms = state.busy_alarms.iter().filter(|is_busy| !**is_busy).count();
            Some((id, wait, idle_alarms >= 2))
        });
        let Ok(Some((id, wait, may_act_out_of_turn))) = taken else { return };
        let mut retry = Retry { shared: self, wait };
        let step = retry.catch_panic(|retry| retry.step(may_act_out_of_turn));
        // An alarm has no time to spare, so the callback is left to another thread.
        let after = |step| self.locked_by(Instant::ZERO, |state| retry.after_step(state, id, step));
        if let Ok(Some(too_late)) = after(step) {
            retry.give_back(too_late);
            let _ = after(Continue(Instant::NEVER));
        }
        let _ = self.locked(|state| state.busy_alarms[alarm] = false);
    }

    pub fn cancel(&self, state: &mut State, id: WaitId) -> Result<()> {
        let Some(entry) = state.callbacks.get_mut(id).filter(|entry| !entry.was_cancelled) else {
            return Err(Status::NotFound.because(c"no request with this ticket is waiting"));
        };
        entry.was_cancelled = true;
        if let Some(wait) = entry.wait.take() {
            Retry { shared: self, wait }.end(state, id, Err(CANCELLED.into()));
            self.advance(state);
        }
        Ok(())
    }

    /// Ends a waiter that `admit` now refuses, or wakes whoever takes its steps to find that out.
    pub fn interrupt(&self, state: &mut State, slot: Slot) {
        let id = state.queue.waiters[slot].tag.callback;
        match id.and_then(|id| Some((id, state.callbacks.get_mut(id)?.wait.take()?))) {
            Some((id, wait)) => {
                let failure = self.admit(wait.request()).expect_err("the waiter is refused");
                Retry { shared: self, wait }.end(state, id, Err(failure));
            }
            None => {
                state.queue.step_aside(slot);
                self.wake(state, slot);
            }
        }
    }
}
