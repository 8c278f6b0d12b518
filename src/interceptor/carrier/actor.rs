//! One interceptor, and its turn.

use std::mem;

use super::context::{Call, Context, Hand};
use super::core::Core;
use super::desk::Label;
use super::mailbox::Batch;
use super::meter::{Pace, Task};
use super::run::Run;
use crate::error::{Error, Result, Status};
use crate::interceptor::builtin::{Shell, Workbench};
use crate::interceptor::graph::Part;
use crate::interceptor::{Edge, Host, Node, Registry};
use crate::observe::trace;
use crate::sync::{Arc, fail_point};

pub(super) struct Actor<H: Host> {
    pub node: Arc<Node<H>>,
    pub label: Label,
    pub pace: Pace,
    pub behaviour: Behaviour<H>,
    /// For other ranks: how many of their messages it has taken and not yet told them of.
    pub owed: Vec<(u32, u32)>,
}

pub(super) enum Behaviour<H: Host> {
    Registered(H::Actor, Box<[Edge]>),
    BuiltIn(Box<Shell<H>>),
}

/// What a thread brings to an interceptor's turn.
pub(super) struct Turn<'a, H: Host> {
    pub core: &'a Core<H>,
    pub run: &'a Run<H>,
    pub hand: &'a mut Hand<H>,
    pub bench: &'a mut Workbench<H>,
    pub batch: &'a mut Batch<H::Body>,
}

impl<H: Host> Actor<H> {
    pub fn new(part: Part<H>, label: Label, registry: &Registry<H>) -> Result<Box<Self>> {
        let node = &*part.node;
        let behaviour = match node.built_in() {
            Some(built_in) => Behaviour::BuiltIn(Box::new(Shell::new(built_in, &part)?)),
            None => {
                let found = registry.find(node.type_name());
                let found = found
                    .map_err(|error| error.status.formatted(format_args!("{node}: {error}")))?;
                let actor = H::create(found, node).map_err(|error| {
                    Status::HostError
                        .formatted(format_args!("{node} could not be created: {error}"))
                })?;
                Behaviour::Registered(actor, part.edges.into())
            }
        };
        Ok(Box::new(Self {
            node: part.node,
            label,
            pace: Pace::new(),
            behaviour,
            owed: Vec::new(),
        }))
    }

    #[inline]
    pub fn shell(&self) -> Option<&Shell<H>> {
        match &self.behaviour {
            Behaviour::BuiltIn(shell) => Some(shell),
            Behaviour::Registered(..) => None,
        }
    }

    /// Handles the batch and empties it. Once the run is halting, the rest is released.
    #[inline(always)]
    pub fn take_turn(&mut self, Turn { core, run, hand, bench, batch }: Turn<H>) {
        fail_point("turn");
        let index = self.label.index as usize;
        let (meter, pulse) = (&core.mailboxes[index].meter, &core.seats.all[hand.seat].pulse);
        meter.note_taken(batch.len());
        pulse.set_task(Task::Turn(index));
        if trace::is_on() {
            self.pace.time_the_next();
        }
        let (node, pace, has_many) = (&*self.node, &mut self.pace, batch.len() > 1);
        let mut context = Context { core, run, index, hand, node, edges: &[], pace, has_many };
        let failure = 'turn: {
            match &mut self.behaviour {
                Behaviour::BuiltIn(shell) => {
                    for message in batch.as_mut_slice() {
                        if !core.seems_to_handle() {
                            break 'turn None;
                        }
                        if let Err(failure) = shell.handle(&mut context, bench, message.take()) {
                            break 'turn Some(failure);
                        }
                        meter.note_handled();
                    }
                }
                Behaviour::Registered(actor, edges) => {
                    context.edges = edges;
                    for message in batch.as_mut_slice() {
                        if !core.seems_to_handle() {
                            break 'turn None;
                        }
                        pulse.beat();
                        let began = context.begin_call(|| Call::handle(message));
                        let handled = H::handle(actor, &mut context, message);
                        context.end_call(began);
                        meter.note_handled();
                        if let Err(error) = handled {
                            break 'turn Some((message.micro_batch, error));
                        }
                    }
                }
            }
            // Every body has been taken, so there is nothing to drop.
            return mem::forget(batch.drain(..));
        };
        cut_short(core, run, index, failure);
        bench.clear();
        batch.clear();
    }
}

#[cold]
#[inline(never)]
fn cut_short<H: Host>(core: &Core<H>, run: &Run<H>, index: usize, failure: Option<(i64, Error)>) {
    core.mailboxes[index].meter.note_taken(0);
    if let Some((micro_batch, error)) = failure {
        core.abort(run, core.blame(index, micro_batch, &error));
    }
}
