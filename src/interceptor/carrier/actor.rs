//! The part of an interceptor that only the worker which gives it a turn may touch.

use std::collections::VecDeque;

use super::firing::{Firing, Firings};
use crate::error::{Result, Status};
use crate::interceptor::graph::{Edge, Node, NodeWithEdges};
use crate::interceptor::host::Host;
use crate::interceptor::policy::flow::Flow;
use crate::interceptor::registry::Registry;
use crate::sync::{Arc, Instant};

/// Calls that are shorter than this are *brief*: handing one to another thread would take about as
/// long as making it.
const BRIEF_NS: u64 = 2000;

/// `C` is the carrier to which its deferred firings go back.
pub struct Actor<H: Host, C> {
    pub node: Arc<Node<H::Task>>,
    /// Present for a registered type, as are `edges`.
    pub instance: Option<H::Instance>,
    pub edges: Box<[Edge]>,
    /// Present for a built-in type, except during its turn.
    pub stage: Option<Box<Stage<H, C>>>,
    /// For each other rank, how many of its messages have been taken since it last got credit.
    pub owed: Vec<(u32, u32)>,
    pub last_call_ended: Instant,
    /// The longest of its recent calls. Each later call lowers this by an eighth.
    recent_ns: u64,
}

impl<H: Host, C> Actor<H, C> {
    pub fn new(declared: NodeWithEdges<H::Task>, registry: &Registry<H>) -> Result<Box<Self>> {
        let (edge_slots, NodeWithEdges { node, edges }) = (declared.edge_slots(), declared);
        let (instance, edges, stage) = if let Some(built_in) = node.built_in() {
            let flow = Flow::new(node.id, (built_in, node.periods, node.serves), &edges)?;
            let (unfinished, spare) = Default::default();
            let stage = Stage { flow, edge_slots, unfinished, finished: 0, spare };
            (None, Box::default(), Some(Box::new(stage)))
        } else {
            let of_type = registry
                .find(node.type_name())
                .map_err(|error| error.status.formatted(format_args!("{}: {error}", *node)))?;
            let instance = H::create(of_type, &node).map_err(|error| {
                Status::HostError.formatted(format_args!("{} could not be created: {error}", *node))
            })?;
            (Some(instance), edges.into(), None)
        };
        let (owed, last_call_ended) = Default::default();
        Ok(Box::new(Self { node, instance, edges, stage, owed, last_call_ended, recent_ns: 0 }))
    }

    pub fn note_call(&mut self, nanos: u64, ended: Instant) {
        self.recent_ns = nanos.max(self.recent_ns - self.recent_ns / 8);
        self.last_call_ended = ended;
    }

    pub fn is_brief(&self) -> bool {
        self.recent_ns < BRIEF_NS
    }
}

/// A built-in node: its credit, and its firings that have begun and not yet sent their items on.
pub struct Stage<H: Host, C> {
    pub flow: Flow<H::Body>,
    /// The sum of its edges' buffers.
    pub edge_slots: u32,
    /// The firings from number `finished` on. It is empty unless the first of them was deferred.
    pub unfinished: VecDeque<Unfinished<H, C>>,
    pub finished: u64,
    /// Kept so that a warm deferral allocates nothing.
    pub spare: Firings<H, C>,
}

pub enum Unfinished<H: Host, C> {
    /// The host has had it since then.
    Deferred(Instant),
    /// It is done, and waits for those before it.
    Done(Box<Firing<H, C>>),
}

impl<H: Host, C> Stage<H, C> {
    /// Puts a firing that the host has finished in its place among the others.
    pub fn take_back(&mut self, firing: Box<Firing<H, C>>) {
        let position = (firing.number() - self.finished) as usize;
        // It has no place if no memory was left for one, which has ended the run.
        if let Some(place) = self.unfinished.get_mut(position) {
            *place = Unfinished::Done(firing);
        }
    }

    /// The oldest unfinished firing, if it is done.
    pub fn pop_done(&mut self) -> Option<Box<Firing<H, C>>> {
        match self.unfinished.pop_front()? {
            Unfinished::Done(firing) => return Some(firing),
            deferred => self.unfinished.push_front(deferred),
        }
        None
    }

    /// How many firings are under way, and since when the host has had the oldest.
    pub fn deferred(&self) -> Option<(usize, Instant)> {
        let Some(&Unfinished::Deferred(since)) = self.unfinished.front() else { return None };
        Some((self.unfinished.len(), since))
    }

    /// Forgets the run, and gives every body that it still holds to `keep`.
    pub fn clear(&mut self, keep: &mut impl FnMut(H::Body)) {
        self.flow.clear(keep);
        self.finished = 0;
        for unfinished in self.unfinished.drain(..) {
            if let Unfinished::Done(mut firing) = unfinished {
                firing.step.clear(keep);
            }
        }
    }
}
