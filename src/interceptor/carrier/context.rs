//! What an interceptor can see and do during its turn.

use super::core::Core;
use super::desk::{Desk, Sender};
use super::meter::{Pace, Pulse};
use super::run::{Run, Scopes};
use crate::close_mode::CloseMode;
use crate::error::{Result, Status};
use crate::interceptor::{Edge, Host, Id, Kind, Message, Node};
use crate::observe::trace::{self, Name};
use crate::sync::{Favoured, Instant};

/// The thread that an interceptor runs on.
pub(super) struct Hand<H: Host> {
    pub seat: usize,
    /// It is biased only while sends need neither tracing nor a tally, and the calls are brief.
    pub desk: Favoured<Desk<H>>,
}

/// An interceptor as its handler sees it.
pub struct Context<'a, H: Host> {
    pub(in crate::interceptor) core: &'a Core<H>,
    pub(in crate::interceptor) run: &'a Run<H>,
    pub(in crate::interceptor) index: usize,
    pub(super) hand: &'a mut Hand<H>,
    pub(super) node: &'a Node<H>,
    pub(super) edges: &'a [Edge],
    pub(super) pace: &'a mut Pace,
    /// The turn has several messages.
    pub(super) has_many: bool,
}

/// A call of the host, as a trace shows it.
pub(in crate::interceptor) struct Call {
    pub name: &'static Name,
    pub micro_batch: i64,
    pub arrow: Option<u32>,
}

impl Call {
    #[inline(always)]
    pub fn handle<B: Default>(message: &Message<B>) -> Self {
        let name = match message.kind {
            Kind::START => &Name("start", ""),
            Kind::READY => &Name("ready", "micro_batch"),
            Kind::USELESS => &Name("useless", "micro_batch"),
            Kind::RESUME => &Name("resume", ""),
            _ => &Name("handle", "micro_batch"),
        };
        Self { name, micro_batch: message.micro_batch, arrow: message.arrow() }
    }

    #[inline(always)]
    pub fn fire(micro_batch: i64) -> Self {
        Self { name: &Name("fire", "micro_batch"), micro_batch, arrow: None }
    }
}

/// A timed call.
pub(in crate::interceptor) struct Began(Instant, &'static Name);

impl<'a, H: Host> Context<'a, H> {
    #[inline(always)]
    pub fn node(&self) -> &'a Node<H> {
        self.node
    }

    /// Those that touch its node, in the order of their declaration.
    pub fn edges(&self) -> &'a [Edge] {
        self.edges
    }

    pub fn micro_batches(&self) -> u64 {
        self.run.micro_batches
    }

    pub fn scopes(&self, micro_batch: i64) -> Scopes {
        self.run.scopes(self.node.device, micro_batch)
    }

    pub fn is_stopping(&self) -> bool {
        !self.core.phase().admits()
    }

    pub fn stop(&self, how: CloseMode) {
        self.core.stop(self.run, how);
    }

    /// The usual send of a busy thread, which cannot fail. False if it takes `send`; `body` has not
    /// been called then.
    #[inline(always)]
    pub fn try_send(
        &mut self,
        (to, kind, micro_batch): (Id, Kind, i64),
        body: impl FnOnce() -> H::Body,
    ) -> bool {
        let source = self.node.id;
        let make = || Message::new(source, kind, micro_batch, body());
        self.core.seems_to_handle()
            && match self.hand.desk.try_enter() {
                Some(mut desk) => desk.put(to, kind, make),
                None => false,
            }
    }

    /// Never blocks. It fills in the source, and takes the body only if it succeeds.
    #[inline(never)]
    pub fn send(&mut self, destination: Id, message: &mut Message<H::Body>) -> Result<()> {
        let (core, run) = (self.core, self.run);
        let index = core.plan.destination(destination, message.kind)?;
        if !core.phase().handles() {
            return Err(Status::Closed.because(c"the run is ending"));
        }
        message.source = self.node.id;
        let is_traced = trace::is_on();
        if is_traced {
            core.trace_departure(Some(self.index), message);
        }
        let sent = if core.plan.routes[index].rank != core.rank || index == self.index {
            core.dispatch(run, index, message)
        } else {
            core.tally_if_credit(run, destination, message);
            let is_brief = self.pace.is_brief();
            let is_plain = is_brief && !is_traced && !run.options.releases_scopes;
            let sender = Sender { is_brief, streams: is_brief && self.has_many };
            self.hand.desk.lock_and_bias(is_plain).send(core, index, message, sender)
        };
        sent.inspect_err(|error| core.abort_for_lost_control(run, message.kind, error))
    }

    /// Brackets a call of the host with `end_call`, after a `beat`.
    #[inline(always)]
    pub(in crate::interceptor) fn begin_call(
        &mut self,
        call: impl FnOnce() -> Call,
    ) -> Option<Began> {
        if self.pace.is_due() { Some(self.begin_timing(call())) } else { None }
    }

    #[inline(always)]
    pub(in crate::interceptor) fn end_call(&mut self, began: Option<Began>) {
        if let Some(began) = began {
            self.end_timing(began);
        }
    }

    #[inline(always)]
    pub(in crate::interceptor) fn beat(&self) {
        self.pulse().beat();
    }

    #[inline(always)]
    fn pulse(&self) -> &'a Pulse {
        &self.core.seats.all[self.hand.seat].pulse
    }

    #[cold]
    #[inline(never)]
    fn begin_timing(&mut self, call: Call) -> Began {
        let (core, is_brief, is_traced) = (self.core, self.pace.is_brief(), trace::is_on());
        if !is_brief || is_traced {
            let mut desk = self.hand.desk.lock_and_bias(false);
            if !is_brief {
                // Nobody should wait for a slow call.
                desk.clear(core, &mut |index| core.lock_and_schedule(index));
            }
        }
        let now = self.pulse().read_clock();
        if is_traced {
            core.trace_begin(self.index, now, &call);
        }
        Began(now, call.name)
    }

    #[cold]
    #[inline(never)]
    fn end_timing(&mut self, Began(began, name): Began) {
        let now = self.pulse().read_clock();
        let (nanos, weight) = (now.since(began), self.pace.record(began, now));
        let meter = &self.core.mailboxes[self.index].meter;
        meter.note_busy(nanos.saturating_mul(weight));
        self.core.handler_times[meter.series as usize].0.lock().record_many(nanos, weight);
        if trace::is_on() {
            self.core.trace_end(self.index, now, name);
            self.pace.time_the_next();
        }
    }

    /// Shows a message that calls no host.
    #[cold]
    #[inline(never)]
    pub(in crate::interceptor) fn trace_receipt(&self, call: Call) {
        self.core.trace_begin(self.index, Instant::now(), &call);
        self.core.trace_end(self.index, Instant::now(), call.name);
    }

    pub(in crate::interceptor) fn goal(&self) -> u64 {
        self.core.plan.routes[self.index].goal.given(self.run.micro_batches)
    }
}
