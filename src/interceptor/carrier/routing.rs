//! How a message gets to its mailbox, on this rank or another, and what a rank does about a signal.
//!
//! A rank may have as many messages on their way to another rank's mailbox as that mailbox holds.
//! The receiver gives that credit back in halves, as it takes the messages. So a transport never has
//! to refuse a packet, or wait.

use super::run::Run;
use super::shared::{Shared, State};
use crate::error::{Result, Status};
use crate::interceptor::host::Host;
use crate::interceptor::message::{Id, Kind, Message};
use crate::interceptor::outcome::Failure;
use crate::interceptor::packet::{Address, Content, Packet, Signal, Stamp};
use crate::interceptor::policy::scopes::{edge_mark, origin_mark};
use crate::interceptor::policy::termination::{Decision, link_mark};
use crate::sync::atomic::Ordering::Relaxed;

/// The functions that take a `run` are for a caller that keeps it from ending meanwhile.
impl<H: Host> Shared<H> {
    /// Sends a message to a node of another rank. A bounded one must have taken its room.
    pub fn forward(
        &self,
        run: &Run<H>,
        index: usize,
        message: &mut Message<H::Body>,
    ) -> Result<()> {
        let Message { source, kind, micro_batch, .. } = *message;
        let route = &self.plan.routes[index];
        let address = Address { source, destination: route.id, kind, micro_batch };
        let link = self.link.as_ref().ok_or(Status::InternalError)?;
        let sent = link.send(route.rank, run.stamp, address, &mut message.body);
        run.balance.fetch_add(link_mark(self.rank, route.rank), Relaxed);
        self.abort_if_failed(run, sent)
    }

    /// Sends a signal to any rank, this one too. A transport's failure aborts the run.
    pub fn signal(&self, run: &Run<H>, rank: u32, signal: Signal) {
        let result = match &self.link {
            Some(link) if rank != self.rank => link.signal(rank, run.stamp, &signal),
            _ => self.act_on(run, rank, signal),
        };
        let _ = self.abort_if_failed(run, result);
    }

    /// This rank comes last, so that its run does not end before the others have been told.
    fn signal_all(&self, run: &Run<H>, signal: Signal) {
        if self.signal_others(run, &signal).is_ok() {
            self.signal(run, self.rank, signal);
        }
    }

    /// Takes a packet from another rank, on any thread. One of a past run is released.
    pub fn receive(&self, packet: Packet<H::Body>) {
        let Packet { from, stamp, content, mut body } = packet;
        let mut state = self.lock();
        if let Content::Signal(end @ Signal::End { outcome: Err(failure), for_good: true }) =
            &content
        {
            let _until_it_is_passed_on = self.hold(&mut state);
            if self.lose(state, failure.clone(), false) {
                self.relay(from, stamp, end);
            }
            return;
        }
        if state.runs_started != stamp.run || !self.phase().handles() {
            return;
        }
        let is_agreed = state.run.as_ref().is_some_and(|run| run.stamp == stamp);
        let signal = match content {
            Content::Message(address) if is_agreed => {
                match self.accept(&mut state, from, address, &mut body) {
                    Ok(()) => return self.unlock(state),
                    Err(error) => Err(error),
                }
            }
            Content::Message(_) => Err(Status::InvalidState.into()),
            Content::Signal(signal) => Ok(signal),
        };
        // The rest may call the host, so it needs a hold in place of the lock.
        let Some(hold) = self.hold(&mut state) else { return };
        drop(state);
        if !is_agreed {
            let (low, high) = (from.min(self.rank), from.max(self.rank));
            let error = Status::InvalidState.formatted(format_args!(
                "ranks {low} and {high} differ in their graph, micro_batches or release_scope"
            ));
            return self.abort(&hold.run, Failure::of_rank(self.rank, error));
        }
        let result = signal.and_then(|signal| self.act_on(&hold.run, from, signal));
        let _ = self.abort_if_failed(&hold.run, result);
    }

