//! Payloads that a worker has in hand: taking them, handing them back and completing them.

use super::{Audience, Backlog, Slot, Stage};
use crate::bail;
use crate::error::{Result, Status};
use crate::scheduler::options::{Operation, Payload, Ticket};
use crate::scheduler::policy::batching::Totals;
use crate::scheduler::policy::entry::Entry;
use crate::sync::{Instant, Timeout};

/// The payloads of a batch. The vectors are reused from batch to batch.
#[derive(Default)]
pub struct Taken {
    pub data: Vec<usize>,
    slots: Vec<Slot>,
    lane: Slot,
    pub rows: u64,
    pub cost: u64,
    pub key: u64,
    pub operation: Operation,
}

impl Backlog {
    /// Forms a batch from a ready lane, within what the pools can afford.
    #[inline(always)]
    pub fn take(&mut self, lane: Slot, affordable: u64, taken: &mut Taken) {
        let count = self.lanes.batch_count(&self.entries, lane, affordable);
        (taken.lane, taken.key) = (lane, self.lanes.get(lane).name.key);
        taken.data.clear();
        taken.slots.clear();
        let (mut totals, mut any_can_expire) = (Totals::default(), false);
        self.lanes.take(
            &mut self.entries,
            lane,
            count,
            #[inline(always)]
            |slot, entry, weight| {
                (entry.stage, taken.operation) = (Stage::Running, entry.operation);
                taken.data.push(entry.data);
                taken.slots.push(slot);
                totals.add(entry.rows, entry.cost);
                any_can_expire |= entry.can_expire();
                self.levels.remove(entry.level, weight);
                self.counts.nested -= u64::from(entry.is_nested);
            },
        );
        (taken.rows, taken.cost) = (totals.rows, totals.cost(&self.lanes.rules));
        self.counts.waiting -= count as u64;
        self.made_room = true;
        if any_can_expire {
            for &slot in &taken.slots {
                if self.entries[slot].can_expire() {
                    self.deadlines.remove(&mut self.entries, slot);
                }
            }
        }
    }

    pub fn audience(&self, taken: &Taken) -> Audience {
        self.lanes.get(taken.lane).name.audience
    }

    /// A payload of a batch, with its defaults filled in, and its ticket.
    pub fn inspect(&self, taken: &Taken, index: usize) -> Result<(Payload, Ticket)> {
        let slot = taken.slot(index)?;
        let entry @ &Entry { data, rows, cost, operation, .. } = &self.entries[slot];
        let timeout = match entry.deadline {
            Instant::NEVER => Timeout::NO_WAIT,
            deadline => Timeout(deadline.since(entry.arrival) as i64),
        };
        let (key, level, nested) = (taken.key, entry.level.into(), entry.is_nested);
        let payload = Payload { data, rows, cost, key, level, timeout, operation, nested };
        Ok((payload, entry.ticket(slot)))
    }

    /// Returns payloads to their queue, or drops them for `refusal`. `indices` must rise. A cost
    /// that is 0 or absent stays as it is.
    pub fn hand_back(
        &mut self,
        taken: &mut Taken,
        (indices, costs): (&[usize], &[u64]),
        pool_limit: u64,
        refusal: Option<Status>,
    ) -> Result<()> {
        if let Some(pair) = indices.windows(2).find(|pair| pair[0] >= pair[1]) {
            bail!(InvalidArgument, "indices must rise, but {} follows {}", pair[1], pair[0]);
        }
        let new_cost = |position: usize| costs.get(position).copied().filter(|&cost| cost > 0);
        for (position, &index) in indices.iter().enumerate() {
            let rows = self.entries[taken.slot(index)?].rows;
            new_cost(position).map_or(Ok(()), |cost| self.check_cost(rows, cost, pool_limit))?;
        }
        // Last first, so that each lands at the very front, with no search.
        for (position, &index) in indices.iter().enumerate().rev() {
            let slot = taken.slots[index];
            let entry = &mut self.entries[slot];
            entry.cost = new_cost(position).unwrap_or(entry.cost);
            let cancelled = (entry.stage == Stage::RunningCancelled).then_some(Status::Cancelled);
            let outgrown =
                (entry.weight(&self.lanes.rules) > pool_limit).then_some(Status::TooLarge);
            match cancelled.or(refusal).or(outgrown) {
                Some(reason) => self.end_as_dropped(slot, reason),
                None => self.start_waiting(slot),
            }
        }
        remove_indices(&mut taken.slots, indices);
        remove_indices(&mut taken.data, indices);
        let mut totals = Totals::default();
        taken.slots.iter().for_each(|&it| totals.add(self.entries[it].rows, self.entries[it].cost));
        (taken.rows, taken.cost) = (totals.rows, totals.cost(&self.lanes.rules));
        Ok(())
    }

    #[inline(always)]
    pub fn complete(&mut self, taken: &Taken) {
        if taken.slots.is_empty() {
            return;
        }
        self.lanes.leave(taken.lane, taken.slots.len());
        self.counts.completed += taken.slots.len() as u64;
        if self.arrivals.is_none() {
            taken.slots.iter().for_each(|&slot| self.entries[slot].stage = Stage::Ended);
            self.entries.free_all(&taken.slots);
        } else {
            taken.slots.iter().for_each(|&slot| self.entries[slot].stage = Stage::Released);
            self.complete_in_order();
        }
    }
}

impl Taken {
    fn slot(&self, index: usize) -> Result<Slot> {
        match self.slots.get(index) {
            Some(&slot) => Ok(slot),
            None => {
                bail!(InvalidArgument, "index is {index}, but the count is {}", self.slots.len())
            }
        }
    }
}

fn remove_indices<T>(items: &mut Vec<T>, rising_indices: &[usize]) {
    let (mut indices, mut positions) = (rising_indices.iter().copied().peekable(), 0..);
    items.retain(|_| {
        let position = positions.next();
        indices.next_if(|&index| Some(index) == position).is_none()
    });
}
