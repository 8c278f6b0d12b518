//! Payloads that a worker has in hand: taking them, handing them back and completing them.

use super::batching::Totals;
use super::entry::{Entry, Stage};
use super::history::Sample;
use super::lanes::{InstanceId, LaneId};
use super::streams::StreamId;
use super::waiting::Queue;
use crate::bail;
use crate::common::arena::Slot;
use crate::error::{Result, Status};
use crate::scheduler::options::{Operation, Payload, StreamEnd, Ticket};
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
    /// This is what a batch of `Operation::EndStream` has in place of payloads.
    pub notice: Notice,
    /// For the history: what it cost when it started, what it took from the queue, and from when
    /// on it could have started.
    first_cost: u64,
    queue_cost: u64,
    ready_at: Instant,
}

/// Tells a worker that a stream has ended.
#[derive(Clone, Copy, Default)]
pub struct Notice {
    pub stream: StreamId,
    pub id: u64,
    pub slot: u32,
    pub reason: StreamEnd,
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
        let in_time = self.budget_in_time(lane);
        let mut count = self.lanes.batch_count(&self.entries, lane, affordable.min(in_time));
        batch.uncut_cost =
            if affordable >= in_time { 0 } else { self.uncut_cost(lane, in_time, count) };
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
        batch.ready_at = self.head(lane).arrival.at().max(filled.at());
        batch.queue_cost = self.levels.cost_on(0);
        self.lanes.take(&mut self.entries, lane, count, &mut batch.slots);
        if self.has_terms {
            self.start_terms(&batch.slots);
        }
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
        (batch.first_cost, batch.queue_cost) =
            (batch.cost, batch.queue_cost - self.levels.cost_on(0));
        self.counters.batch_rows.record(batch.rows);
    }

    /// What a lane's batch would cost with ample pools, or 0 if that is the one of `count` payloads.
    fn uncut_cost(&self, lane: LaneId, budget: u64, count: usize) -> u64 {
        let (uncut, queue) =
            (self.lanes.batch_count(&self.entries, lane, budget), self.queued_in(lane));
        if uncut > count { self.totals(queue.take(uncut)).cost(&self.lanes.rules) } else { 0 }
    }

    pub(super) fn totals(&self, slots: impl Iterator<Item = Slot>) -> Totals {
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
        let (timeout, tenant, chunk) = match self.terms.get(slot).filter(|_| self.has_terms) {
            Some(terms) => (terms.timeout, terms.tenant, terms.chunk),
            None => (entry.timeout(), 0, Default::default()),
        };
        let deadline = match self.deadline(slot) {
            Instant::NEVER => Timeout::NO_WAIT,
            deadline => Timeout(deadline.since(batch.started).max(1) as i64),
        };
        let (key, level, nested) = (batch.key, entry.level.into(), entry.is_nested);
        let payload = Payload {
            data,
            rows,
            cost,
            key,
            level,
            timeout,
            operation,
            nested,
            tenant,
            deadline,
            chunk,
        };
        Ok((payload, entry.ticket(slot)))
    }

    /// For each payload of a batch, whether it was cancelled while the worker had it.
    pub fn cancelled(&self, batch: &Contents) -> impl Iterator<Item = bool> {
        batch.slots.iter().map(|&slot| self.entries[slot].stage == Stage::RunningCancelled)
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
            let timeout_at =
                if self.has_terms { &mut self.terms[slot].timeout_at } else { &mut entry.expiry };
            timeout_at.0 = timeout_at.0.saturating_add(time_run);
            let cancelled = (entry.stage == Stage::RunningCancelled).then_some(Status::Cancelled);
            let outgrown =
                (entry.lone_cost(&self.lanes.rules) > pool_limit).then_some(Status::TooLarge);
            match cancelled.or(refusal).or(outgrown) {
                Some(reason) => self.end_as_dropped(slot, reason),
                None => {
                    self.count(slot);
                    self.enter_lane(slot);
                }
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
        let (now, cost, queue_cost) = (self.now(), batch.first_cost, batch.queue_cost);
        let sample = Sample { cost, run_ns: now.since(batch.started), queue_cost };
        let sample = (batch.operation == Operation::Infer).then_some(sample);
        sample.into_iter().for_each(|sample| self.history.record(sample, batch.ready_at, now));
        if self.has_terms {
            self.complete_terms(&batch.slots, sample);
        }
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
    /// Makes this a batch without payloads, which tells of the end of a stream.
    pub fn set_notice(&mut self, notice: Notice, now: Instant) {
        let (mut data, mut slots) =
            (std::mem::take(&mut self.data), std::mem::take(&mut self.slots));
        data.clear();
        slots.clear();
        let (operation, transit) = (Operation::EndStream, self.transit);
        let oldest = u64::MAX;
        *self = Self {
            data,
            slots,
            operation,
            started: now,
            oldest,
            transit,
            notice,
            ..Self::default()
        };
    }

    fn slot(&self, index: usize) -> Result<Slot> {
        match self.slots.get(index) {
            Some(&slot) => Ok(slot),
            None => {
                bail!(InvalidArgument, "index is {index}, but the count is {}", self.slots.len())
            }
        }
    }
}
