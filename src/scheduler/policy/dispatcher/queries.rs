//! What a host can ask about a model. Nothing here changes what the model will do.

use super::instances::{Instance, Offer, Phase};
use super::state::{ArbiterAccess, Dispatcher};
use crate::error::Result;
use crate::scheduler::options::{Operation, Payload, QueueLimit};
use crate::scheduler::policy::arbiter::{ClaimId, Worker};
use crate::scheduler::policy::counters::Counters;
use crate::scheduler::policy::queue::{InstanceId, LaneName, Stream};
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
    pub cost_in_time: u64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct ModelStats {
    pub accepted: u64,
    pub waiting: u64,
    pub running: u64,
    pub idle_workers: u64,
    pub blocked_callers: u64,
    /// How many tenants have payloads waiting, and how many streams have a slot or wait for one.
    pub tenants: u64,
    pub streams_in_slots: u64,
    pub streams_in_backlog: u64,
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
    /// The stream whose notice its worker is to take next.
    pub notice: Option<&'a Stream>,
}

impl<W: Worker> Dispatcher<W> {
    pub fn is_open(&self) -> bool {
        self.phase == Phase::Open
    }

    /// Whether any payload waits or runs, or any stream has yet to end.
    pub fn has_work(&self) -> bool {
        self.queue.waiting > 0 || self.running > 0 || self.has_streams()
    }

    /// The streams of a closed instance do not count. Only their notices are left, and the worker
    /// may be gone.
    pub(super) fn has_streams(&self) -> bool {
        let has_some = |it: &Instance<W>| it.phase != Phase::Closed && it.slots.taken() > 0;
        let streams = &self.queue.streams;
        !streams.all.is_empty()
            && (streams.backlog.len() > 0 || self.instances.iter().any(|it| has_some(it.1)))
    }

    pub fn is_finished(&self) -> bool {
        self.phase == Phase::Closed && self.running == 0
    }

    /// Whether the instance is closed, and its worker has heard of the end of each of its streams.
    pub fn has_nothing_more(&self, id: InstanceId) -> bool {
        self.instances[id].phase == Phase::Closed && self.instances[id].slots.taken() == 0
    }

    /// This does not wait for notices, since the worker of an aborted instance may be gone.
    pub fn is_instance_finished(&self, id: InstanceId) -> bool {
        self.instances[id].phase == Phase::Closed && self.instances[id].batch.is_none()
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
        let (mut room, lanes) = (self.queue.room(&entry, payload), &self.queue.lanes);
        if payload.chunk.is_first && self.check_backlog(payload).is_err() {
            room = QueueLimit { size: 0, cost: 0 };
        }
        let is_chunk = payload.chunk.stream != 0;
        let pin = if is_chunk { self.slot_for(payload) } else { pin };
        let lane = LaneName { pin, ..lane };
        let cost = entry.lone_cost(&lanes.rules);
        let has_taker = self.instances.iter().any(|(id, instance)| {
            let claim = instance.claim.filter(|_| payload.operation != Operation::Exit);
            pin.map_or(!is_chunk, |pin| pin == id)
                && (instance.phase == Phase::Open || is_chunk)
                && (instance.is_ready || lane.is_control)
                && competes(instance)
                && instance.batch.is_none()
                && self.work_for(id).is_none()
                && claim
                    .is_none_or(|claim| access.arbiter().is_free_for(claim, cost, payload.nested))
        });
        let fits = room.size > 0 && room.cost >= cost;
        let would_start = fits && has_taker && lanes.would_be_ready(lane, &entry);
        let cost_in_time = self.queue.cost_in_time(&entry, payload);
        Ok(Room { payloads: room.size, cost: room.cost, would_start, cost_in_time })
    }

    pub fn stats(&self) -> ModelStats {
        let (accepted, waiting, counters) =
            (self.queue.accepted(), self.queue.waiting, self.queue.counters);
        let running =
            accepted.saturating_sub(counters.completed + counters.all_dropped() + waiting);
        let mut stats =
            ModelStats { accepted, waiting, running, counters, ..ModelStats::default() };
        stats.tenants = self.queue.tenants.as_ref().map_or(0, |it| it.quotas.tenant_count()) as u64;
        stats.streams_in_backlog = self.queue.streams.backlog.len() as u64;
        for (id, instance) in self.instances.iter() {
            stats.streams_in_slots += instance.slots.taken() as u64;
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
            notice: it.slots.notices.first().map(|stream| &self.queue.streams[stream]),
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
