//! How a run ends.
//!
//! First it *halts*: it gets its outcome, and from then on no message is handled. Once the rank is
//! quiet, a worker *wraps it up* by releasing every body and scope that is left. Only then do the
//! waiters hear that the run has ended, and only then can the next one start.

use super::admission::refusal;
use super::firing::Owner;
use super::run::Run;
use super::shared::{Farewell, Firing, Leftover, Locked, Phase, Shared, State};
use crate::common::CloseMode;
use crate::error::{Error, Result, Status};
use crate::interceptor::host::Host;
use crate::interceptor::outcome::{Failure, Outcome};
use crate::interceptor::packet::Signal;
use crate::observe::log::{self, Level};
use crate::sync::{Arc, Instant, ThreadId, fail_point};

/// Keeps the present run from ending during a call that is not on a worker.
pub struct Hold<'a, H: Host> {
    shared: &'a Shared<H>,
    pub run: Arc<Run<H>>,
}

impl<H: Host> Drop for Hold<'_, H> {
    fn drop(&mut self) {
        let (mut state, this_thread) = (self.shared.lock(), ThreadId::current());
        if let Some(position) = state.holders.iter().position(|&it| it == this_thread) {
            state.holders.swap_remove(position);
        }
        self.shared.unlock_and_settle(state);
    }
}

