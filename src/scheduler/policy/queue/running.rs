//! Payloads that a worker has in hand: taking them, handing them back and completing them.

use super::batching::Totals;
use super::entry::{Entry, Stage};
use super::lanes::{InstanceId, LaneId};
use super::waiting::Queue;
use crate::bail;
use crate::common::arena::Slot;
use crate::error::{Result, Status};
use crate::scheduler::options::{Operation, Payload, Ticket, UNLIMITED};
use crate::sync::{Instant, Timeout, fail_point};

/// The payloads of a batch. The vectors are reused from batch to batch.
#[derive(Default)]
pub struct Contents {
    pub data: Vec<usize>,
    pub(super) slots: Vec<Slot>,
    lane: LaneId,
    pub rows: u64,
    pub cost: u64,
    /// If the pools cut the batch, what it would have cost. Otherwise 0.
    pub uncut_cost: u64,
    pub key: u64,
    pub pin: Option<InstanceId>,
    pub operation: Operation,
    pub started: Instant,
    /// The serial of the payload that came first.
    pub oldest: u64,
    pub transit: Transit,
}

/// What a panic would interrupt, and for which instance.
#[derive(Clone, Copy, Default)]
pub enum Transit {
    #[default]
    None,
    Starting(InstanceId),
    Ending(InstanceId),
}

impl Queue {
    /// Forms a batch from a ready lane, within what the pools can afford.
    pub fn take(&mut self, lane: LaneId, affordable: u64, batch: &mut Contents) {
        let mut count = self.lanes.batch_count(&self.entries, lane, affordable);
        batch.uncut_cost = if affordable == UNLIMITED { 0 } else { self.uncut_cost(lane, count) };
        batch.data.clear();
        batch.slots.clear();
        // Without memory for the whole batch, a part of it still runs.
        while count > 1
            && batch.data.try_reserve(count).and(batch.slots.try_reserve(count)).is_err()
        {
            count /= 2;
        }
        let (name, filled) = (self.lanes.get(lane).name, self.lanes.get(lane).filled);
        (batch.lane, batch.key, batch.pin) = (lane, name.key, name.pin);
        (batch.operation, batch.started) = (self.head(lane).operation, self.now());
        self.lanes.take(&mut self.entries, lane, count, &mut batch.slots);
        let (mut totals, mut oldest, now) = (Totals::default(), u64::MAX, self.lanes.clock.stamp());
        for &slot in &batch.slots {
            self.uncount(slot);
            let entry = &mut self.entries[slot];
            if !entry.has_started {
                self.counters.note_wait(entry.arrival, filled, now);
            }
            (entry.stage, entry.has_started) = (Stage::Running, true);
            batch.data.push(entry.data);
            totals.add(entry.rows, entry.cost);
            oldest = oldest.min(entry.serial);
            fail_point("scheduler take");
        }
        (batch.rows, batch.cost, batch.oldest) =
            (totals.rows, totals.cost(&self.lanes.rules), oldest);
        self.counters.batch_rows.record(batch.rows);
    }

    /// What a lane's batch would cost with ample pools, or 0 if that is the one of `count` payloads.
    fn uncut_cost(&self, lane: LaneId, count: usize) -> u64 {
        let uncut = self.lanes.batch_count(&self.entries, lane, UNLIMITED);
        let queue = self.lanes.get(lane).queue.iter(&self.entries);
        if uncut > count { self.totals(queue.take(uncut)).cost(&self.lanes.rules) } else { 0 }
    }

    fn totals(&self, slots: impl Iterator<Item = Slot>) -> Totals {
        let mut totals = Totals::default();
        slots.for_each(|slot| totals.add(self.entries[slot].rows, self.entries[slot].cost));
        totals
    }

    pub fn tickets(&self, batch: &Contents) -> impl Iterator<Item = Ticket> {
        batch.slots.iter().map(|&slot| self.entries[slot].ticket(slot))
    }

