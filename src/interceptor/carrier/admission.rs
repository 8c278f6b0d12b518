//! Which of the host's posts gets into a mailbox, and when.
//!
//! A post that finds no room waits in `Waiters`. It is admitted as soon as room comes: when a turn
//! takes messages out, when a serving source gets credit, or when another rank gives credit back.

use super::run::Run;
use super::shared::{Shared, State};
use super::waiters::Grant;
use crate::error::{Error, Result, Status};
use crate::interceptor::host::Host;
use crate::interceptor::message::{Kind, Message};
use crate::interceptor::policy::mailbox::NO_ROOM;
use crate::interceptor::policy::run_queue::RunQueue;

impl<H: Host> Shared<H> {
    /// Pushes a post into the mailbox of an interceptor that is busy already. That keeps the run from
    /// ending by itself, so many threads can post without meeting at the state's lock. False if the
    /// post must go through `admit_new`.
    pub fn push_if_busy(&self, index: usize, message: &mut Message<H::Body>) -> bool {
        let mailbox = &mut self.inboxes[index].lock().mailbox;
        message.kind.is_bounded()
            && self.phase().admits()
            && mailbox.is_open_to_posts()
            && mailbox.push(message).is_ok()
    }

    /// For a post that has just come, and so must not overtake those that wait.
    pub fn admit_new(
        &self,
        state: &mut State<H>,
        index: usize,
        message: &mut Message<H::Body>,
    ) -> Result<Grant> {
        let Some(run) = state.run.as_ref().filter(|_| self.takes_post(message.kind)) else {
            return Err(refusal(state));
        };
        if !message.kind.is_bounded() {
            return Ok(Grant::Permit(run.stamp.run));
        }
        if state.waiters.first_post(index).is_some() {
            return Err(NO_ROOM);
        }
        self.admit(run, &mut state.run_queue, index, message)
    }

    /// Admits the posts that wait for a mailbox, as far as it has room. None waits in a run that is
    /// stopping.
    pub fn admit_waiting(&self, index: usize) {
        let mut state = self.lock();
        let State { run, run_queue, waiters, .. } = &mut *state;
        loop {
            let (Some(run), Some((id, message))) = (&run, waiters.first_post(index)) else {
                self.inboxes[index].lock().mailbox.clear_wanted();
                break;
            };
            match self.admit(run, run_queue, index, message) {
                Err(error) if error.status == Status::Full => break,
                grant => waiters.end_post(id, grant),
            }
        }
        self.unlock(state);
    }

    /// For a message that needs room.
    fn admit(
        &self,
        run: &Run<H>,
        run_queue: &mut RunQueue,
        index: usize,
        message: &mut Message<H::Body>,
    ) -> Result<Grant> {
        let (route, mut inbox) = (&self.plan.routes[index], self.inboxes[index].lock());
        if route.rank != self.rank {
            return inbox.mailbox.take_room().map(|()| Grant::Permit(run.stamp.run));
        }
        if route.serves && inbox.mailbox.accepted() == route.goal.given(run.options.micro_batches) {
            return Err(Status::Closed.because(c"the source has all the items of this run"));
        }
        inbox.mailbox.push(message)?;
        self.schedule(run_queue, index, &mut inbox);
        Ok(Grant::Delivered)
    }

    /// A drain still takes credit and control messages.
    pub fn takes_post(&self, kind: Kind) -> bool {
        if kind.is_bounded() { self.phase().admits() } else { self.phase().handles() }
    }
}

/// Why a carrier takes no post. Whoever feeds a run that has failed learns the cause from this.
pub fn refusal<H: Host>(state: &State<H>) -> Error {
    match &state.outcome {
        Some(Err(failure)) if failure.error.status == Status::HostError => {
            Status::Closed.formatted(format_args!("the run has failed: {}", failure.error))
        }
        _ => Status::Closed.because(c"the carrier has no run that takes new work"),
    }
}
