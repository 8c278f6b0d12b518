//! The five built-in types. `flow` decides; the shell here runs the bodies and does the sending.

mod cond;
mod firing;
mod flow;
mod ports;
#[cfg(all(test, not(loom)))]
mod tests;

use std::collections::VecDeque;

pub(super) use firing::Deferrals;
pub use firing::Firing;
use firing::{Site, Stage};
use flow::{Flow, Step};
use ports::Outbox;

use super::carrier::{Call, Run};
use super::graph::Part;
use super::{Context, Host, Kind, Message};
use crate::error::{Error, Result};
use crate::observe::trace;
use crate::sync::{Arc, Instant};

/// A node that could go on firing lets others run after this many.
const FIRINGS_AT_A_TIME: usize = 64;
/// The `micro_batch` of a *resume* that brings no deferred firing back.
const NO_KEY: i64 = -1;

pub const UNLIMITED: u64 = u64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BuiltIn {
    Amplifier,
    Compute,
    Cond,
    Sink,
    Source,
}

impl BuiltIn {
    pub const NAMES: [(&str, Self); 5] = [
        ("amplifier", Self::Amplifier),
        ("compute", Self::Compute),
        ("cond", Self::Cond),
        ("sink", Self::Sink),
        ("source", Self::Source),
    ];

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMES.iter().find(|row| row.0 == name).map(|row| row.1)
    }
}

/// How often a node is to fire in a run.
#[derive(Clone, Copy)]
pub enum Goal {
    Unlimited,
    Fixed(u64),
    MicroBatches,
    /// Unlimited in a run that names no number of micro-batches.
    MicroBatchesIfAny,
}

impl Goal {
    pub fn given(self, micro_batches: u64) -> u64 {
        match self {
            Self::Unlimited => UNLIMITED,
            Self::Fixed(firings) => firings,
            Self::MicroBatchesIfAny if micro_batches == 0 => UNLIMITED,
            Self::MicroBatches | Self::MicroBatchesIfAny => micro_batches,
        }
    }
}

/// What a node needs only while it is handling a message. Each thread has one, not each node.
pub struct Workbench<H: Host> {
    pub firing: Firing<H>,
    outbox: Outbox<H::Body>,
}

impl<H: Host> Workbench<H> {
    pub fn new(run: Arc<Run<H>>) -> Self {
        Self { firing: Firing::new(run), outbox: Vec::new() }
    }

    /// Releases what a failure left behind.
    pub fn clear(&mut self) {
        self.firing.step.clear();
        self.outbox.clear();
    }
}

enum Unfinished<H: Host> {
    /// The host has had it since then.
    Deferred(Instant),
    /// It waits for those before it.
    Back(Box<Firing<H>>),
}

pub struct Shell<H: Host> {
    pub flow: Flow<H::Body>,
    /// The steps from number `finished` on, once any is deferred.
    unfinished: VecDeque<Unfinished<H>>,
    finished: u64,
    is_cond: bool,
    will_resume: bool,
}

impl<H: Host> Shell<H> {
    pub fn new(built_in: BuiltIn, Part { node, edges }: &Part<H>) -> Result<Self> {
        Ok(Self {
            flow: Flow::new(node.id, (built_in, node.periods, node.serves), edges)?,
            unfinished: VecDeque::new(),
            finished: 0,
            is_cond: built_in == BuiltIn::Cond,
            will_resume: false,
        })
    }

    /// Forgets the run so far, and releases what it held.
    pub fn reset(&mut self, goal: u64) {
        self.flow.reset(goal);
        self.unfinished.clear();
        (self.finished, self.will_resume) = (0, false);
    }

    /// The count of firings that are under way, and since when the host has had the oldest.
    pub fn deferred(&self) -> Option<(usize, Instant)> {
        let Some(&Unfinished::Deferred(since)) = self.unfinished.front() else { return None };
        Some((self.unfinished.len(), since))
    }

