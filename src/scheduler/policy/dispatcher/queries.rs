//! What a host can ask about a model. Nothing here changes it.

use super::{ArbiterAccess, Demand, Dispatcher, InstanceId, Life, Operation, Payload};
use crate::error::Result;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum InstanceState {
    Available,
    Staged,
    Allocated,
    Removed,
}

#[derive(Clone, Copy, Debug)]
pub struct InstanceStats {
    pub state: InstanceState,
    pub batches: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub payloads: u64,
    pub cost: u64,
    pub would_start: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ModelStats {
    pub accepted: u64,
    pub completed: u64,
    pub dropped: u64,
    pub waiting: u64,
    pub running: u64,
    pub idle_workers: u64,
    pub blocked_callers: u64,
}

impl<W: Clone> Dispatcher<W> {
    pub fn instance_stats(&self, id: InstanceId) -> InstanceStats {
        InstanceStats { state: self.instance_state(id), batches: self.instances[id].batches }
    }

    fn instance_state(&self, id: InstanceId) -> InstanceState {
        let instance = &self.instances[id];
        if instance.running_since.is_some() {
            InstanceState::Allocated
        } else if instance.life == Life::Closed {
            InstanceState::Removed
        } else if (instance.competes || instance.workers > 0) && self.work_for(id).is_some() {
            InstanceState::Staged
        } else {
            InstanceState::Available
        }
    }

    /// `has_workers` says whether the selector of an instance competes; its model is not always told.
    pub fn probe(
        &self,
        payload: &Payload,
        pin: Option<InstanceId>,
        has_workers: impl Fn(&W) -> bool,
        access: &mut impl ArbiterAccess<W>,
    ) -> Result<Room> {
        let (entry, lane) = self.describe(payload, pin)?;
        let (room, lanes) = (self.backlog.levels.room(entry.level), &self.backlog.lanes);
        let demand = Demand { cost: entry.weight(&lanes.rules), is_nested: payload.nested };
        let has_taker = self.instances.iter().any(|(id, instance)| {
            let is_idle = instance.running_since.is_none() && self.work_for(id).is_none();
            let claim = instance.claim.filter(|_| payload.operation != Operation::Exit);
            pin.is_none_or(|pin| pin == id)
                && instance.life == Life::Open
                && (instance.is_ready || lane.is_control)
                && (instance.competes || instance.workers > 0)
                && (!instance.has_selector || has_workers(&instance.waker))
                && is_idle
                && claim.is_none_or(|claim| access.arbiter().is_free_for(claim, demand))
        });
        let fits = room.size > 0 && room.cost >= demand.cost;
        let would_start = fits && has_taker && lanes.would_be_ready(lane, &entry);
        Ok(Room { payloads: room.size, cost: room.cost, would_start })
    }

    pub fn stats(&self) -> ModelStats {
        let counts = self.backlog.counts;
        ModelStats {
            accepted: counts.accepted,
            completed: counts.completed,
            dropped: counts.dropped,
            waiting: counts.waiting,
            running: counts.accepted - counts.completed - counts.dropped - counts.waiting,
            idle_workers: self.instances.iter().map(|it| u64::from(it.1.workers)).sum(),
            blocked_callers: 0,
        }
    }
}