    /// A payload of a batch, with its defaults filled in, and its ticket.
    pub fn inspect(&self, batch: &Contents, index: usize) -> Result<(Payload, Ticket)> {
        let slot = batch.slot(index)?;
        let entry @ &Entry { data, rows, cost, operation, .. } = &self.entries[slot];
        let timeout = match entry.deadline {
            Instant::NEVER => Timeout::NO_WAIT,
            deadline => Timeout(deadline.since(entry.arrival.at()) as i64),
        };
        let (key, level, nested) = (batch.key, entry.level.into(), entry.is_nested);
        let payload = Payload { data, rows, cost, key, level, timeout, operation, nested };
        Ok((payload, entry.ticket(slot)))
    }

    /// Returns payloads to their lane, or drops them for `refusal`. `indices` must rise. A cost that
    /// is 0 or absent stays as it is. An error changes nothing. Otherwise, `prune` the batch next.
    pub fn hand_back(
        &mut self,
        batch: &Contents,
        (indices, costs): (&[usize], &[u64]),
        pool_limit: u64,
        refusal: Option<Status>,
    ) -> Result<()> {
        if let Some(pair) = indices.windows(2).find(|pair| pair[0] >= pair[1]) {
            bail!(InvalidArgument, "indices must rise, but {} follows {}", pair[1], pair[0]);
        }
        let new_cost = |position: usize| costs.get(position).copied().filter(|&cost| cost > 0);
        for (position, &index) in indices.iter().enumerate() {
            let rows = self.entries[batch.slot(index)?].rows;
            new_cost(position).map_or(Ok(()), |cost| self.check_cost(rows, cost, pool_limit))?;
        }
        self.counters.handed_back += indices.len() as u64;
        let time_run = self.now().since(batch.started);
        // The last goes first, so that each lands at the very front and needs no search.
        for (position, &index) in indices.iter().enumerate().rev() {
            let slot = batch.slots[index];
            let entry = &mut self.entries[slot];
            entry.cost = new_cost(position).unwrap_or(entry.cost);
            entry.expiry = Instant(entry.expiry.0.saturating_add(time_run));
            let cancelled = (entry.stage == Stage::RunningCancelled).then_some(Status::Cancelled);
            let outgrown =
                (entry.lone_cost(&self.lanes.rules) > pool_limit).then_some(Status::TooLarge);
            match cancelled.or(refusal).or(outgrown) {
                Some(reason) => self.end_as_dropped(slot, reason),
                None => self.start_waiting(slot),
            }
            fail_point("scheduler hand back");
        }
        Ok(())
    }

    /// Leaves in a batch only what has not been handed back.
    pub fn prune(&self, batch: &mut Contents) {
        batch.slots.retain(|&slot| self.entries[slot].is_running());
        batch.data.clear();
        batch.data.extend(batch.slots.iter().map(|&slot| self.entries[slot].data));
        let totals = self.totals(batch.slots.iter().copied());
        (batch.rows, batch.cost) = (totals.rows, totals.cost(&self.lanes.rules));
    }

    pub fn complete(&mut self, batch: &Contents) {
        self.counters.completed += batch.slots.len() as u64;
        self.lanes.leave(batch.lane, batch.slots.len());
        let stage = self.stage_after_release();
        batch.slots.iter().for_each(|&slot| self.entries[slot].stage = stage);
        if stage == Stage::Ended {
            self.entries.free_all(&batch.slots);
        }
    }

    pub(super) fn stage_after_release(&self) -> Stage {
        if self.arrivals.is_some() { Stage::Released } else { Stage::Ended }
    }
}

impl Contents {
    fn slot(&self, index: usize) -> Result<Slot> {
        match self.slots.get(index) {
            Some(&slot) => Ok(slot),
            None => {
                bail!(InvalidArgument, "index is {index}, but the count is {}", self.slots.len())
            }
        }
    }
}
