//! A stage's ends of its edges: the items that wait at its inputs, and the slots that it has taken
//! at its outputs.
//!
//! A producer takes a slot when it begins an item, and gets it back with *useless*. A consumer holds
//! an item from *ready* until it answers. Neither count ever passes the edge's buffer.

use std::collections::VecDeque;
use std::mem;

use crate::bail;
use crate::error::Result;
use crate::interceptor::graph::Edge;
use crate::interceptor::message::{Body, Id, Kind, Message};
use crate::interceptor::support::{make_room, try_collect};

const MOST_EDGES_NAMED: usize = 16;

/// The messages that a node has decided to send, each with its destination.
pub type Outbox<B> = Vec<(Id, Message<B>)>;

pub struct Input<B> {
    pub from: Id,
    pub buffer: u32,
    unanswered: u32,
    /// How many it has been given in this run.
    pub given: u64,
    pub items: VecDeque<Message<B>>,
}

pub struct Output {
    pub to: Id,
    pub buffer: u32,
    pub taken: u32,
    /// How many slots have come back in this run.
    pub answered: u64,
}

impl Output {
    pub fn is_full(&self) -> bool {
        self.taken == self.buffer
    }
}

pub struct Ports<B> {
    id: Id,
    pub inputs: Box<[Input<B>]>,
    pub outputs: Box<[Output]>,
    /// Each neighbour with the position of its port: the inputs in the order of their ids, and then
    /// the outputs.
    neighbours: Box<[(Id, u32)]>,
    empty_inputs: u32,
    full_outputs: u32,
}

impl<B: Body> Ports<B> {
    pub fn new(id: Id, inputs: &[Edge], outputs: &[Edge]) -> Result<Self> {
        let mut neighbours = try_collect(inputs.iter().map(|edge| edge.from).zip(0..))?;
        let mut downstream = try_collect(outputs.iter().map(|edge| edge.to).zip(0..))?;
        neighbours.sort_unstable();
        downstream.sort_unstable();
        neighbours.try_reserve_exact(downstream.len())?;
        neighbours.append(&mut downstream);
        let input = |&Edge { from, buffer, .. }| Input {
            from,
            buffer,
            unanswered: 0,
            given: 0,
            items: VecDeque::new(),
        };
        let output = |&Edge { to, buffer, .. }| Output { to, buffer, taken: 0, answered: 0 };
        Ok(Self {
            id,
            inputs: try_collect(inputs.iter().map(input))?.into(),
            outputs: try_collect(outputs.iter().map(output))?.into(),
            neighbours: neighbours.into(),
            empty_inputs: inputs.len() as u32,
            full_outputs: 0,
        })
    }

    /// Frees every slot, and gives every item's body to `keep`.
    pub fn clear(&mut self, keep: &mut impl FnMut(B)) {
        for input in &mut self.inputs {
            input.items.drain(..).for_each(|item| keep(item.body));
            (input.unanswered, input.given) = (0, 0);
        }
        for output in &mut self.outputs {
            (output.taken, output.answered) = (0, 0);
        }
        (self.empty_inputs, self.full_outputs) = (self.inputs.len() as u32, 0);
    }

    /// Takes a *ready* or a *useless*, and returns the position of the port that it came to.
    pub fn receive(&mut self, message: Message<B>) -> Result<usize> {
        let (source, id, is_item) = (message.source, self.id, message.kind == Kind::READY);
        let (upstream, downstream) = self.neighbours.split_at(self.inputs.len());
        let side = if is_item { upstream } else { downstream };
        let found = side.binary_search_by_key(&source, |it| it.0);
        let Ok(port) = found.map(|position| side[position].1 as usize) else {
            let (name, from, to) =
                if is_item { ("ready", source, id) } else { ("useless", id, source) };
            bail!(InvalidArgument, "{source} sent {name}, but there is no edge {from} -> {to}");
        };
        if is_item {
            let input = &mut self.inputs[port];
            if input.unanswered == input.buffer {
                bail!(Full, "{source} passed the buffer of edge {source} -> {id}");
            }
            make_room(&mut input.items, input.buffer as usize)?;
            self.empty_inputs -= u32::from(input.items.is_empty());
            input.unanswered += 1;
            input.given += 1;
            input.items.push_back(message);
        } else {
            let output = &mut self.outputs[port];
            if output.taken == 0 {
                bail!(InvalidState, "{source} sent useless, but edge {id} -> {source} is empty");
            }
            self.full_outputs -= u32::from(output.is_full());
            output.taken -= 1;
            output.answered += 1;
        }
        Ok(port)
    }

    /// Whether every input has an item and every output a free slot.
    pub fn are_ready(&self) -> bool {
        self.empty_inputs == 0 && self.full_outputs == 0
    }

    pub fn hold_work(&self) -> bool {
        self.inputs.iter().any(|input| input.unanswered > 0)
            || self.outputs.iter().any(|output| output.taken > 0)
    }

    pub fn consume(&mut self, port: usize) -> Option<Message<B>> {
        let items = &mut self.inputs[port].items;
        let item = items.pop_front()?;
        self.empty_inputs += u32::from(items.is_empty());
        Some(item)
    }

    /// The next item, which stays for another firing.
    pub fn peek(&mut self, port: usize) -> Option<Message<B>> {
        let item = self.inputs[port].items.front_mut()?;
        Some(Message::new(item.source, item.kind, item.micro_batch, item.body.share()))
    }

    pub fn answer(&mut self, port: usize, micro_batch: i64, outbox: &mut Outbox<B>) {
        let input = &mut self.inputs[port];
        input.unanswered -= 1;
        outbox.push((input.from, Message::new(self.id, Kind::USELESS, micro_batch, B::default())));
    }

    pub fn take_slots(&mut self, ports: std::ops::Range<usize>) {
        for output in &mut self.outputs[ports] {
            output.taken += 1;
            self.full_outputs += u32::from(output.is_full());
        }
    }

    /// Sends one item along edges whose slots have been taken for it.
    pub fn send(
        &self,
        ports: std::ops::Range<usize>,
        micro_batch: i64,
        mut body: B,
        outbox: &mut Outbox<B>,
    ) {
        let mut left = ports.len();
        for output in &self.outputs[ports] {
            left -= 1;
            let body = if left == 0 { mem::take(&mut body) } else { body.share() };
            outbox.push((output.to, Message::new(self.id, Kind::READY, micro_batch, body)));
        }
    }

    /// Names the inputs that `lacks` picks, and the full outputs.
    pub fn awaited(&self, lacks: impl Fn(usize, &Input<B>) -> bool) -> Vec<String> {
        let id = self.id;
        let inputs = self.inputs.iter().enumerate().filter(|(port, input)| lacks(*port, input));
        let items = inputs.map(|(_, input)| format!("an item on edge {} -> {id}", input.from));
        let slots = self.outputs.iter().filter(|output| output.is_full()).map(|output| {
            format!("a slot on edge {id} -> {} (buffer {})", output.to, output.buffer)
        });
        let mut all = items.chain(slots);
        let mut named: Vec<String> = all.by_ref().take(MOST_EDGES_NAMED).collect();
        named.extend(all.next().map(|_| "more".into()));
        named
    }
}
