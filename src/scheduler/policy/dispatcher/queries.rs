//! What a host can ask about a model. Nothing here changes what it will do.

use super::{ArbiterAccess, ClaimId, Demand, Dispatcher, InstanceId, Ledger, Life, Offer};
use super::{Operation, Payload};
use crate::error::Result;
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
    pub completed: u64,
    pub dropped: u64,
    pub waiting: u64,
    pub running: u64,
    pub idle_workers: u64,
    pub blocked_callers: u64,
    /// How many instances are in each `InstanceState`.
    pub instances: [u64; 4],
    pub ledger: Ledger,
}

/// What an instance is doing.
pub struct Doing<'a, W> {
    pub waker: &'a W,
    pub claim: Option<ClaimId>,
    pub is_ready: bool,
    pub staked_since: Option<Instant>,
    /// Since when, and how many payloads.
    pub running: Option<(Instant, usize)>,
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

    /// `has_workers` says whether an instance's selector competes; its model is not always told.
    pub fn probe(
        &mut self,
        payload: &Payload,
        pin: Option<InstanceId>,
        has_workers: impl Fn(&W) -> bool,
        access: &mut impl ArbiterAccess<W>,
    ) -> Result<Room> {
        self.backlog.spill();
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
        let (counts, accepted) = (self.backlog.counts, self.backlog.accepted());
        let mut stats = ModelStats {
            accepted,
            completed: counts.completed,
            dropped: counts.dropped,
            waiting: self.waiting(),
            running: accepted.saturating_sub(counts.completed + counts.dropped + self.waiting()),
            ledger: self.backlog.ledger.with_empty_waits(),
            ..ModelStats::default()
        };
        for (id, instance) in &self.instances {
            stats.idle_workers += u64::from(instance.workers);
            stats.instances[self.instance_state(id) as usize] += 1;
        }
        stats
    }

    pub fn waiting(&self) -> u64 {
        self.backlog.counts.waiting + self.backlog.ring.len
    }

    /// When the oldest payload that is first in its queue came, and whether its batch is ready.
    pub fn oldest_head(&self) -> Option<(Instant, bool)> {
        self.backlog.oldest_head()
    }

    pub fn claim(&self, id: InstanceId) -> Option<ClaimId> {
        self.instances[id].claim
    }

    pub fn doings(&self) -> impl Iterator<Item = Doing<'_, W>> {
        self.instances.iter().map(|(_, it)| Doing {
            waker: &it.waker,
            claim: it.claim,
            is_ready: it.is_ready && it.life == Life::Open,
            staked_since: matches!(it.offer, Offer::Staked { .. }).then_some(it.staked_since),
            running: it.running_since.map(|since| (since, it.payloads)),
        })
    }
}
