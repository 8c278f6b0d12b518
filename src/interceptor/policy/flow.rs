//! The credit rules of the five built-in types.
//!
//! Messages go in through [`Flow::receive`]. [`Flow::begin`] gives a step whenever the node can fire,
//! and [`Flow::finish`] gives the messages that the step causes. Several steps may be under way at
//! once, but the caller must finish them in the order in which they began.

use std::collections::VecDeque;

use super::cond::{self, Cond};
use super::ports::{Outbox, Ports};
use super::step::Step;
use crate::error::Result;
use crate::interceptor::graph::{BuiltIn, Edge, Periods, UNLIMITED};
use crate::interceptor::message::{Body, Id, Kind, Message};
use crate::interceptor::support::{make_room, try_collect};

enum Rule<B> {
    /// A compute node, an amplifier or a counting source, which takes one item from every input.
    Join(Periods),
    /// A serving source, with what has been submitted.
    Serve(VecDeque<Message<B>>),
    /// A sink, with the input of each waiting item in the order of arrival.
    Collect(VecDeque<usize>),
    Loop(Box<Cond<B>>),
}

pub struct Flow<B> {
    rule: Rule<B>,
    ports: Ports<B>,
    /// How often it is to fire. A sink fires so often for each input.
    goal: u64,
    begun: u64,
    /// The sum of its inputs' buffers.
    input_slots: usize,
}

/// Whether step `number` is the last of a period.
fn completes(number: u64, period: u32) -> bool {
    period == 1 || (number + 1) % u64::from(period) == 0
}

impl<B: Body> Flow<B> {
    pub fn new(id: Id, shape: (BuiltIn, Periods, bool), edges: &[Edge]) -> Result<Self> {
        let side = |is_in| try_collect(edges.iter().copied().filter(|it| (it.to == id) == is_in));
        let (mut inputs, mut outputs) = (side(true)?, side(false)?);
        let rule = match shape {
            (BuiltIn::Cond, ..) => {
                cond::arrange(&mut inputs, &mut outputs);
                Rule::Loop(Box::default())
            }
            (BuiltIn::Sink, ..) => Rule::Collect(VecDeque::new()),
            (_, _, true) => Rule::Serve(VecDeque::new()),
            (_, periods, false) => Rule::Join(periods),
        };
        let input_slots = inputs.iter().map(|edge| edge.buffer as usize).sum();
        Ok(Self { rule, ports: Ports::new(id, &inputs, &outputs)?, goal: 0, begun: 0, input_slots })
    }

    /// Sets how often it is to fire in the run that begins.
    pub fn start(&mut self, goal: u64) {
        self.goal = goal;
    }

    /// Forgets the run, and gives every body that it still holds to `keep`.
    pub fn clear(&mut self, keep: &mut impl FnMut(B)) {
        (self.goal, self.begun) = (0, 0);
        self.ports.clear(keep);
        match &mut self.rule {
            Rule::Join(_) => {}
            Rule::Serve(submitted) => submitted.drain(..).for_each(|item| keep(item.body)),
            Rule::Collect(arrivals) => arrivals.clear(),
            Rule::Loop(cond) => cond.clear(keep),
        }
    }

    /// Takes a *ready*, a *useless*, or a submitted item.
    pub fn receive(&mut self, message: Message<B>, outbox: &mut Outbox<B>) -> Result<()> {
        let is_item = message.kind == Kind::READY;
        match &mut self.rule {
            Rule::Serve(submitted) if message.kind == Kind::DATA => {
                make_room(submitted, self.ports.outputs[0].buffer as usize)?;
                submitted.push_back(message);
            }
            Rule::Collect(arrivals) if is_item => {
                let port = self.ports.receive(message)?;
                if self.ports.inputs[port].given <= self.goal {
                    make_room(arrivals, self.input_slots)?;
                    arrivals.push_back(port);
                }
            }
            Rule::Loop(cond) => {
                self.ports.receive(message)?;
                cond.send_decided(&mut self.ports, outbox);
            }
            _ => drop(self.ports.receive(message)?),
        }
        Ok(())
    }

