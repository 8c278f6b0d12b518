//! The while loop.
//!
//! An item keeps its slot on the entry edge until it leaves the loop, so that edge's buffer bounds
//! how many are inside. An item that comes back is answered as soon as it has been tested, and waits
//! here for its next slot. So the loop cannot lock up, however small its own buffers are. Items leave
//! in the order in which they entered, so that a join further down still pairs the right ones.

use std::collections::VecDeque;

use super::ports::{Outbox, Ports};
use super::step::Step;
use crate::bail;
use crate::error::Result;
use crate::interceptor::graph::{Edge, Role};
use crate::interceptor::message::Body;
use crate::interceptor::support::make_room;

const ENTRY: usize = 0;
const BACK: usize = 1;
/// The other outputs are exits.
const LOOP: usize = 0;

/// Puts a cond's edges at the positions above.
pub fn arrange(inputs: &mut [Edge], outputs: &mut [Edge]) {
    if inputs[ENTRY].role == Role::Back {
        inputs.swap(ENTRY, BACK);
    }
    if let Some(position) = outputs.iter().position(|edge| edge.role == Role::Loop) {
        outputs.swap(LOOP, position);
    }
}

#[derive(Default)]
pub struct Cond<B> {
    /// Each item's micro-batch and, once it may leave, its body. Its ticket is `left` + position.
    inside: VecDeque<(i64, Option<B>)>,
    left: u64,
    /// The micro-batch and body of those that wait for a slot on the loop edge.
    repeating: VecDeque<(i64, B)>,
    /// The micro-batch and ticket of those that are to come back.
    looping: VecDeque<(i64, u64)>,
}

impl<B: Body> Cond<B> {
    pub fn clear(&mut self, keep: &mut impl FnMut(B)) {
        self.inside.drain(..).filter_map(|item| item.1).for_each(&mut *keep);
        self.repeating.drain(..).for_each(|item| keep(item.1));
        self.looping.clear();
    }

    pub fn begin(&mut self, ports: &mut Ports<B>, step: &mut Step<B>) -> Result<bool> {
        if let Some(item) = ports.consume(BACK) {
            let micro_batch = item.micro_batch;
            let position = self.looping.iter().position(|it| it.0 == micro_batch);
            let Some((_, ticket)) = position.and_then(|it| self.looping.remove(it)) else {
                bail!(InvalidState, "micro-batch {micro_batch} came back, but is not in the loop");
            };
            (step.port, step.ticket) = (BACK, ticket);
            step.inputs.push(item);
        } else if let Some(item) = ports.consume(ENTRY) {
            let bound = ports.inputs[ENTRY].buffer as usize;
            make_room(&mut self.inside, bound)?;
            make_room(&mut self.repeating, bound)?;
            make_room(&mut self.looping, bound)?;
            (step.port, step.ticket) = (ENTRY, self.left + self.inside.len() as u64);
            self.inside.push_back((item.micro_batch, None));
            step.inputs.push(item);
        }
        Ok(!step.inputs.is_empty())
    }

    pub fn finish(&mut self, ports: &mut Ports<B>, step: &mut Step<B>, outbox: &mut Outbox<B>) {
        if step.port == BACK {
            ports.answer(BACK, step.micro_batch, outbox);
        }
        let body = step.take_output();
        if step.repeats {
            self.repeating.push_back((step.micro_batch, body));
            self.looping.push_back((step.micro_batch, step.ticket));
        } else {
            self.inside[(step.ticket - self.left) as usize].1 = Some(body);
        }
        self.send_decided(ports, outbox);
    }

    /// Sends on every tested item that has a slot.
    pub fn send_decided(&mut self, ports: &mut Ports<B>, outbox: &mut Outbox<B>) {
        while !ports.outputs[LOOP].is_full() {
            let Some((micro_batch, body)) = self.repeating.pop_front() else { break };
            ports.take_slots(LOOP..LOOP + 1);
            ports.send(LOOP..LOOP + 1, micro_batch, body, outbox);
        }
        let exits = LOOP + 1..ports.outputs.len();
        while matches!(self.inside.front(), Some((_, Some(_))))
            && !ports.outputs[exits.clone()].iter().any(|exit| exit.is_full())
        {
            let Some((micro_batch, Some(body))) = self.inside.pop_front() else { break };
            self.left += 1;
            ports.take_slots(exits.clone());
            ports.send(exits.clone(), micro_batch, body, outbox);
            ports.answer(ENTRY, micro_batch, outbox);
        }
    }

    pub fn awaited_port(&self) -> usize {
        if self.looping.is_empty() { ENTRY } else { BACK }
    }
}