    /// Puts another rank's message in its mailbox. It takes the body only if it succeeds.
    fn accept(
        &self,
        state: &mut State<H>,
        from: u32,
        Address { source, destination, kind, micro_batch }: Address,
        body: &mut H::Body,
    ) -> Result<()> {
        let index = self.plan.destination(destination, kind)?;
        let Some(run) = state.run.as_ref().filter(|_| self.plan.routes[index].rank == self.rank)
        else {
            return Err(Status::InvalidArgument.because(c"a packet came to the wrong rank"));
        };
        if kind == Kind::READY {
            run.note_live(micro_batch);
        }
        run.balance.fetch_sub(link_mark(from, self.rank), Relaxed);
        let mut message =
            Message::new(source, kind, micro_batch, std::mem::take(body)).arrived_from(from);
        let delivered = self.deliver(&mut state.run_queue, index, &mut message);
        *body = message.body;
        delivered
    }

    /// Fails only for a signal that no carrier would have sent.
    fn act_on(&self, run: &Run<H>, from: u32, signal: Signal) -> Result<()> {
        let end = |outcome| self.signal_all(run, Signal::End { outcome, for_good: false });
        match signal {
            Signal::Credit { id, count } => {
                let index = self.plan.index_of(id)?;
                if self.plan.routes[index].rank != from {
                    return Err(Status::InvalidArgument.because(c"credit came from the wrong rank"));
                }
                self.add_credit(index, count);
            }
            Signal::Entry { micro_batch, amount } => self.enter(run, micro_batch, amount),
            Signal::Release { micro_batch } => {
                let was_live = run.accounts.lock().take_live(micro_batch);
                if was_live {
                    run.release_scope(micro_batch);
                }
            }
            Signal::Quiet(report) => {
                let decision = self.lock().detector.hear_report(from, report);
                match decision {
                    Some(Decision::Complete) => end(Ok(())),
                    Some(Decision::Ask) => self.signal_all(run, Signal::Ask),
                    None => {}
                }
            }
            Signal::Ask => self.lock().is_asked = true,
            Signal::Answer { unfinished, waits } => {
                let outcome = self.lock().detector.hear_answer(from, unfinished, waits);
                outcome.map(end);
            }
            Signal::Drain => drop(self.drain()),
            Signal::End { ref outcome, .. } => {
                if self.halt(self.lock(), outcome.clone()) {
                    self.relay(from, run.stamp, &signal);
                }
            }
        }
        Ok(())
    }

    fn relay(&self, heard_from: u32, stamp: Stamp, end: &Signal) {
        if let Some(link) = self.link.as_ref().filter(|_| heard_from != self.rank) {
            link.relay(heard_from, stamp, end);
        }
    }

    /// Makes room for more messages to a node of another rank.
    pub fn add_credit(&self, index: usize, count: u32) {
        let mut inbox = self.inboxes[index].lock();
        inbox.mailbox.add_room(count);
        let is_wanted = inbox.mailbox.has_wanted_room();
        drop(inbox);
        if is_wanted {
            self.admit_waiting(index);
        }
    }

    /// Enters a *ready* or a *useless* in its micro-batch's account. Call this before sending it.
    pub fn account_for(&self, run: &Run<H>, to: Id, message: &Message<H::Body>) {
        if !run.options.releases_scopes {
            return;
        }
        let (from, micro_batch) = (message.source, message.micro_batch);
        let amount = if message.kind == Kind::READY {
            run.note_live(micro_batch);
            edge_mark(from, to)
        } else {
            edge_mark(to, from).wrapping_neg()
        };
        self.signal(run, 0, Signal::Entry { micro_batch, amount });
    }

    /// Enters that the origin `id` has emitted a micro-batch.
    pub fn account_for_origin(&self, run: &Run<H>, id: Id, micro_batch: i64) {
        if run.options.releases_scopes {
            let amount = origin_mark(id).wrapping_neg();
            self.signal(run, 0, Signal::Entry { micro_batch, amount });
        }
    }

    /// Only rank 0 keeps the accounts.
    fn enter(&self, run: &Run<H>, micro_batch: i64, amount: u64) {
        let opening = || {
            let origins = self.plan.origins.iter().map(|&index| &self.plan.routes[index]);
            let emitting =
                origins.filter(|it| it.goal.given(run.options.micro_batches) > micro_batch as u64);
            emitting.map(|origin| origin_mark(origin.id)).fold(0, u64::wrapping_add)
        };
        let is_settled = run.accounts.lock().enter(micro_batch, amount, opening);
        if is_settled {
            self.signal_all(run, Signal::Release { micro_batch });
        }
    }
}
