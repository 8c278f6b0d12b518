//! What an interceptor can see and do during its turn. Above all, it can send.

use super::counters::{Counters, Task, WorkerStatus};
use super::run::{Run, Scopes};
use super::shared::{Actor, Firing, Shared, now};
use super::trace::Call;
use crate::common::CloseMode;
use crate::error::{Error, Result, Status};
use crate::interceptor::graph::{Edge, Node};
use crate::interceptor::host::Host;
use crate::interceptor::message::{Id, Message};
use crate::interceptor::outcome::Failure;
use crate::interceptor::policy::mailbox::Schedule;
use crate::observe::trace;
use crate::sync::{Family, Instant};

/// The host's code that runs in a turn.
pub trait Handlers: Host {
    /// Handles a message for a registered type. It takes the body, and leaves an empty one.
    fn handle(context: &mut Context<Self>, message: &mut Message<Self::Body>) -> Result<()>;
    fn fire(task: &Self::Task, firing: &mut Firing<Self>) -> Result<()>;
}

/// A worker's time slice: the turns that it gives between two visits to the run queue.
pub(super) struct Slice<'a, H: Host> {
    pub shared: &'a Shared<H>,
    pub run: &'a Run<H>,
    pub worker: usize,
    pub status: &'a WorkerStatus,
    /// The latest reading of the clock. The end of one handler's call counts as the beginning of the
    /// next, so whoever does something slow in between reads the clock again.
    pub now: Instant,
    pub ends: Instant,
    pub is_monitored: bool,
}

impl<H: Host> Slice<'_, H> {
    pub fn read_clock(&mut self) {
        self.now = now();
    }

    pub fn is_over(&self) -> bool {
        self.now >= self.ends
    }
}

/// An interceptor as its handler sees it.
pub struct Context<'a, 'b, H: Host> {
    pub(super) slice: &'a mut Slice<'b, H>,
    pub(super) index: usize,
    pub(super) id: Id,
    pub(super) counters: &'b Counters,
    pub(super) actor: &'a mut Actor<H>,
}

impl<H: Host> Context<'_, '_, H> {
    pub fn family(&self) -> Family {
        self.slice.run.family
    }

    pub fn id(&self) -> Id {
        self.id
    }

    pub fn node(&self) -> &Node<H::Task> {
        &self.actor.node
    }

    /// What `Host::create` made, unless the type is built in.
    pub fn instance(&mut self) -> Option<&mut H::Instance> {
        self.actor.instance.as_mut()
    }

    /// The edges that touch its node, in the order of their declaration.
    pub fn edges(&self) -> &[Edge] {
        &self.actor.edges
    }

    pub fn micro_batches(&self) -> u64 {
        self.slice.run.options.micro_batches
    }

    pub fn scopes(&self, micro_batch: i64) -> Scopes {
        self.slice.run.scopes(self.node().device, micro_batch)
    }

    pub fn is_stopping(&self) -> bool {
        !self.slice.shared.phase().admits()
    }

    pub fn stop(&self, how: CloseMode) {
        self.slice.shared.stop(self.slice.run, how);
    }

    /// Never blocks. It fills in the source, and takes the body only if it succeeds.
    pub fn send(&mut self, destination: Id, message: &mut Message<H::Body>) -> Result<()> {
        let Slice { shared, run, .. } = *self.slice;
        let index = shared.plan.destination(destination, message.kind)?;
        if !shared.phase().handles() {
            return Err(Status::Closed.because(c"the run is ending"));
        }
        message.source = self.id();
        if trace::is_on() {
            shared.trace_departure(Some(self.index), message);
        }
        if message.kind.is_credit() {
            shared.account_for(run, destination, message);
        }
        if shared.plan.routes[index].rank != shared.rank {
            if message.kind.is_bounded() {
                shared.inboxes[index].lock().mailbox.take_room()?;
            }
            return shared.forward(run, index, message);
        }
        let Err(error) = self.push(index, message) else { return Ok(()) };
        // Credit and control are refused only for lack of memory, and a run cannot do without them.
        if !message.kind.is_bounded() {
            shared.abort(run, Failure::of_rank(shared.rank, error.clone()));
        }
        Err(error)
    }

    /// Puts a message in a mailbox of this rank, and sees that its receiver gets a turn.
    ///
    /// If the sender and the receiver are both brief, this worker runs the receiver next. That wakes
    /// no thread, and finds the message in the cache. A worker keeps only one such receiver.
    fn push(&mut self, index: usize, message: &mut Message<H::Body>) -> Result<()> {
        let Slice { shared, worker, status, .. } = *self.slice;
        let may_run_here = shared.plan.routes[index].thread.is_none_or(|it| it as usize == worker);
        let may_keep = may_run_here && self.actor.is_brief() && status.next().is_none();
        let mut inbox = shared.inboxes[index].lock();
        inbox.mailbox.push(message)?;
        let keeps = may_keep && inbox.actor.as_ref().is_some_and(|receiver| receiver.is_brief());
        let was_idle = inbox.mailbox.wake(if keeps { Schedule::Next } else { Schedule::Queued });
        drop(inbox);
        if was_idle && keeps {
            status.replace_next(Some(index));
            // With one worker, no other thread could take the receiver over.
            if shared.workers.len() > 1 && !std::mem::replace(&mut self.slice.is_monitored, true) {
                shared.begin_monitoring(worker);
            }
        } else if was_idle {
            shared.enqueue(index);
        }
        Ok(())
    }

    /// Makes one call of the host's handler or `fire`, and records it. False if it has failed.
    pub(super) fn timed(&mut self, call: Call, make: impl FnOnce(&mut Self) -> Result<()>) -> bool {
        let Slice { shared, status, now: began, .. } = *self.slice;
        status.set_task(Task::Turn(self.index), began);
        if trace::is_on() {
            shared.trace_begin(self.index, began, call);
        }
        let result = make(self);
        self.slice.read_clock();
        let (ended, nanos) = (self.slice.now, self.slice.now.since(began));
        self.counters.count_call(nanos, status);
        self.actor.note_call(nanos, ended);
        if trace::is_on() {
            shared.trace_end(self.index, ended, call);
        }
        result.inspect_err(|error| self.fail(call.micro_batch, error)).is_ok()
    }

    /// Aborts the run, with this interceptor as the one that has failed.
    pub(super) fn fail(&self, micro_batch: i64, cause: &Error) {
        self.slice.shared.fail(self.slice.run, self.index, micro_batch, cause);
    }
}
