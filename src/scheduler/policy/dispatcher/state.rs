//! The dispatcher's state, and the acceptance of payloads.

use std::collections::BinaryHeap;

use super::instances::{Candidate, Instances, Phase};
use crate::common::fair_share::Score;
use crate::error::{Result, Status};
use crate::scheduler::options::*;
use crate::scheduler::policy::arbiter::{Arbiter, Worker};
use crate::scheduler::policy::queue::{Entry, InstanceId, LaneName, Queue};

/// The way to the scheduler's arbiter. The shell locks the arbiter when it is first asked for, and
/// settles it at the end of the call.
pub trait ArbiterAccess<W> {
    fn arbiter(&mut self) -> &mut Arbiter<W>;
}

pub struct Dispatcher<W> {
    pub queue: Queue,
    /// The workers that the shell must wake, once it has unlocked.
    pub woken: Vec<W>,
    /// Whether anything but room in the queue has changed that a blocked call may depend on.
    pub has_changed: bool,
    pub(super) instances: Instances<W>,
    /// The virtual clock of the instances' scores.
    pub(super) clock: Score,
    pub(super) shares_time: bool,
    /// How many instances have a batch.
    pub(super) running: u32,
    /// How many batches were ready when the offers were last revised.
    pub(super) batches_offered: usize,
    /// Kept from call to call only for its memory.
    pub(super) candidates: BinaryHeap<Candidate>,
    /// The largest batch cost that the pools of any instance can hold.
    pub(super) cost_limit: u64,
    /// This is false from when no instance had a free slot until one may have.
    pub(super) may_have_slots: bool,
    pub(super) phase: Phase,
    /// Whether the model or an instance has yet to finish closing.
    pub(super) is_closing: bool,
    /// Why payloads are dropped once the model is closed, and the next serial at that time.
    pub(super) close_reason: Status,
    pub(super) closed_at_serial: u64,
    /// Whether it stays open for nested payloads, because other models of its scheduler still drain.
    pub(super) lingers: bool,
}

impl<W: Worker> Dispatcher<W> {
    pub fn new(options: &ModelOptions, shares_time: bool, first_serial: u64) -> Self {
        Self {
            queue: Queue::new(options, first_serial),
            woken: Vec::new(),
            has_changed: false,
            instances: Instances::default(),
            clock: Score::default(),
            shares_time,
            running: 0,
            batches_offered: 0,
            candidates: BinaryHeap::new(),
            cost_limit: UNLIMITED,
            may_have_slots: false,
            phase: Phase::Open,
            is_closing: false,
            close_reason: Status::Removed,
            closed_at_serial: 0,
            lingers: false,
        }
    }

    pub fn enqueue(&mut self, payload: &Payload, pin: Option<InstanceId>) -> Result<Ticket> {
        let (entry, lane) = self.describe(payload, pin)?;
        let victim = if payload.chunk.is_first { self.check_backlog(payload)? } else { None };
        let ticket = self.queue.accept(entry, lane, payload)?;
        if let Some(victim) = victim {
            self.queue.abort_stream(victim, StreamEnd::Broken, Status::Full);
        }
        // The next enqueue may come before `react`, and must find the backlog as it should be.
        if payload.chunk.stream != 0 {
            self.move_streams();
        }
        Ok(ticket)
    }

    /// Keeps later payloads from passing one that found the queue full, until the levels release
    /// their holds. True if no other payload can get in meanwhile, unless it is nested.
    pub fn hold_place(&mut self, payload: &Payload, pin: Option<InstanceId>) -> bool {
        let Ok((entry, _)) = self.describe(payload, pin) else { return false };
        self.queue.levels.hold(&entry, entry.lone_cost(&self.queue.lanes.rules))
    }

    // Both `describe`s are inlined, or an enqueue would copy its entry three times.
    #[inline(always)]
    pub(super) fn describe(
        &self,
        payload: &Payload,
        pin: Option<InstanceId>,
    ) -> Result<(Entry, LaneName)> {
        let is_control = payload.operation != Operation::Infer;
        if is_control && pin.is_none() {
            let message = c"payload.instance is NULL, but a control operation must be pinned";
            return Err(Status::InvalidArgument.because(message));
        }
        let instance = if payload.chunk.stream == 0 {
            self.check_open(payload)?;
            if pin.is_some_and(|id| self.instances[id].phase != Phase::Open) {
                return Err(Status::Closed.because(c"the instance of the payload is closed"));
            }
            pin
        } else {
            self.check_chunk(payload, pin.is_some())?
        };
        let cost_limit = instance.map_or(self.cost_limit, |id| self.instances[id].cost_limit);
        let lane = LaneName { key: if is_control { 0 } else { payload.key }, pin, is_control };
        Ok((self.queue.describe(payload, cost_limit)?, lane))
    }

    pub(super) fn check_open(&self, payload: &Payload) -> Result<()> {
        if self.phase != Phase::Open && !(payload.nested && self.serves_nested()) {
            return Err(Status::Closed.because(c"the model is closed"));
        }
        Ok(())
    }

    /// A drain must let the work finish that it has accepted, and that work may make nested calls.
    /// Batches of later payloads do not count, or a chain of nested calls would never let it end.
    fn serves_nested(&self) -> bool {
        let mut batches = self.instances.iter().filter_map(|(_, instance)| instance.batch);
        self.phase == Phase::Draining
            && (self.lingers
                || self.has_streams()
                || batches.any(|batch| batch.oldest < self.closed_at_serial))
    }

    /// Makes the next `react` look at every offer again.
    pub(super) fn invalidate_offers(&mut self) {
        self.queue.lanes.front_changed = true;
    }
}
