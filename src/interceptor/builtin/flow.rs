//! The credit logic of the built-in types, as a state machine: messages go in, and steps to run and
//! messages to send come out. Several steps may be under way, but they finish in the order begun.

use std::collections::VecDeque;
use std::mem;

use super::cond::{self, Cond};
use super::ports::{Outbox, Ports};
use super::{BuiltIn, UNLIMITED};
use crate::error::Result;
use crate::interceptor::{Body, Edge, Id, Kind, Message, Periods, try_collect};

/// One firing, from its beginning to its finish.
#[derive(Default)]
pub struct Step<B> {
    /// How many firings came before.
    pub number: u64,
    pub micro_batch: i64,
    pub calls_fire: bool,
    pub inputs: Vec<Message<B>>,
    pub output: Option<B>,
    /// A cond's verdict: round the loop once more.
    pub repeats: bool,
    /// The input that a sink or a cond took from, and a cond's number for the item.
    pub(super) port: usize,
    pub(super) ticket: u64,
}

impl<B: Body> Step<B> {
    /// What the body gave, or else the first input's.
    pub(super) fn take_output(&mut self) -> B {
        let passed_on = || Some(mem::take(&mut self.inputs.first_mut()?.body));
        self.output.take().or_else(passed_on).unwrap_or_default()
    }

    /// Releases the bodies.
    pub fn clear(&mut self) {
        self.inputs.clear();
        self.output = None;
    }
}

enum Rule<B> {
    /// Compute, amplifier and counting source: one item from every input.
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
    /// How often it is to fire; for a sink, for each input.
    goal: u64,
    begun: u64,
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
        Ok(Self { rule, ports: Ports::new(id, &inputs, &outputs)?, goal: 0, begun: 0 })
    }

    /// Forgets the run so far, and releases what it held.
    pub fn reset(&mut self, goal: u64) {
        (self.goal, self.begun) = (goal, 0);
        self.ports.clear();
        match &mut self.rule {
            Rule::Join(_) => {}
            Rule::Serve(submitted) => submitted.clear(),
            Rule::Collect(arrivals) => arrivals.clear(),
            Rule::Loop(cond) => cond.clear(),
        }
    }

    /// Takes a *ready*, a *useless*, or a submitted item.
    pub fn receive(&mut self, message: Message<B>, outbox: &mut Outbox<B>) -> Result<()> {
        let is_item = message.kind == Kind::READY;
        match &mut self.rule {
            Rule::Serve(submitted) if message.kind == Kind::DATA => {
                submitted.try_reserve(1)?;
                submitted.push_back(message);
            }
            Rule::Collect(arrivals) if is_item => {
                let port = self.ports.receive(message)?;
                if self.ports.inputs[port].given <= self.goal {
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

    /// Whether it has a goal and has not reached it. Meant for a node that cannot fire.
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