/// The functions that take a `run` are for a caller that keeps it from ending meanwhile.
impl<H: Host> Shared<H> {
    /// Holds the present run, if it still handles messages. Unlock before dropping the hold.
    pub fn hold(&self, state: &mut State<H>) -> Option<Hold<'_, H>> {
        let run = state.run.clone().filter(|_| self.phase().handles())?;
        state.holders.push(ThreadId::current());
        Some(Hold { shared: self, run })
    }

    /// Unlocks after a change that may have left the rank quiet, and has a worker look at the run.
    pub fn unlock_and_settle(&self, mut state: Locked<H>) {
        let is_awaited = state.is_destroyed;
        // Nobody polls a closed carrier. Its run needs no more handlers, so this thread can end it.
        let is_abandoned = state.is_closed && !self.has_threads && state.threads[0].is_none();
        if is_abandoned && self.phase() == Phase::Halting && !state.is_held() {
            state.threads[0] = Some(ThreadId::current());
            state.run_queue.clear();
            self.unlock(state);
            self.wrap_up(Instant::NEVER);
            let mut state = self.lock();
            state.threads[0] = None;
            return self.unlock_and_settle(state);
        }
        if state.is_quiet() && (self.plan.is_pipeline || !self.phase().admits()) {
            state.run_queue.wake_any();
        }
        self.unlock(state);
        if is_awaited {
            self.callers_bell.ring();
        }
    }

    /// Stops the run on every rank.
    pub fn stop(&self, run: &Run<H>, how: CloseMode) {
        match how {
            CloseMode::Drain if self.drain() => drop(self.signal_others(run, &Signal::Drain)),
            CloseMode::Drain => {}
            CloseMode::Abort => {
                let error = Status::Cancelled.because(c"the run was aborted");
                self.abort(run, Failure::of_rank(self.rank, error));
            }
        }
    }

    /// Begins a drain on this rank. False if the run was stopping already.
    pub fn drain(&self) -> bool {
        let mut state = self.lock();
        let is_first = self.phase().admits();
        if is_first {
            self.stop_admitting(&mut state, Phase::Draining);
        }
        self.unlock(state);
        is_first
    }

    fn stop_admitting(&self, state: &mut State<H>, phase: Phase) {
        self.set_phase(state, phase);
        let error = refusal(state);
        state.waiters.refuse_posts(&error);
    }

    /// Halts the run on this rank, and tells the host of a failure at once. False if the run had an
    /// outcome already.
    pub fn halt(&self, mut state: Locked<H>, outcome: Outcome) -> bool {
        let Some(hold) = self.hold(&mut state) else { return false };
        state.outcome = Some(outcome.clone());
        self.stop_admitting(&mut state, Phase::Halting);
        self.unlock(state);
        if let Err(failure) = &outcome {
            H::run_failed(&hold.run.options.observer, failure);
        }
        true
    }

    /// Halts the run on every rank, unless it has an outcome already.
    pub fn abort(&self, run: &Run<H>, failure: Failure) {
        if self.halt(self.lock(), Err(failure.clone())) {
            self.announce(run, failure);
        }
    }

    fn announce(&self, run: &Run<H>, failure: Failure) {
        if let Some(link) = &self.link {
            // If the transport fails now, there is no other way to tell anybody.
            let _ =
                link.broadcast(run.stamp, &Signal::End { outcome: Err(failure), for_good: false });
        }
    }

    /// Aborts the run because the host's code has failed in the interceptor at `index`.
    pub fn fail(&self, run: &Run<H>, index: usize, micro_batch: i64, cause: &Error) {
        let (who, rank) = (&self.plan.routes[index], self.rank);
        let error = Status::HostError
            .formatted(format_args!("{who} failed at micro-batch {micro_batch}: {cause}"));
        self.abort(run, Failure { error, cause: cause.status, rank, id: who.id, micro_batch });
    }

    /// Passes on what a call of the transport has returned, and aborts the run if that is an error.
    pub fn abort_if_failed(&self, run: &Run<H>, result: Result<()>) -> Result<()> {
        result.map_err(|cause| {
            let failure = Failure::of_transport(self.rank, &cause);
            self.abort(run, failure.clone());
            failure.error
        })
    }

    pub fn signal_others(&self, run: &Run<H>, signal: &Signal) -> Result<()> {
        let sent = self.link.as_ref().map_or(Ok(()), |link| link.broadcast(run.stamp, signal));
        self.abort_if_failed(run, sent)
    }

    /// Halts the present run on this rank, and refuses later ones. If the cause is this rank's
    /// `own`, it owes the others a farewell. False if it was lost already.
    pub fn lose(&self, mut state: Locked<H>, failure: Failure, own: bool) -> bool {
        if state.lost.is_some() {
            return false;
        }
        state.lost = Some(failure.clone());
        let first_lost_run = state.runs_started + u64::from(!self.phase().handles());
        state.farewell = own.then(|| Farewell { first_lost_run, senders: Vec::new() });
        self.halt(state, Err(failure));
        true
    }

    /// Gives up the present run and all later ones, and tells the other ranks so that none waits.
    pub fn leave(&self, failure: Failure) {
        let mut state = self.lock();
        let _until_all_are_told = self.hold(&mut state);
        self.lose(state, failure, true);
        let mut state = self.lock();
        let (Some(link), Some(failure), Some(farewell)) =
            (&self.link, state.lost.clone(), &mut state.farewell)
        else {
            return;
        };
        if farewell.senders.contains(&ThreadId::current()) {
            return;
        }
        farewell.senders.push(ThreadId::current());
        let first_lost_run = farewell.first_lost_run;
        // An abort on another thread may not have been sent yet, and must come before the farewell.
        let halting = state.run.clone().filter(|run| run.stamp.run < first_lost_run);
        let aborted = halting.zip(state.outcome.clone().and_then(Result::err));
        drop(state);
        if let Some((run, cause)) = aborted {
            self.announce(&run, cause);
        }
        link.send_farewell(first_lost_run, failure);
        self.lock().farewell = None;
    }

    /// For a worker that has met a bug. That may have cost an interceptor, so no run can follow.
    #[cold]
    pub fn give_up(&self, was_wrapping_up: bool) {
        let failure = Failure::of_rank(self.rank, Status::InternalError.into());
        self.leave(failure.clone());
        if was_wrapping_up {
            // A second try might meet the same bug, and so on for ever.
            self.lock().outcome = Some(Err(failure));
            self.conclude();
        }
    }

    /// Releases what a halted run has left, and then ends it. A release can be slow, so this stops at
    /// the deadline, and the next call goes on from there. The rank must be quiet.
    pub fn wrap_up(&self, deadline: Instant) {
        fail_point("wrap up");
        let mut state = self.lock();
        let (Some(run), begun) = (state.run.clone(), state.leftovers.take()) else { return };
        drop(state);
        let mut leftovers = begun.unwrap_or_else(|| self.gather_leftovers(&run));
        while let Some(leftover) = leftovers.pop() {
            release(&run, leftover);
            if !leftovers.is_empty() && deadline.has_passed() {
                self.lock().leftovers = Some(leftovers);
                return;
            }
        }
        self.conclude();
    }

    /// Makes every interceptor ready for the next run. The bodies come first in the order of release,
    /// since they may point into the scopes.
    fn gather_leftovers(&self, run: &Run<H>) -> Vec<Leftover<H::Body>> {
        let scopes = run.accounts.lock().take_all_live();
        let mut leftovers: Vec<_> = scopes.into_iter().rev().map(Leftover::Scope).collect();
        // A body for which no memory is left is released at once.
        let mut keep = |body| {
            if leftovers.try_reserve(1).is_ok() {
                leftovers.push(Leftover::Body(body));
            }
        };
        for inbox in &self.inboxes {
            let mut locked = inbox.lock();
            let (mut actor, mut finished) = (locked.actor.take(), locked.finished.take());
            locked.batch_end = 0;
            while let Some(message) = locked.mailbox.pop_leftover() {
                drop(locked);
                keep(message.body);
                locked = inbox.lock();
            }
            drop(locked);
            while let Some(mut firing) = finished.pop() {
                firing.step.clear(&mut keep);
            }
            if let Some(actor) = &mut actor {
                actor.owed.clear();
                actor.stage.iter_mut().for_each(|stage| stage.clear(&mut keep));
            }
            inbox.lock().actor = actor;
        }
        leftovers
    }

    fn conclude(&self) {
        let mut state = self.lock();
        let (Some(run), Some(outcome)) = (state.run.take(), state.outcome.clone()) else { return };
        self.set_phase(&state, Phase::Idle);
        state.outcomes.count(&outcome);
        state.waiters.announce_end(&Ok(outcome.clone()));
        self.log_end(&run, &outcome);
        self.unlock(state);
        H::run_ended(&run.options.observer, &outcome);
    }

    /// A run that is complete, or that the host has cancelled, is not worth a line.
    fn log_end(&self, run: &Run<H>, outcome: &Outcome) {
        let Err(failure) = outcome else { return };
        let level = match failure.error.status {
            Status::Cancelled => return,
            Status::Closed => Level::Info,
            Status::Stalled => Level::Warning,
            _ => Level::Error,
        };
        let (number, error) = (run.stamp.run, &failure.error);
        log::write(level, &self.listing, format_args!("run {number} has ended: {error}"));
    }

    /// Ends what is left of the last run, and destroys the interceptors. The carrier must be closed,
    /// and nobody may be at work in it.
    pub fn dismantle(&self) {
        self.wrap_up(Instant::NEVER);
        for inbox in &self.inboxes {
            let actor = inbox.lock().actor.take();
            drop(actor);
        }
    }
}

fn release<H: Host>(run: &Run<H>, leftover: Leftover<H::Body>) {
    match leftover {
        Leftover::Body(body) => drop(body),
        Leftover::Scope(micro_batch) => run.release_scope(micro_batch),
    }
}

impl<H: Host> Drop for Shared<H> {
    fn drop(&mut self) {
        self.dismantle();
    }
}

/// A deferred firing keeps its run from ending, as a hold does.
impl<H: Host> Owner<H> for Shared<H> {
    fn count_deferred(&self) {
        self.lock().deferred_firings += 1;
    }

    fn take_back(&self, index: usize, firing: Box<Firing<H>>, result: Result<()>) {
        if let Err(error) = result {
            self.fail(&firing.run, index, firing.micro_batch(), &error);
        }
        let mut state = self.lock();
        let mut inbox = self.inboxes[index].lock();
        inbox.finished.push(firing);
        self.schedule(&mut state.run_queue, index, &mut inbox);
        drop(inbox);
        state.deferred_firings -= 1;
        self.unlock_and_settle(state);
    }
}