    /// Fills an empty `step` if the node can fire. While `draining`, no new micro-batch begins.
    pub fn begin(&mut self, step: &mut Step<B>, draining: bool) -> Result<bool> {
        let (ports, number) = (&mut self.ports, self.begun);
        (step.number, step.calls_fire, step.repeats) = (number, true, false);
        match &mut self.rule {
            Rule::Join(periods) => {
                let is_held = draining && ports.inputs.is_empty();
                if !ports.are_ready() || number >= self.goal || is_held {
                    return Ok(false);
                }
                let (period, offset) = (periods.run_per_steps, periods.run_at_offset);
                step.calls_fire = period == 1 || number % u64::from(period) == offset.into();
                let consumes = completes(number, periods.reply_up_per_steps);
                for port in 0..ports.inputs.len() {
                    step.inputs.extend(if consumes {
                        ports.consume(port)
                    } else {
                        ports.peek(port)
                    });
                }
                if completes(number, periods.send_down_per_steps) {
                    ports.take_slots(0..ports.outputs.len());
                }
            }
            Rule::Serve(submitted) => {
                if !ports.are_ready() || submitted.is_empty() {
                    return Ok(false);
                }
                step.inputs.extend(submitted.pop_front());
                ports.take_slots(0..ports.outputs.len());
            }
            Rule::Collect(arrivals) => {
                let Some(port) = arrivals.pop_front() else { return Ok(false) };
                step.port = port;
                step.inputs.extend(ports.consume(port));
            }
            Rule::Loop(cond) => {
                if !cond.begin(ports, step)? {
                    return Ok(false);
                }
            }
        }
        step.micro_batch = step.inputs.first().map_or(number as i64, |item| item.micro_batch);
        self.begun += 1;
        Ok(true)
    }

    /// Sends *ready* downstream and then *useless* upstream. The caller clears the step.
    pub fn finish(&mut self, step: &mut Step<B>, outbox: &mut Outbox<B>) {
        let ports = &mut self.ports;
        let outputs = 0..ports.outputs.len();
        match &mut self.rule {
            Rule::Join(periods) => {
                if completes(step.number, periods.send_down_per_steps) {
                    ports.send(outputs, step.micro_batch, step.take_output(), outbox);
                }
                if completes(step.number, periods.reply_up_per_steps) {
                    for (port, item) in step.inputs.iter().enumerate() {
                        ports.answer(port, item.micro_batch, outbox);
                    }
                }
            }
            Rule::Serve(_) => ports.send(outputs, step.micro_batch, step.take_output(), outbox),
            Rule::Collect(_) => ports.answer(step.port, step.micro_batch, outbox),
            Rule::Loop(cond) => cond.finish(ports, step, outbox),
        }
    }

    /// Whether its firings are where micro-batches begin.
    pub fn is_origin(&self) -> bool {
        self.ports.inputs.is_empty()
    }

    /// For a serving source: how many submissions of this run its edges have had credit for.
    pub fn submission_limit(&self) -> Option<u64> {
        let Rule::Serve(_) = self.rule else { return None };
        let limits = self.ports.outputs.iter().map(|it| it.answered + u64::from(it.buffer));
        Some(limits.fold(self.goal, u64::min))
    }

    /// Whether it has a goal and has not reached it. Ask this only of a node that cannot fire.
    pub fn is_short_of_goal(&self) -> bool {
        self.goal != UNLIMITED
            && match self.rule {
                Rule::Collect(_) => self.ports.inputs.iter().any(|input| input.given < self.goal),
                _ => self.begun < self.goal,
            }
    }

    pub fn holds_work(&self) -> bool {
        self.ports.hold_work()
    }

    /// What keeps it from firing.
    pub fn awaited(&self) -> Vec<String> {
        match &self.rule {
            Rule::Collect(_) => self.ports.awaited(|_, input| input.given < self.goal),
            Rule::Loop(cond) => self.ports.awaited(|port, _| port == cond.awaited_port()),
            _ if self.begun >= self.goal => Vec::new(),
            _ => self.ports.awaited(|_, input| input.items.is_empty()),
        }
    }
}
