//! A carrier without threads asks its transport for the next packet before it ends a stint.
//!
//! An answer from another rank then goes from the wire to its handler, past the mailbox and the
//! queue. That keeps each sender's order, because it is done only for an interceptor without mail.

use std::mem;

use super::context::Context;
use super::mailbox::Batch;
use super::meter::Task;
use super::stint::{LeftOver, put_back};
use crate::interceptor::Host;

impl<H: Host> Context<'_, H> {
    /// For a desk that has nothing more to do. True if the empty `batch` now has a message, and
    /// its receiver is the present interceptor.
    pub(super) fn fetch(&mut self, batch: &mut Batch<H::Body>, left_over: &mut LeftOver) -> bool {
        let core = self.core;
        let Some(transport) = core.transport.as_ref().filter(|it| H::can_receive(&it.wire)) else {
            return false;
        };
        if core.has_threads || !core.seems_to_handle() {
            return false;
        }
        self.desk.lock().clear(core, &mut |index| left_over.push(index));
        let has_other_work = !left_over.is_empty() || self.has_mail() || core.has_queued_work();
        if has_other_work || !transport.has_opened(self.run.stamp.run) {
            return false;
        }
        self.pulse.set_task(Task::Chore);
        // The stint's limit must count these waits too.
        self.pulse.read_clock();
        let outcome = H::receive(&transport.wire, |header, body| {
            let Some((from, address)) = transport.message_of_run(header, self.run.stamp) else {
                return transport.deliver(header, body);
            };
            match core.receiver(&address) {
                Ok(index) if self.change_to(index) => {}
                _ => return transport.deliver(header, body),
            }
            // It cannot fail, as the batch is empty.
            mem::forget(batch.try_push(self.run.arrival(from, &address, body)));
            Ok(())
        });
        if outcome.is_err() {
            let _ = core.abort_unless(self.run, outcome);
        }
        let Some(message) = batch.first() else { return false };
        self.uncounted = Some(message.origin);
        // Before the turn, or an answer would overtake the credit that the next question needs.
        if message.kind.is_bounded() {
            core.return_credit(self.run, self.index(), message.origin, &mut self.actor.owed);
        }
        true
    }

    /// Call before the next fetch, and before the stint ends. Until then the rank is not quiet, so
    /// nobody reads the count, and an answer need not wait for it.
    pub(super) fn count_fetched(&mut self) {
        if let Some(from) = self.uncounted.take() {
            self.core.count_arrival(self.run, from);
        }
    }

    /// False if that interceptor has mail.
    fn change_to(&mut self, index: usize) -> bool {
        if index == self.index() {
            return !self.has_mail();
        }
        let Some(mut actor) = self.core.mailboxes[index].lend() else { return false };
        actor.pace.resume(self.pulse.clock());
        put_back(self.core, mem::replace(&mut self.actor, actor), None);
        true
    }
}
