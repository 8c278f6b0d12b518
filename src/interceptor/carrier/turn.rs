//! One interceptor's turn.
//!
//! The worker takes the interceptor out of its inbox, with a batch of messages. It then takes one
//! *step* after another, each of which calls the host's handler or `fire` at most once. The turn ends
//! when nothing is left to do, or with the first step that ends after the time slice. The worker
//! then puts the interceptor back, with the messages that it has not come to.

use std::collections::VecDeque;

use super::context::{Context, Handlers, Slice};
use super::counters::Task;
use super::shared::{Actor, Firings, Stage};
use super::stage::Scratch;
use super::trace::Call;
use crate::interceptor::message::Message;
use crate::interceptor::outcome::Failure;
use crate::interceptor::packet::Signal;
use crate::interceptor::policy::mailbox::Schedule;
use crate::sync::fail_point;

pub type Batch<B> = VecDeque<Message<B>>;

impl<H: Handlers> Slice<'_, H> {
    /// Gives an interceptor a turn, if it is still scheduled as `expected`. True if it needs
    /// another, and the caller must queue it.
    pub fn take_turn(
        &mut self,
        index: usize,
        expected: Schedule,
        batch: &mut Batch<H::Body>,
        scratch: &mut Scratch<H>,
    ) -> bool {
        fail_point("turn");
        let Some((mut actor, finished)) = self.begin_turn(index, expected, batch) else {
            return false;
        };
        let mut stage = actor.stage.take();
        let (id, counters) = (actor.node.id, &self.shared.counters[index]);
        let mut context = Context { slice: self, index, id, counters, actor: &mut actor };
        let was_cut_short = match &mut stage {
            Some(stage) => context.run_stage(stage, finished, batch, scratch),
            None => context.run_handler(batch),
        };
        actor.stage = stage;
        self.end_turn(index, actor, batch, was_cut_short)
    }

    fn begin_turn(
        &mut self,
        index: usize,
        expected: Schedule,
        batch: &mut Batch<H::Body>,
    ) -> Option<(Box<Actor<H>>, Firings<H>)> {
        let mut inbox = self.shared.inboxes[index].lock();
        if !inbox.mailbox.begin_turn(expected, batch) {
            return None;
        }
        let actor = inbox.actor.take().expect("an inbox has its interceptor between turns");
        inbox.batch_end = self.shared.counters[index].handled() + batch.len() as u64;
        let (finished, is_wanted) = (inbox.finished.take(), inbox.mailbox.has_wanted_room());
        drop(inbox);
        self.status.set_task(Task::Turn(index), self.now);
        if is_wanted {
            self.admit_waiting(index);
        }
        Some((actor, finished))
    }

    fn end_turn(
        &mut self,
        index: usize,
        actor: Box<Actor<H>>,
        batch: &mut Batch<H::Body>,
        was_cut_short: bool,
    ) -> bool {
        let mut inbox = self.shared.inboxes[index].lock();
        let put_back = inbox.mailbox.put_back(batch);
        if let Some(limit) = actor.stage.as_ref().and_then(|stage| stage.flow.submission_limit()) {
            inbox.mailbox.set_limit(limit);
        }
        (inbox.actor, inbox.batch_end) = (Some(actor), 0);
        let has_other_work = was_cut_short || !inbox.finished.is_empty();
        let needs_turn = inbox.mailbox.end_turn(has_other_work);
        let is_wanted = inbox.mailbox.has_wanted_room();
        drop(inbox);
        if let Err(error) = put_back {
            self.shared.abort(self.run, Failure::of_rank(self.shared.rank, error));
            batch.clear();
        }
        if is_wanted {
            self.admit_waiting(index);
        }
        needs_turn
    }

    fn admit_waiting(&mut self, index: usize) {
        self.shared.admit_waiting(index);
        self.read_clock();
    }
}

impl<H: Handlers> Context<'_, '_, H> {
    /// The turn of a registered type. Its only work is its messages, so it returns false.
    fn run_handler(&mut self, batch: &mut Batch<H::Body>) -> bool {
        self.take_steps(batch, |this, batch| {
            // It is handled where it lies, which saves a copy.
            let Some(message) = batch.front_mut() else { return false };
            if let Some(rank) = message.creditor() {
                this.return_credit(rank);
            }
            this.timed(Call::handle(message), |this| H::handle(this, message));
            batch.pop_front();
            this.counters.count_message();
            true
        });
        false
    }

    /// The turn of a built-in type. True if it may have more to do even without a message.
    ///
    /// The stage takes its next message only when it can do nothing else. So a backlog stays in the
    /// mailbox, and a message counts as handled once the firings that it has allowed are over.
    fn run_stage(
        &mut self,
        stage: &mut Stage<H>,
        mut finished: Firings<H>,
        batch: &mut Batch<H::Body>,
        scratch: &mut Scratch<H>,
    ) -> bool {
        while let Some(firing) = finished.pop() {
            stage.take_back(firing);
        }
        let mut has_message = false;
        let was_cut_short = self.take_steps(batch, |this, batch| {
            if !this.advance(stage, scratch) {
                if std::mem::take(&mut has_message) {
                    this.counters.count_message();
                }
                let Some(message) = batch.pop_front() else { return false };
                has_message = true;
                this.receive(stage, scratch, message);
            }
            // Sending and releasing have taken time that is not the next `fire`'s.
            this.slice.read_clock();
            true
        });
        if has_message {
            self.counters.count_message();
        }
        scratch.clear();
        was_cut_short
    }

    /// Takes steps until `step` finds nothing to do, or until the time slice is over. True in the second
    /// case. Once the run is halting, a step only releases a message.
    fn take_steps(
        &mut self,
        batch: &mut Batch<H::Body>,
        mut step: impl FnMut(&mut Self, &mut Batch<H::Body>) -> bool,
    ) -> bool {
        loop {
            if self.slice.shared.phase().handles() {
                if !step(self, batch) {
                    return false;
                }
            } else if batch.pop_front().is_some() {
                self.slice.read_clock();
            } else {
                return false;
            }
            if self.slice.is_over() {
                return true;
            }
        }
    }

    /// Gives the rank that has sent a message its credit back. That is done before the message is
    /// handled, or an answer could overtake the credit that the next question needs. A stage owes
    /// none, since it takes no bounded message from another rank.
    fn return_credit(&mut self, rank: u32) {
        let (route, owed) = (&self.slice.shared.plan.routes[self.index], &mut self.actor.owed);
        let position = owed.iter().position(|it| it.0 == rank).unwrap_or_else(|| {
            owed.push((rank, 0));
            owed.len() - 1
        });
        owed[position].1 += 1;
        if owed[position].1 >= route.capacity.div_ceil(2) {
            let credit =
                Signal::Credit { id: route.id, count: std::mem::take(&mut owed[position].1) };
            self.slice.shared.signal(self.slice.run, rank, credit);
            self.slice.read_clock();
        }
    }
}
