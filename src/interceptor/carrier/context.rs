//! What an interceptor can see and do during its turn.

use super::actor::Actor;
use super::core::Core;
use super::desk::{Desk, Sender};
use super::meter::Pulse;
use super::run::{Run, Scopes};
use super::timeline::Call;
use crate::common::CloseMode;
use crate::error::{Result, Status};
use crate::interceptor::{Edge, Host, Id, Kind, Message, Node};
use crate::observe::trace;
use crate::sync::{Favoured, Instant};

/// An interceptor as its handler sees it. It lasts for a thread's stint, while the interceptors in
/// it change.
pub struct Context<'a, H: Host> {
    pub(in crate::interceptor) core: &'a Core<H>,
    pub(in crate::interceptor) run: &'a Run<H>,
    /// It is biased only while sends need neither tracing nor a tally, and the calls are brief.
    pub(super) desk: &'a mut Favoured<Desk<H>>,
    pub(super) pulse: &'a Pulse,
    pub(super) actor: Box<Actor<H>>,
    /// Of the turn, in messages.
    pub(super) length: usize,
    /// The sender of a fetched message that the run's balance still lacks.
    pub(super) uncounted: Option<u32>,
    pub thread: H::Thread,
}

impl<H: Host> Context<'_, H> {
    pub fn id(&self) -> Id {
        self.actor.label.id
    }

    pub(in crate::interceptor) fn index(&self) -> usize {
        self.actor.label.index as usize
    }

    pub(super) fn has_mail(&self) -> bool {
        self.core.mailboxes[self.index()].has_mail()
    }

    pub fn node(&self) -> &Node<H> {
        &self.actor.node
    }

    /// What `Host::create` made, unless the type is built in.
    pub fn state(&mut self) -> Option<&mut H::Actor> {
        self.actor.state.as_mut()
    }

    /// Those that touch its node, in the order of their declaration.
    pub fn edges(&self) -> &[Edge] {
        &self.actor.edges
    }

    pub fn micro_batches(&self) -> u64 {
        self.run.micro_batches
    }

    pub fn scopes(&self, micro_batch: i64) -> Scopes {
        self.run.scopes(self.node().device, micro_batch)
    }

    pub fn is_stopping(&self) -> bool {
        !self.core.phase().admits()
    }

    pub fn stop(&self, how: CloseMode) {
        self.core.stop(self.run, how);
    }

    /// The usual send of a busy thread. The `rest` of the message, its micro-batch and body, is
    /// asked for once it is sure of its place. False if it takes `send`.
    pub fn try_send(
        &mut self,
        (to, kind): (Id, Kind),
        rest: impl FnOnce() -> Option<(i64, H::Body)>,
    ) -> bool {
        if !self.core.seems_to_handle() {
            return false;
        }
        // Tested, so that the processor can start on the next turn before it knows `to`.
        if self.actor.last_receiver != to {
            self.actor.last_receiver = to;
        }
        let Some(mut desk) = self.desk.try_enter() else { return false };
        desk.put_with(to, kind, || {
            let (micro_batch, body) = rest()?;
            Some(Message::new(self.actor.label.id, kind, micro_batch, body))
        })
    }

    /// Never blocks. It fills in the source, and takes the body only if it succeeds.
    pub fn send(&mut self, destination: Id, message: &mut Message<H::Body>) -> Result<()> {
        let (core, run) = (self.core, self.run);
        let index = core.plan.destination(destination, message.kind)?;
        if !core.phase().handles() {
            return Err(Status::Closed.because(c"the run is ending"));
        }
        message.source = self.id();
        let is_traced = trace::is_on();
        if is_traced {
            core.trace_departure(Some(self.index()), message);
        }
        let sent = if core.plan.routes[index].rank != core.rank || index == self.index() {
            core.dispatch(run, index, message)
        } else {
            core.tally_if_credit(run, destination, message);
            self.actor.last_receiver = destination;
            let is_brief = self.actor.pace.is_brief();
            let is_plain = is_brief && !is_traced && !run.options.releases_scopes;
            let sender = Sender { is_brief, streams: is_brief && self.length > 1 };
            self.desk.lock_and_bias(is_plain).send(core, index, message, sender)
        };
        sent.inspect_err(|error| core.abort_for_lost_control(run, message.kind, error))
    }

    /// Counts a call of the host that is about to be made. True if it must be made by `timed`.
    pub(in crate::interceptor) fn count_call(&mut self) -> bool {
        self.pulse.beat();
        self.actor.pace.is_due()
    }

    #[cold]
    pub(in crate::interceptor) fn timed(
        &mut self,
        call: Call,
        make: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let (core, index) = (self.core, self.index());
        let (is_brief, is_traced) = (self.actor.pace.is_brief(), trace::is_on());
        if !is_brief || is_traced {
            let mut desk = self.desk.lock_and_bias(false);
            if !is_brief {
                // Nobody should wait for a slow call.
                desk.clear(core, &mut |index| core.lock_and_schedule(index));
            }
        }
        let began = self.pulse.read_clock();
        if is_traced {
            core.trace_begin(index, began, &call);
        }
        let result = make(self);
        let ended = self.pulse.read_clock();
        let (nanos, weight) = (ended.since(began), self.actor.pace.record(began, ended));
        let meter = &core.mailboxes[index].meter;
        meter.note_busy(nanos.saturating_mul(weight));
        core.handler_times[meter.series as usize].0.lock().record_many(nanos, weight);
        if trace::is_on() {
            core.trace_end(index, ended, &call);
            self.actor.pace.time_the_next();
        }
        result
    }

    /// Shows a message that calls no host.
    #[cold]
    pub(in crate::interceptor) fn trace_receipt(&self, call: Call) {
        self.core.trace_begin(self.index(), Instant::now(), &call);
        self.core.trace_end(self.index(), Instant::now(), &call);
    }

    pub(in crate::interceptor) fn goal(&self) -> u64 {
        self.core.plan.routes[self.index()].goal.given(self.run.micro_batches)
    }
}
