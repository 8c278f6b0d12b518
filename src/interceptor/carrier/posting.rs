//! Messages from the host's own threads: posts, and the items that it submits to a serving source.
//!
//! A submission is a post of a data message, which the source's mailbox numbers. Both forms of the
//! call first try `admission.rs`. If there is no room, they leave the message with the waiters.

use super::admission::refusal;
use super::context::Handlers;
use super::handle::{CLOSED, Carrier};
use super::shared::{Locked, Shared, now};
use super::waiters::{Admission, Grant, Ticket, ticket_of_post};
use super::waiting::callback_waiter;
use crate::bail;
use crate::common::waits::Waiter;
use crate::error::{Result, Status};
use crate::interceptor::message::{Id, Message};
use crate::interceptor::policy::mailbox::NO_ROOM;
use crate::observe::trace;
use crate::sync::{Arc, Bell, ThreadId, Timeout};

/// A mailbox that has been checked to take a message.
#[derive(Clone, Copy)]
pub struct Destination(usize);

impl<H: Handlers> Carrier<H> {
    pub fn destination(&self, id: Id, message: &Message<H::Body>) -> Result<Destination> {
        self.0.shared.plan.destination(id, message.kind).map(Destination)
    }

    /// The destination for the items of a serving source, which are data messages.
    pub fn serving_source(&self, id: Id) -> Result<Destination> {
        let (plan, rank) = (&self.0.shared.plan, self.0.shared.rank);
        let index = plan.index_of(id)?;
        if !plan.routes[index].serves || plan.routes[index].rank != rank {
            bail!(InvalidArgument, "node {id} is no serving source of rank {rank}");
        }
        Ok(Destination(index))
    }

    /// Waits for room. It takes the body only if it succeeds.
    pub fn post(
        &self,
        Destination(index): Destination,
        message: &mut Message<H::Body>,
        timeout: Timeout,
    ) -> Result<()> {
        if trace::is_on() {
            self.0.shared.trace_departure(None, message);
        }
        if self.0.shared.push_if_busy(index, message) {
            return Ok(());
        }
        let this = self.clone();
        let shared = &*this.0.shared;
        let mut state = shared.lock();
        let mut grant = shared.admit_new(&mut state, index, message);
        if must_wait(&grant, timeout) {
            grant = this.wait_for_room(state, index, message, timeout);
        } else {
            shared.unlock(state);
        }
        shared.use_grant(grant?, index, message)
    }

    fn wait_for_room(
        &self,
        mut state: Locked<H>,
        index: usize,
        message: &mut Message<H::Body>,
        timeout: Timeout,
    ) -> Result<Grant> {
        if state.is_in_a_callback() {
            bail!(InvalidState, "a carrier's own callback cannot wait for room: send instead");
        }
        state.waiters.make_room()?;
        // If this is the thread that runs the handlers, nobody else will make room.
        let runs_handlers = state.loop_thread == Some(ThreadId::current());
        let bell =
            if runs_handlers { self.0.shared.callers_bell.clone() } else { Bell::of_this_thread() };
        let id = state.waiters.add_post(index, message.take(), now(), Waiter::Thread(bell.clone()));
        drop(state);
        let grant;
        (grant, *message) =
            self.block(&bell, timeout.deadline(), runs_handlers, |state, is_overdue| {
                if is_overdue {
                    state.waiters.end_post(id, Err(NO_ROOM));
                }
                state.waiters.collect_post(id)
            });
        grant
    }

    /// The callback form of `post`. It takes the body if it succeeds, and `done` then gets the
    /// message back: with its body if it was refused after all. `issue` gets the ticket first.
    pub fn post_async(
        &self,
        Destination(index): Destination,
        message: &mut Message<H::Body>,
        timeout: Timeout,
        issue: impl FnOnce(Ticket),
        done: impl FnOnce(Result<()>, Message<H::Body>) + Send + 'static,
    ) -> Result<()> {
        let shared = self.0.shared.clone();
        let carrier = Arc::downgrade(&shared);
        let (waiter, deadline) = callback_waiter(timeout, move |admission: Admission<H::Body>| {
            let (grant, mut message) = admission;
            let result = grant.and_then(|grant| match grant {
                Grant::Delivered => Ok(()),
                _ => carrier.upgrade().ok_or(CLOSED)?.use_grant(grant, index, &mut message),
            });
            done(result, message);
        })?;
        shared.trace_departure(None, message);
        let mut state = shared.lock();
        state.waiters.make_room()?;
        let grant = shared.admit_new(&mut state, index, message);
        let grant = if must_wait(&grant, timeout) { None } else { Some(grant?) };
        let id = state.waiters.add_post(index, message.take(), now(), waiter);
        issue(ticket_of_post(id));
        match grant {
            Some(grant) => state.waiters.end_post(id, Ok(grant)),
            None => shared.timeouts.set(deadline),
        }
        shared.unlock(state);
        Ok(())
    }
}

fn must_wait(grant: &Result<Grant>, timeout: Timeout) -> bool {
    timeout.waits() && grant.as_ref().is_err_and(|error| error.status == Status::Full)
}

impl<H: Handlers> Shared<H> {
    /// Sends a message that has a permit. The run may have stopped since it got that.
    fn use_grant(&self, grant: Grant, index: usize, message: &mut Message<H::Body>) -> Result<()> {
        let Grant::Permit(number) = grant else { return Ok(()) };
        let (route, mut state) = (&self.plan.routes[index], self.lock());
        let hold = if state.runs_started == number { self.hold(&mut state) } else { None };
        let Some(hold) = hold else { return Err(refusal(&state)) };
        if !self.takes_post(message.kind) {
            let error = refusal(&state);
            drop(state);
            // The run is draining, and its handlers may need this credit.
            self.add_credit(index, message.kind.is_bounded().into());
            return Err(error);
        }
        drop(state);
        if message.kind.is_credit() {
            self.account_for(&hold.run, route.id, message);
        }
        if route.rank != self.rank {
            return self.forward(&hold.run, index, message);
        }
        let mut state = self.lock();
        self.deliver(&mut state.run_queue, index, message)?;
        self.unlock(state);
        Ok(())
    }
}
