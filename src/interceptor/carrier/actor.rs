//! One interceptor, and what its handler can see and do.

use super::core::Core;
use super::run::{Run, Scopes};
use super::worker::Next;
use crate::error::{Error, Result, Status};
use crate::interceptor::builtin::{Shell, Workbench};
use crate::interceptor::graph::Part;
use crate::interceptor::{Edge, Host, Id, Message, Node, Registry};
use crate::sync::Arc;

pub(super) struct Actor<H: Host> {
    pub node: Arc<Node<H>>,
    pub behaviour: Behaviour<H>,
    /// For other ranks: how many of their messages it has taken and not yet told them of.
    pub owed: Vec<(u32, u32)>,
}

pub(super) enum Behaviour<H: Host> {
    Registered(H::Actor, Box<[Edge]>),
    BuiltIn(Box<Shell<H>>),
}

impl<H: Host> Actor<H> {
    pub fn new(part: Part<H>, registry: &Registry<H>) -> Result<Box<Self>> {
        let node = &*part.node;
        let behaviour = match node.built_in() {
            Some(built_in) => Behaviour::BuiltIn(Box::new(Shell::new(built_in, &part)?)),
            None => {
                let found = registry.find(node.type_name());
                let found = found.map_err(|error| error.status.with(format!("{node}: {error}")))?;
                let actor = H::create(found, node).map_err(|error| {
                    Status::HostError.with(format!("{node} could not be created: {error}"))
                })?;
                Behaviour::Registered(actor, part.edges.into())
            }
        };
        Ok(Box::new(Self { node: part.node, behaviour, owed: Vec::new() }))
    }

    pub fn shell(&self) -> Option<&Shell<H>> {
        match &self.behaviour {
            Behaviour::BuiltIn(shell) => Some(shell),
            Behaviour::Registered(..) => None,
        }
    }

    /// Handles the batch until the run is halting. The caller releases what is left in it.
    #[inline(always)]
    pub fn handle(&mut self, turn: Turn<H>, bench: &mut Workbench<H>) -> Result<(), (i64, Error)> {
        let Turn { core, run, next, index, batch } = turn;
        let mut context = Context { core, run, next, index, node: &self.node, edges: &[] };
        match &mut self.behaviour {
            Behaviour::BuiltIn(shell) => {
                for message in batch.iter_mut().take_while(|_| core.phase().handles()) {
                    shell.handle(&mut context, bench, message.take())?;
                }
            }
            Behaviour::Registered(actor, edges) => {
                context.edges = edges;
                for message in batch.iter_mut().take_while(|_| core.phase().handles()) {
                    let handled = H::handle(actor, &mut context, message);
                    handled.map_err(|error| (message.micro_batch, error))?;
                }
            }
        }
        Ok(())
    }
}

/// What a thread brings to an interceptor's turn.
pub(super) struct Turn<'a, H: Host> {
    pub core: &'a Core<H>,
    pub run: &'a Run<H>,
    pub next: &'a mut Next,
    pub index: usize,
    pub batch: &'a mut [Message<H::Body>],
}

/// An interceptor as its handler sees it.
pub struct Context<'a, H: Host> {
    pub(in crate::interceptor) core: &'a Core<H>,
    pub(in crate::interceptor) run: &'a Run<H>,
    pub(in crate::interceptor) index: usize,
    next: &'a mut Next,
    node: &'a Node<H>,
    edges: &'a [Edge],
}

impl<'a, H: Host> Context<'a, H> {
    #[inline]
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

    pub fn stop(&self, how: crate::close_mode::CloseMode) {
        self.core.stop(self.run, how);
    }

    /// Never blocks. It fills in the source, and takes the body only if it succeeds.
    #[inline(always)]
    pub fn send(&mut self, destination: Id, message: &mut Message<H::Body>) -> Result<()> {
        let index = self.core.plan.destination(destination, message.kind)?;
        if !self.core.phase().handles() {
            return Err(Status::Closed.because(c"the run is ending"));
        }
        message.source = self.node.id;
        if self.core.dispatch(self.run, index, message)? {
            self.next.schedule(self.core, index);
        }
        Ok(())
    }

    /// Its own mailbox is scheduled for as long as it runs.
    pub(in crate::interceptor) fn send_to_self(&self, mut control: Message<H::Body>) {
        let _ = self.core.mailboxes[self.index].push(&mut control);
    }

    pub(in crate::interceptor) fn goal(&self) -> u64 {
        self.core.plan.routes[self.index].goal.given(self.run.micro_batches)
    }
}
