//! The ways in which a run ends, and what a quiet rank does about them.

use super::actor::Actor;
use super::core::{Core, Hold, Locked, Phase};
use super::judge::Report;
use super::run::Run;
use crate::common::CloseMode;
use crate::error::{Error, Status};
use crate::interceptor::builtin::UNLIMITED;
use crate::interceptor::transport::Signal;
use crate::interceptor::{Failure, Host, Outcome};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::{Arc, ThreadId, fail_point};

/// A stall report names this many nodes of each rank, and counts the rest.
pub(super) const MOST_NODES_NAMED: usize = 200;

/// Work for the last thread to find a rank quiet. It is busy meanwhile, so chores never overlap.
pub(super) enum Chore {
    Tell(Signal),
    WrapUp,
}

/// One that has not been sent in full. Whoever closes meanwhile sends it too, because the host may
/// take the links down as soon as any close returns.
pub(super) struct Farewell {
    first_lost: u64,
    /// The threads that are sending it, whose send callback may close again.
    speakers: Vec<ThreadId>,
}

impl<H: Host> Core<H> {
    pub(super) fn find_chore(&self, state: &mut Locked<H>) -> Option<Chore> {
        let phase = self.phase();
        if !state.is_quiet() || phase == Phase::IDLE {
            return None;
        }
        if phase == Phase::HALTING {
            return Some(Chore::WrapUp);
        }
        if std::mem::take(&mut state.is_asked) {
            return Some(Chore::Tell(self.answer(phase)));
        }
        let report = self.report(state.run.as_ref()?, phase);
        // Such a report could decide nothing, and a later one will replace it.
        if report.is_open && !report.is_complete {
            return None;
        }
        let is_news = state.reported.replace(report) != Some(report);
        is_news.then_some(Chore::Tell(Signal::Quiet(report)))
    }

    pub(super) fn do_chore(&self, run: &Run<H>, chore: Chore) {
        match chore {
            Chore::Tell(signal) => self.signal(run, 0, signal),
            Chore::WrapUp => self.wrap_up(run),
        }
    }

    pub(super) fn sinks_with_goal(&self, micro_batches: u64) -> impl Iterator<Item = usize> {
        let goal = move |index: usize| self.plan.routes[index].goal.given(micro_batches);
        self.plan.sinks.iter().copied().filter(move |&index| goal(index) != UNLIMITED)
    }

    fn report(&self, run: &Run<H>, phase: Phase) -> Report {
        let has_room = |&index: &usize| {
            self.plan.routes[index].rank == self.rank && self.mailboxes[index].has_room()
        };
        let is_short = |index: usize| {
            let look = |actor: &Actor<H>| {
                actor.shell.as_ref().is_some_and(|it| it.flow.is_short_of_goal())
            };
            self.mailboxes[index].inspect(|actor| look(actor)) == Some(true)
        };
        let is_open = self.plan.awaits_posts(self.rank) || self.plan.serving.iter().any(has_room);
        Report {
            // Relaxed: whoever changed it has since unlocked the state, as the rank is quiet.
            balance: run.balance.load(Relaxed),
            is_open: is_open && phase.admits(),
            is_complete: run.has_goal && !self.sinks_with_goal(run.micro_batches).any(is_short),
            is_draining: !phase.admits(),
        }
    }

    /// A drain gives up the goals, and the micro-batches that it cuts in half. It does not give up
    /// what the host has submitted.
    fn answer(&self, phase: Phase) -> Signal {
        let (mut unfinished, mut waits, mut waiting) = (false, String::new(), 0);
        let keeps_work = phase.admits() || !self.plan.serving.is_empty();
        for mailbox in &self.mailboxes {
            mailbox.inspect(|actor| {
                let Some(flow) = actor.shell.as_ref().map(|shell| &shell.flow) else { return };
                unfinished |= phase.admits() && flow.is_short_of_goal();
                unfinished |= keeps_work && flow.holds_work();
                let awaited = flow.awaited();
                waiting += usize::from(!awaited.is_empty());
                if !awaited.is_empty() && waiting <= MOST_NODES_NAMED {
                    waits += &format!("\n  {} waits for {}", *actor.node, awaited.join(", and "));
                }
            });
        }
        if waiting > MOST_NODES_NAMED {
            waits += &format!("\n  and {} more nodes wait", waiting - MOST_NODES_NAMED);
        }
        Signal::Answer { unfinished, waits }
    }

    pub fn blame(&self, index: usize, micro_batch: i64, cause: &Error) -> Failure {
        let (who, id) = (&self.plan.routes[index], self.plan.routes[index].id);
        let error = Status::HostError
            .formatted(format_args!("{who} failed at micro-batch {micro_batch}: {cause}"));
        Failure { error, cause: cause.status, rank: self.rank, id, micro_batch }
    }

    /// Like `abort` and `halt`, this is for a caller that keeps `run` from ending meanwhile.
    pub(super) fn stop(&self, run: &Run<H>, how: CloseMode) {
        match how {
            CloseMode::Drain if self.drain() => drop(self.signal_others(run, &Signal::Drain)),
            CloseMode::Drain => {}
            CloseMode::Abort => {
                let error = Status::Cancelled.because(c"the run was aborted");
                self.abort(run, Failure::of_rank(self.rank, error));
            }
        }
    }

