//! The host's waits for the end of a run, and its polls.
//!
//! A carrier without threads moves only while a caller lends it a thread. So a caller that waits
//! there runs handlers meanwhile, one time slice after another. It begins no call of a handler once
//! its own deadline has passed.

use super::context::Handlers;
use super::handle::{CLOSED, Carrier};
use super::shared::{State, TIME_SLICE, now};
use super::waiters::{NOT_ENDED, Ticket, ticket_of_end};
use crate::bail;
use crate::common::callbacks::{Callback, Callbacks};
use crate::common::waits::{self, Waiter};
use crate::error::{Result, Status};
use crate::interceptor::outcome::Outcome;
use crate::sync::{Bell, Instant, ThreadId, Timeout, timer};

impl<H: Handlers> Carrier<H> {
    /// Waits for the end of the latest run, which may have come already.
    pub fn wait(&self, timeout: Timeout) -> Result<Outcome> {
        let (this, deadline) = (self.clone(), timeout.deadline());
        let (shared, bell) = (&this.0.shared, &this.0.shared.callers_bell);
        let mut state = shared.lock();
        if let Some(outcome) = outcome_if_ended(&state)? {
            return Ok(outcome);
        }
        if timeout.waits() && state.is_in_a_callback() {
            bail!(InvalidState, "a carrier's own callback cannot wait for its run");
        }
        state.waiters.ends.make_room()?;
        let id = state.waiters.ends.add((), Waiter::Thread(bell.clone()));
        drop(state);
        this.block(bell, deadline, !shared.has_threads, |state, is_overdue| {
            if is_overdue {
                state.waiters.ends.end(id, Err(NOT_ENDED));
            }
            state.waiters.ends.collect(id)
        })
    }

    /// The callback form of `wait`, which runs no handlers. `issue` gets the ticket before `done`
    /// can run.
    pub fn wait_async(
        &self,
        timeout: Timeout,
        issue: impl FnOnce(Ticket),
        done: impl FnOnce(Result<Outcome>) + Send + 'static,
    ) -> Result<()> {
        let shared = self.0.shared.clone();
        let (waiter, deadline) = callback_waiter(timeout, done)?;
        let mut state = shared.lock();
        let outcome = outcome_if_ended(&state)?;
        if outcome.is_none() && !timeout.waits() {
            return Err(NOT_ENDED);
        }
        state.waiters.ends.make_room()?;
        let id = state.waiters.ends.add((), waiter);
        issue(ticket_of_end(id));
        match outcome {
            Some(outcome) => drop(state.waiters.ends.end(id, Ok(outcome))),
            None => shared.timeouts.set(deadline),
        }
        shared.unlock(state);
        Ok(())
    }

    /// Ends the wait of any callback form.
    pub fn cancel(&self, ticket: Ticket) -> Result<()> {
        let shared = self.0.shared.clone();
        let mut state = shared.lock();
        if !state.waiters.cancel(ticket) {
            return Err(Status::NotFound.because(c"that wait has ended already"));
        }
        shared.unlock(state);
        Ok(())
    }

    /// For a carrier without threads: waits until there is work, and does a time slice of it.
    pub fn poll(&self, timeout: Timeout) -> Result<()> {
        let (this, deadline) = (self.clone(), timeout.deadline());
        let (shared, bell) = (&this.0.shared, &this.0.shared.callers_bell);
        if shared.has_threads {
            bail!(InvalidState, "only a carrier without threads can be polled");
        }
        loop {
            let rings = bell.listen();
            if this.lend_thread(deadline) {
                return Ok(());
            }
            let state = shared.lock();
            if state.is_closed {
                return Err(CLOSED);
            }
            if timeout.waits() && state.is_in_a_callback() {
                bail!(InvalidState, "a carrier's own callback cannot poll it");
            }
            drop(state);
            if timeout.waits() {
                Callbacks::run_deferred_by(deadline);
            }
            if deadline.has_passed() || !bell.wait(rings, deadline) {
                return Err(Status::Timeout.because(c"no message is ready"));
            }
        }
    }

    /// Blocks until `collect` has the outcome of a wait that was added with `bell`. When its second
    /// argument is true, the deadline has passed, and it must end that wait.
    pub(super) fn block<R>(
        &self,
        bell: &Bell,
        deadline: Instant,
        runs_handlers: bool,
        mut collect: impl FnMut(&mut State<H>, bool) -> Option<R>,
    ) -> R {
        let mut collect = |is_overdue| {
            let mut state = self.0.shared.lock();
            let outcome = collect(&mut state, is_overdue);
            self.0.shared.unlock(state);
            outcome
        };
        if !runs_handlers {
            return waits::block(bell, deadline, collect);
        }
        loop {
            // Even a call that must not wait does some work, so that a loop of such calls ends.
            let rings = bell.listen();
            self.lend_thread(deadline);
            if deadline != Instant::ZERO {
                Callbacks::run_deferred_by(deadline);
            }
            if let Some(outcome) = collect(deadline.has_passed()) {
                return outcome;
            }
            bell.wait(rings, deadline);
            if let Some(outcome) = collect(deadline.has_passed()) {
                return outcome;
            }
        }
    }

    /// Lends this thread to the worker for a time slice, or until `deadline` if that comes first. A
    /// deadline of zero means no waiting, so it does not shorten the slice. False if there was no
    /// work, or another caller is at it. The callers' bell rings when either changes.
    fn lend_thread(&self, deadline: Instant) -> bool {
        let shared = &*self.0.shared;
        let slice_ends = now().after(TIME_SLICE);
        let ends = if deadline == Instant::ZERO { slice_ends } else { slice_ends.min(deadline) };
        let mut state = shared.lock();
        let worker = state.threads[0].is_none().then(|| self.0.worker.lock().take());
        let Some(Some(mut worker)) = worker else {
            state.awaits_ready = true;
            return false;
        };
        let this_thread = Some(ThreadId::current());
        (state.threads[0], state.loop_thread) = (this_thread, this_thread);
        state.lender_deadline = deadline;
        let (mut state, has_worked) = worker.work_until(shared, state, ends);
        *self.0.worker.lock() = Some(worker);
        state.threads[0] = None;
        state.awaits_ready |= !has_worked;
        if state.is_closed {
            shared.unlock_and_settle(state)
        } else {
            shared.unlock(state)
        }
        has_worked
    }
}

/// The outcome of the latest run, or `None` if a caller must wait for it.
fn outcome_if_ended<H: Handlers>(state: &State<H>) -> Result<Option<Outcome>> {
    if state.run.is_none() && state.outcome.is_some() {
        return Ok(state.outcome.clone());
    }
    if state.is_closed {
        return Err(CLOSED);
    }
    if state.run.is_none() {
        bail!(InvalidState, "no run has been started");
    }
    Ok(None)
}

/// Takes all that a callback's wait needs and could fail to get, before anything has changed.
pub(super) fn callback_waiter<R: Send + 'static>(
    timeout: Timeout,
    done: impl FnOnce(R) + Send + 'static,
) -> Result<(Waiter<R>, Instant)> {
    if timeout.waits() && timeout != Timeout::FOREVER {
        timer::start()?;
    }
    let deadline = timeout.deadline();
    Ok((Waiter::Callback { callback: Callback::new(done)?, deadline }, deadline))
}
