//! Enqueue, dequeue and release for the commonest case, in about half the instructions.
//!
//! Each takes the same step of the policy as a full transaction does, but only where that needs no
//! arbiter. Anything else is handed on with the lock still held.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::batch::{Batch, Lease};
use super::instance::Instance;
use super::model::{Locked, Model};
use super::options::{Payload, Ticket};
use super::policy::{Arbiter, ArbiterAccess};
use crate::error::{Error, Result};
use crate::observe::trace;
use crate::sync::Timeout;

/// For an instance without needs.
struct NoPools;

impl<W> ArbiterAccess<W> for NoPools {
    const MAY_BE_NEEDED: bool = false;

    fn is_at_hand(&self) -> bool {
        false
    }

    fn arbiter(&mut self) -> &mut Arbiter<W> {
        unreachable!("an instance without needs has no claim")
    }
}

impl Model {
    /// An `enqueue` of a payload that sets nothing but its data.
    pub fn enqueue_plain(&self, data: usize, wait: Timeout) -> Result<Ticket> {
        let mut state = self.0.state.0.lock();
        let step = catch_unwind(AssertUnwindSafe(|| {
            state.keep_time(false);
            if !state.policy.ring_has_room() {
                return None;
            }
            let stands_for = state.sample_arrival(&self.0);
            let ticket = state.policy.enqueue_plain(data, stands_for);
            if trace::is_on() {
                self.0.trace_enqueue(&mut state, ticket);
            }
            Some(ticket)
        }));
        match step {
            Ok(Some(ticket)) => {
                self.end_shortcut(state, false);
                Ok(ticket)
            }
            Ok(None) => self.enqueue_plain_in_full(state, data, wait),
            Err(panic) => Err(self.fail_shortcut(state, panic)),
        }
    }

    fn enqueue_plain_in_full(
        &self,
        state: Locked<'_>,
        data: usize,
        wait: Timeout,
    ) -> Result<Ticket> {
        self.enqueue_in(self.resume(state), &Payload { data, ..Payload::default() }, None, wait)
    }

    fn end_shortcut(&self, state: Locked<'_>, may_wait: bool) {
        self.set_alarm(&state);
        match state.has_news() {
            true => self.commit_shortcut(state, may_wait),
            false => state.unlock(),
        }
    }

    fn commit_shortcut(&self, state: Locked<'_>, may_wait: bool) {
        self.prefetch();
        self.resume(state).commit_as(may_wait);
    }

    #[cold]
    fn fail_shortcut(&self, state: Locked<'_>, panic: Box<dyn Any + Send>) -> Error {
        let mut it = self.resume(state);
        let error = self.abandon(&mut it.state, &mut it.pools, panic);
        it.commit();
        error
    }
}

impl Instance {
    pub fn dequeue(&self, timeout: Timeout) -> Result<Batch> {
        // It keeps the instance alive through any wait, and then goes into the batch.
        let this = self.clone();
        if !this.0.is_simple {
            return this.dequeue_after(None, timeout);
        }
        let (model, id) = (&self.0.model, self.0.id);
        let mut state = model.0.state.0.lock();
        let step = catch_unwind(AssertUnwindSafe(|| {
            let state = &mut *state;
            state.keep_time(state.policy.has_timed_payloads());
            state.policy.take(id, &mut state.spare_leases.last_mut()?.taken, &mut NoPools).ok()?;
            let mut lease = state.spare_leases.pop()?;
            self.note_start(state, None, &mut lease.taken);
            Some(lease)
        }));
        match step {
            Ok(Some(lease)) => {
                model.end_shortcut(state, true);
                Ok(Batch::new(this, lease))
            }
            Ok(None) => {
                let lease = self.dequeue_in(model.resume(state), None, timeout)?;
                Ok(Batch::new(this, lease))
            }
            Err(panic) => Err(model.fail_shortcut(state, panic)),
        }
    }

    pub(super) fn release(&self, mut lease: Box<Lease>) {
        let (model, id) = (&self.0.model, self.0.id);
        if !self.0.is_simple {
            return self.release_in(self.begin(), lease);
        }
        let mut state = model.0.state.0.lock();
        lease.taken.begin_release(id);
        let step = catch_unwind(AssertUnwindSafe(|| {
            state.keep_time(lease.taken.stands_for > 0);
            state.policy.release(id, &mut lease.taken, &mut NoPools);
            if trace::is_on() {
                self.trace_end(&mut state, None);
            }
        }));
        state.spare_leases.push(lease);
        match step {
            Ok(()) => model.end_shortcut(state, true),
            Err(panic) => drop(model.fail_shortcut(state, panic)),
        }
    }
}
