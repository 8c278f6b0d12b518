//! What a stage's `fire` sees of one firing, and how it puts off the finish.
//!
//! A worker has one `Firing` that it uses again and again. To defer it is to move its contents to
//! another on the heap, which the host keeps. When the host finishes that one, it goes back to its
//! stage's inbox, and the stage sends its item on in its next turn.

use std::mem;

use super::run::{Run, Scopes};
use crate::bail;
use crate::error::{Result, Status};
use crate::interceptor::host::Host;
use crate::interceptor::message::{Body, Id, Message};
use crate::interceptor::policy::step::Step;
use crate::interceptor::support::RESERVED_AHEAD;
use crate::sync::{Arc, Family, Weak};

/// What a deferred firing needs of its carrier.
pub trait Owner<H: Host>: Sized {
    /// From now on the run must not end until `take_back` is called.
    fn count_deferred(&self);
    fn take_back(&self, index: usize, firing: Box<Firing<H, Self>>, result: Result<()>);
}

pub struct Firing<H: Host, C> {
    pub(super) step: Step<H::Body>,
    pub(super) run: Arc<Run<H>>,
    carrier: Weak<C>,
    site: Site,
    mode: Mode<C>,
    /// In a `Firings`, these are the firings under it. In a worker's, they are the stage's spares.
    others: Firings<H, C>,
}

/// The node that fires.
#[derive(Clone, Copy, Default)]
pub struct Site {
    pub index: usize,
    pub id: Id,
    pub device: i32,
    pub is_cond: bool,
    /// The sum of its edges' buffers, which bounds how many firings it can have under way.
    pub edge_slots: u32,
}

enum Mode<C> {
    /// It finishes when `fire` returns.
    Immediate,
    /// Its contents have moved to another firing.
    Moved,
    /// The host has it, and it keeps the carrier alive.
    Deferred(Arc<C>),
}

/// A stack that runs through the firings themselves, so that a push needs no memory.
pub struct Firings<H: Host, C>(Option<Box<Firing<H, C>>>);

impl<H: Host, C> Firings<H, C> {
    pub fn push(&mut self, mut firing: Box<Firing<H, C>>) {
        firing.others = self.take();
        self.0 = Some(firing);
    }

    pub fn pop(&mut self) -> Option<Box<Firing<H, C>>> {
        let mut top = self.0.take()?;
        self.0 = top.others.0.take();
        Some(top)
    }

    pub fn take(&mut self) -> Self {
        Self(self.0.take())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }
}

impl<H: Host, C> Default for Firings<H, C> {
    fn default() -> Self {
        Self(None)
    }
}

impl<H: Host, C> Drop for Firings<H, C> {
    /// The default would recurse once for each firing.
    fn drop(&mut self) {
        while self.pop().is_some() {}
    }
}

impl<H: Host, C> Firing<H, C> {
    pub(super) fn new(run: Arc<Run<H>>, carrier: Weak<C>) -> Self {
        let (step, site, others) = Default::default();
        Self { step, run, carrier, site, mode: Mode::Immediate, others }
    }

    /// Prepares a worker's firing for `fire`. The caller must get `spare` back with `take_spare`.
    pub(super) fn begin(&mut self, site: Site, spare: Firings<H, C>) {
        (self.site, self.mode, self.others) = (site, Mode::Immediate, spare);
    }

    pub(super) fn take_spare(&mut self) -> Firings<H, C> {
        self.others.take()
    }

    pub(super) fn has_moved(&self) -> bool {
        matches!(self.mode, Mode::Moved)
    }

    /// Moves the contents of a worker's firing to a spare one.
    pub(super) fn move_out(&mut self) -> Box<Self> {
        let mut moved = self.others.pop().unwrap_or_else(|| {
            // As with queues, a stage that has once needed a spare gets all that it can need.
            for _ in 1..RESERVED_AHEAD.min(self.site.edge_slots as usize) {
                let spare = self.new_spare();
                self.others.push(spare);
            }
            self.new_spare()
        });
        mem::swap(&mut moved.step, &mut self.step);
        (self.step.number, self.step.micro_batch) = (moved.step.number, moved.step.micro_batch);
        (moved.site, moved.run, self.mode) = (self.site, self.run.clone(), Mode::Moved);
        moved
    }

    fn new_spare(&self) -> Box<Self> {
        let mut spare = Box::new(Self::new(self.run.clone(), self.carrier.clone()));
        spare.step.inputs.reserve(self.step.inputs.capacity().max(1));
        spare
    }

    pub fn family(&self) -> Family {
        self.run.family
    }

    pub fn id(&self) -> Id {
        self.site.id
    }

    /// How many firings of the node came before it in this run.
    pub fn number(&self) -> u64 {
        self.step.number
    }

    pub fn micro_batch(&self) -> i64 {
        self.step.micro_batch
    }

    pub fn inputs(&self) -> &[Message<H::Body>] {
        &self.step.inputs
    }

    pub fn input(&self, index: usize) -> Result<&Message<H::Body>> {
        self.check_whole()?;
        match self.inputs().get(index) {
            Some(input) => Ok(input),
            None => bail!(InvalidArgument, "index is {index}, of {} inputs", self.inputs().len()),
        }
    }

    pub fn scopes(&self) -> Scopes {
        self.run.scopes(self.site.device, self.step.micro_batch)
    }

    /// Takes the body only if it succeeds.
    pub fn set_output(&mut self, body: &mut H::Body) -> Result<()> {
        self.check_whole()?;
        self.step.output = Some(mem::take(body));
        Ok(())
    }

    /// Makes an input's body the output. The input keeps it too, until the finish.
    pub fn pass_on(&mut self, index: usize) -> Result<()> {
        self.input(index)?;
        self.step.output = Some(self.step.inputs[index].body.share());
        Ok(())
    }

    /// Sends a cond's item round the loop once more.
    pub fn repeat(&mut self) -> Result<()> {
        self.check_whole()?;
        if !self.site.is_cond {
            bail!(InvalidState, "node {} is no cond, so it cannot repeat", self.site.id);
        }
        self.step.repeats = true;
        Ok(())
    }

    pub fn is_deferred(&self) -> bool {
        matches!(self.mode, Mode::Deferred(_))
    }

    fn check_whole(&self) -> Result<()> {
        if self.has_moved() {
            bail!(InvalidState, "this firing of node {} was deferred: use the new one", self.id());
        }
        Ok(())
    }
}

impl<H: Host, C: Owner<H>> Firing<H, C> {
    /// Moves the firing out of its `fire`, to be finished later.
    pub fn defer(&mut self) -> Result<Box<Self>> {
        if !matches!(self.mode, Mode::Immediate) {
            bail!(InvalidState, "this firing of node {} is already deferred", self.site.id);
        }
        let carrier = self.carrier.upgrade().ok_or(Status::Closed)?;
        let mut deferred = self.move_out();
        carrier.count_deferred();
        deferred.mode = Mode::Deferred(carrier);
        Ok(deferred)
    }

    /// Ends a deferred firing, from any thread.
    pub fn finish(mut self: Box<Self>, result: Result<()>) {
        if let Mode::Deferred(carrier) = mem::replace(&mut self.mode, Mode::Immediate) {
            carrier.take_back(self.site.index, self, result);
        }
    }
}