    /// False if the run was stopping already.
    pub(super) fn drain(&self) -> bool {
        let state = self.lock();
        let is_first = self.phase().admits();
        if is_first {
            self.set_phase(&state, Phase::DRAINING);
        }
        drop(state);
        self.busy.room.notify_all();
        is_first
    }

    /// Ends the run on every rank, unless it has an outcome already.
    pub fn abort(&self, run: &Run<H>, failure: Failure) {
        if self.halt(Err(failure.clone())) {
            self.announce(run, failure);
        }
    }

    fn announce(&self, run: &Run<H>, failure: Failure) {
        // A transport that fails now has nothing to add, and no other way to be heard.
        let _ = self.broadcast(run, &Signal::End { outcome: Err(failure), for_good: false });
    }

    /// Ends the run on this rank. False if it had an outcome already.
    pub(super) fn halt(&self, outcome: Outcome) -> bool {
        self.halt_locked(self.lock(), outcome)
    }

    fn halt_locked(&self, mut state: Locked<H>, outcome: Outcome) -> bool {
        let is_first = self.phase().handles();
        if is_first {
            state.verdict = outcome;
            self.set_phase(&state, Phase::HALTING);
        }
        self.unlock_and_settle(state);
        self.busy.room.notify_all();
        is_first
    }

    /// Ends the present run and refuses later ones. If the loss is this rank's `own`, and the
    /// first, the other ranks are owed a farewell. False if it is not the first.
    pub(super) fn lose(&self, failure: Failure, own: bool) -> bool {
        let mut state = self.lock();
        if state.lost.is_some() {
            return false;
        }
        state.lost = Some(failure.clone());
        let first_lost = state.runs_started + u64::from(!self.phase().handles());
        state.farewell = own.then(|| Farewell { first_lost, speakers: Vec::new() });
        self.halt_locked(state, Err(failure));
        true
    }

    /// The same, and tells the other ranks, so that none waits for this one.
    pub fn leave(this: &Arc<Self>, failure: Failure) {
        let _until_all_are_told = Hold::new(this.clone(), |_| true);
        this.lose(failure, true);
        let mut state = this.lock();
        let (Some(transport), Some(failure), Some(farewell)) =
            (&this.transport, state.lost.clone(), &mut state.farewell)
        else {
            return;
        };
        if farewell.speakers.contains(&ThreadId::current()) {
            return;
        }
        farewell.speakers.push(ThreadId::current());
        let first_lost = farewell.first_lost;
        // An abort on another thread may not have spoken yet, and must come before the farewell.
        let halting = state.run.clone().filter(|run| run.stamp.run < first_lost);
        let aborted = halting.zip(state.verdict.clone().err());
        drop(state);
        if let Some((run, cause)) = aborted {
            this.announce(&run, cause);
        }
        transport.send_farewell(first_lost, failure);
        this.lock().farewell = None;
    }

    /// After a bug on a busy thread, which may have cost an interceptor: no run can follow.
    #[cold]
    pub(super) fn give_up(&self, run: &Run<H>) {
        let failure = Failure::of_rank(self.rank, Status::InternalError.into());
        let was_wrapping_up = std::mem::take(&mut self.lock().is_wrapping_up);
        if let Some(this) = run.core.upgrade() {
            Self::leave(&this, failure.clone());
        }
        if was_wrapping_up {
            // A second try might meet the same bug, and so for ever.
            self.lock().verdict = Err(failure);
            self.conclude(run);
        }
    }

    /// Releases what the run has left, and only then lets anybody see that it has ended.
    fn wrap_up(&self, run: &Run<H>) {
        self.lock().is_wrapping_up = true;
        fail_point("wrap up");
        for mailbox in &self.mailboxes {
            let Some(mut actor) = mailbox.take_actor() else {
                drop(mailbox.take_messages());
                continue;
            };
            actor.owed.clear();
            if let Some(shell) = &mut actor.shell {
                shell.reset(0);
            }
            mailbox.end_turn(actor, None);
        }
        let too_late = self.deferrals.lock().take_finished();
        drop(too_late);
        run.release_the_rest();
        self.conclude(run);
    }

    fn conclude(&self, run: &Run<H>) {
        let mut state = self.lock();
        let outcome = std::mem::replace(&mut state.verdict, Ok(()));
        *run.outcome.lock() = Some(outcome.clone());
        (state.run, state.is_wrapping_up) = (None, false);
        state.outcomes.count(&outcome);
        self.log_end(run, &outcome);
        self.set_phase(&state, Phase::IDLE);
        drop(state);
        self.callers_bell().ring();
        H::run_ended(&run.options.observer, &outcome);
    }

    /// Ends what is left of the last run, and destroys the interceptors. For a closed carrier
    /// that has no threads at work and no holds.
    pub(super) fn dismantle(&self) {
        self.mailboxes.iter().for_each(|mailbox| drop(mailbox.take_messages()));
        let run = self.lock().run.clone();
        if let Some(run) = run {
            self.wrap_up(&run);
        }
        self.mailboxes.iter().for_each(|mailbox| drop(mailbox.take_actor()));
    }
}
