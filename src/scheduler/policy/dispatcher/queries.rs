//! What a host can ask about a model. Nothing here changes what the model will do.

use super::instances::{Instance, Offer, Phase};
use super::state::{ArbiterAccess, Dispatcher};
use crate::error::Result;
use crate::scheduler::options::{Operation, Payload};
use crate::scheduler::policy::arbiter::{ClaimId, Worker};
use crate::scheduler::policy::counters::Counters;
use crate::scheduler::policy::queue::InstanceId;
use crate::sync::Instant;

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

#[derive(Clone, Copy, Debug, Default)]
pub struct Room {
    pub payloads: u64,
    pub cost: u64,
    pub would_start: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ModelStats {
    pub accepted: u64,
    pub waiting: u64,
    pub running: u64,
    pub idle_workers: u64,
    pub blocked_callers: u64,
    /// How many instances are in each `InstanceState`.
    pub instances: [u64; 4],
    pub counters: Counters,
}

/// An instance, as a dump shows it.
pub struct InstanceView<'a, W> {
    pub worker: &'a W,
    pub claim: Option<ClaimId>,
    pub is_ready: bool,
    /// When it asked for the pools that it has not taken yet.
    pub requested_at: Option<Instant>,
    /// When its batch started, and how many payloads that has.
    pub batch: Option<(Instant, usize)>,
}

impl<W: Worker> Dispatcher<W> {
    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    /// Whether any payload waits or runs.
    pub fn has_work(&self) -> bool {
        self.queue.waiting > 0 || self.running > 0
    }

    pub fn is_finished(&self) -> bool {
        self.phase == Phase::Closed && self.running == 0
    }

    pub fn is_instance_closed(&self, id: InstanceId) -> bool {
        self.instances[id].phase == Phase::Closed
    }

    pub fn is_instance_finished(&self, id: InstanceId) -> bool {
        self.is_instance_closed(id) && self.instances[id].batch.is_none()
    }

    pub fn claim(&self, id: InstanceId) -> Option<ClaimId> {
        self.instances[id].claim
    }

    pub fn instance_stats(&self, id: InstanceId) -> InstanceStats {
        let state = match &self.instances[id] {
            it if it.batch.is_some() => InstanceState::Allocated,
            it if it.phase == Phase::Closed => InstanceState::Removed,
            it if competes(it) && self.work_for(id).is_some() => InstanceState::Staged,
            _ => InstanceState::Available,
        };
        InstanceStats { state, batches: self.instances[id].batches }
    }

    pub fn room(
        &self,
        payload: &Payload,
        pin: Option<InstanceId>,
        access: &mut impl ArbiterAccess<W>,
    ) -> Result<Room> {
        let (entry, lane) = self.describe(payload, pin)?;
        let (room, lanes) = (self.queue.levels.room(&entry), &self.queue.lanes);
        let cost = entry.lone_cost(&lanes.rules);
        let has_taker = self.instances.iter().any(|(id, instance)| {
            let claim = instance.claim.filter(|_| payload.operation != Operation::Exit);
            pin.is_none_or(|pin| pin == id)
                && instance.phase == Phase::Open
                && (instance.is_ready || lane.is_control)
                && competes(instance)
                && instance.batch.is_none()
                && self.work_for(id).is_none()
                && claim
                    .is_none_or(|claim| access.arbiter().is_free_for(claim, cost, payload.nested))
        });
        let fits = room.size > 0 && room.cost >= cost;
        let would_start = fits && has_taker && lanes.would_be_ready(lane, &entry);
        Ok(Room { payloads: room.size, cost: room.cost, would_start })
    }

    pub fn stats(&self) -> ModelStats {
        let (accepted, waiting, counters) =
            (self.queue.accepted(), self.queue.waiting, self.queue.counters);
        let running =
            accepted.saturating_sub(counters.completed + counters.all_dropped() + waiting);
        let mut stats =
            ModelStats { accepted, waiting, running, counters, ..ModelStats::default() };
        for (id, instance) in self.instances.iter() {
            stats.idle_workers += u64::from(instance.workers);
            stats.instances[self.instance_stats(id).state as usize] += 1;
        }
        stats
    }

    pub fn instance_views(&self) -> impl Iterator<Item = InstanceView<'_, W>> {
        self.instances.iter().map(|(_, it)| InstanceView {
            worker: it.worker(),
            claim: it.claim,
            is_ready: it.takes_unpinned_work(),
            requested_at: match it.offer {
                Offer::Requested { since, .. } => Some(since),
                _ => None,
            },
            batch: it.batch.map(|batch| (batch.started, batch.payloads)),
        })
    }
}

/// Whether a worker waits for the instance's work, or is expected back.
fn competes<W: Worker>(instance: &Instance<W>) -> bool {
    match instance.has_selector {
        true => instance.worker().away_since() != Instant::ZERO,
        false => instance.competes || instance.workers > 0,
    }
}