    /// An error comes with the micro-batch that it is about.
    pub fn handle(
        &mut self,
        context: &mut Context<H>,
        bench: &mut Workbench<H>,
        message: Message<H::Body>,
    ) -> Result<(), (i64, Error)> {
        let micro_batch = message.micro_batch;
        if trace::is_on() {
            context.trace_receipt(Call::handle(&message));
        }
        match message.kind {
            Kind::START => self.reset(context.goal()),
            Kind::RESUME if micro_batch == NO_KEY => self.will_resume = false,
            Kind::RESUME => {
                let firing = context.core.deferrals.lock().finished.remove(micro_batch as usize);
                self.finish_in_order(context, &mut bench.outbox, firing);
            }
            _ => {
                let received = self.flow.receive(message, &mut bench.outbox);
                received.map_err(|error| (micro_batch, error))?;
                send_all(context, &mut bench.outbox);
            }
        }
        self.fire(context, bench).map_err(|error| (bench.firing.micro_batch(), error))
    }

    fn fire(&mut self, context: &mut Context<H>, bench: &mut Workbench<H>) -> Result<()> {
        let Workbench { firing, outbox } = bench;
        let (index, node) = (context.index(), context.node());
        let site = Site { index, id: node.id, device: node.device, is_cond: self.is_cond };
        for _ in 0..FIRINGS_AT_A_TIME {
            let phase = context.core.phase();
            if !phase.handles() || !self.flow.begin(&mut firing.step, !phase.admits())? {
                return Ok(());
            }
            if self.flow.is_origin() {
                context.run.begin_micro_batch(firing.micro_batch());
            }
            (firing.site, firing.stage) = (site, Stage::Immediate);
            if firing.step.calls_fire && context.count_call() {
                let call = Call::fire(firing.micro_batch());
                context.timed(call, &mut |context| H::fire(&context.node().task, firing))?;
            } else if firing.step.calls_fire {
                H::fire(&context.node().task, firing)?;
            }
            if matches!(firing.stage, Stage::Hollow) {
                self.unfinished.push_back(Unfinished::Deferred(Instant::coarse()));
            } else if self.unfinished.is_empty() {
                self.finish(context, outbox, &mut firing.step);
            } else {
                // It may not overtake the deferred ones, so it waits among them.
                let mut waiting = firing.defer()?;
                waiting.stage = Stage::Immediate;
                self.unfinished.push_back(Unfinished::Back(waiting));
            }
        }
        if !std::mem::replace(&mut self.will_resume, true) {
            context.core.resume(context.run, context.index(), NO_KEY);
        }
        Ok(())
    }

    fn finish_in_order(
        &mut self,
        context: &mut Context<H>,
        outbox: &mut Outbox<H::Body>,
        firing: Box<Firing<H>>,
    ) {
        let position = (firing.number() - self.finished) as usize;
        self.unfinished[position] = Unfinished::Back(firing);
        while let Some(Unfinished::Back(_)) = self.unfinished.front() {
            let Some(Unfinished::Back(mut firing)) = self.unfinished.pop_front() else { break };
            self.finish(context, outbox, &mut firing.step);
            context.core.deferrals.lock().spare.push(firing);
        }
    }

    fn finish(
        &mut self,
        context: &mut Context<H>,
        outbox: &mut Outbox<H::Body>,
        step: &mut Step<H::Body>,
    ) {
        self.flow.finish(step, outbox);
        // The inputs go before their slots come back, or memory could pass the buffers' bound.
        step.clear();
        self.finished += 1;
        send_all(context, outbox);
        if self.flow.is_origin() {
            context.core.tally_origin(context.run, context.node().id, step.micro_batch);
        }
    }
}

fn send_all<H: Host>(context: &mut Context<H>, outbox: &mut Outbox<H::Body>) {
    for (destination, message) in outbox.iter_mut() {
        if !context.try_send((*destination, message.kind), || {
            Some((message.micro_batch, std::mem::take(&mut message.body)))
        }) {
            // Credit is refused only once the run has failed, and that failure has been reported.
            let _ = context.send(*destination, message);
        }
    }
    outbox.clear();
}
