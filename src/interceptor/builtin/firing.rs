//! What a body sees of one firing, and how it puts off the finish.

use std::mem;

use slab::Slab;

use super::flow::Step;
use crate::bail;
use crate::error::Result;
use crate::interceptor::carrier::{Hold, Run};
use crate::interceptor::{Body, Host, Id, Message, NO_ID, Scopes};
use crate::sync::Arc;

pub struct Firing<H: Host> {
    pub(super) step: Step<H::Body>,
    pub(super) site: Site,
    pub(in crate::interceptor) run: Arc<Run<H>>,
    pub(super) stage: Stage<H>,
}

/// The node that fires.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub index: usize,
    pub id: Id,
    pub device: i32,
    pub is_cond: bool,
}

pub(super) enum Stage<H: Host> {
    /// It finishes when the body returns.
    Immediate,
    /// Its contents have moved to a deferred firing.
    Hollow,
    /// The host has it, and the run cannot end.
    Deferred(Hold<H>),
}

/// A carrier's deferred firings: those on their way back to their node, and spare ones.
pub struct Deferrals<H: Host> {
    pub(super) finished: Slab<Box<Firing<H>>>,
    pub(super) spare: Vec<Box<Firing<H>>>,
}

impl<H: Host> Default for Deferrals<H> {
    fn default() -> Self {
        Self { finished: Slab::new(), spare: Vec::new() }
    }
}

impl<H: Host> Deferrals<H> {
    /// Those that came back too late, to be dropped after unlocking.
    pub fn take_finished(&mut self) -> Vec<Box<Firing<H>>> {
        self.finished.drain().collect()
    }
}

impl<H: Host> Firing<H> {
    pub(in crate::interceptor) fn new(run: Arc<Run<H>>) -> Self {
        let site = Site { index: 0, id: NO_ID, device: 0, is_cond: false };
        Self { step: Step::default(), site, run, stage: Stage::Immediate }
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

    /// Moves the firing out of its body, to be finished later.
    pub fn defer(&mut self) -> Result<Box<Self>> {
        if !matches!(self.stage, Stage::Immediate) {
            bail!(InvalidState, "this firing of node {} is already deferred", self.site.id);
        }
        let hold = Hold::from_inside(&self.run)?;
        let spare = hold.core.deferrals.lock().spare.pop();
        let mut later = spare.unwrap_or_else(|| Box::new(Self::new(self.run.clone())));
        mem::swap(&mut later.step, &mut self.step);
        (self.step.number, self.step.micro_batch) = (later.step.number, later.step.micro_batch);
        (later.site, later.run, later.stage) = (self.site, self.run.clone(), Stage::Deferred(hold));
        self.stage = Stage::Hollow;
        Ok(later)
    }

    pub fn is_deferred(&self) -> bool {
        matches!(self.stage, Stage::Deferred(_))
    }

    /// Ends a deferred firing, from any thread.
    pub fn finish(mut self: Box<Self>, result: Result<()>) {
        let Stage::Deferred(hold) = mem::replace(&mut self.stage, Stage::Immediate) else { return };
        let (Hold { core, run, .. }, index) = (&hold, self.site.index);
        if let Err(error) = result {
            core.abort(run, core.blame(index, self.micro_batch(), &error));
        }
        let key = core.deferrals.lock().finished.insert(self) as i64;
        core.resume(run, index, key);
    }

    fn check_whole(&self) -> Result<()> {
        if matches!(self.stage, Stage::Hollow) {
            bail!(InvalidState, "this firing of node {} was deferred: use the new one", self.id());
        }
        Ok(())
    }
}
