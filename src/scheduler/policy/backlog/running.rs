//! Payloads that a worker has in hand: taking them, handing them back and completing them.

use std::ops::Range;

use super::plain::Item;
use super::{ANYONE, Audience, Backlog, RING, Slot, Stage};
use crate::bail;
use crate::error::{Result, Status};
use crate::scheduler::options::{Operation, Payload, Ticket};
use crate::scheduler::policy::batching::Totals;
use crate::scheduler::policy::entry::{Entry, plain_ticket};
use crate::scheduler::policy::ledger::Stamp;
use crate::sync::{Instant, Timeout, fail_point};

/// The payloads of a batch. The vectors are reused from batch to batch.
#[derive(Default)]
pub struct Taken {
    pub data: Vec<usize>,
    pub(super) lane: Slot,
    /// Of a batch from a lane.
    pub(super) slots: Vec<Slot>,
    /// Of a batch from the ring.
    pub(super) first_serial: u64,
    pub(super) arrivals: Vec<Stamp>,
    pub rows: u64,
    pub cost: u64,
    pub key: u64,
    pub operation: Operation,
    /// How many batches its run time is counted for; 0 if it is not timed.
    pub stands_for: u8,
    pub transit: Transit,
}

/// What a panic would interrupt, and for which instance.
#[derive(Clone, Copy, Default)]
pub enum Transit {
    #[default]
    None,
    Starting(u32),
    Ending(u32),
}

impl Backlog {
    /// Forms a batch from the ring or a ready lane, within what the pools can afford.
    pub fn take(&mut self, lane: Slot, affordable: u64, taken: &mut Taken) {
        taken.lane = lane;
        taken.data.clear();
        if lane == RING {
            taken.arrivals.clear();
            self.take_plain(taken);
        } else {
            taken.slots.clear();
            self.take_entries(affordable, taken);
        }
        self.ledger.batch_rows.record(taken.rows);
        self.made_room = true;
    }

    fn take_entries(&mut self, affordable: u64, taken: &mut Taken) {
        let (lane, clock) = (taken.lane, self.lanes.clock);
        let mut count = self.lanes.batch_count(&self.entries, lane, affordable);
        // Without memory for the whole batch, a part of it still runs.
        while count > 1
            && taken.data.try_reserve(count).and(taken.slots.try_reserve(count)).is_err()
        {
            count /= 2;
        }
        let filled = self.lanes.get(lane).filled;
        taken.key = self.lanes.get(lane).name.key;
        let (mut totals, mut any_can_expire) = (Totals::default(), false);
        self.lanes.take(&mut self.entries, lane, count, |slot, entry, weight| {
            (entry.stage, taken.operation) = (Stage::Running, entry.operation);
            taken.data.push(entry.data);
            taken.slots.push(slot);
            totals.add(entry.rows, entry.cost);
            any_can_expire |= entry.can_expire();
            self.levels.remove(entry.level, weight);
            self.counts.nested -= u32::from(entry.is_nested);
            if let stands_for @ 1.. = std::mem::take(&mut entry.stands_for) {
                self.counts.timed -= 1;
                self.ledger.note_wait(entry.arrival, filled, &clock, stands_for);
            }
            fail_point("scheduler take");
        });
        (taken.rows, taken.cost) = (totals.rows, totals.cost(&self.lanes.rules));
        self.counts.waiting -= count as u64;
        if any_can_expire {
            for &slot in &taken.slots {
                if self.entries[slot].can_expire() {
                    self.deadlines.remove(&mut self.entries, slot);
                }
            }
        }
    }

    pub fn audience(&self, taken: &Taken) -> Audience {
        if taken.lane == RING { ANYONE } else { self.lanes.get(taken.lane).name.audience }
    }

    pub fn ticket(&self, taken: &Taken, index: usize) -> Ticket {
        match taken.lane {
            RING => plain_ticket(taken.first_serial + index as u64),
            _ => self.entries[taken.slots[index]].ticket(taken.slots[index]),
        }
    }

    /// A payload of a batch, with its defaults filled in, and its ticket.
    pub fn inspect(&self, taken: &Taken, index: usize) -> Result<(Payload, Ticket)> {
        taken.check_index(index)?;
        let entry @ &Entry { data, rows, cost, operation, .. } = match taken.lane {
            RING => &self.plain_entry(0, taken.item(index)),
            _ => &self.entries[taken.slots[index]],
        };
        let timeout = match entry.deadline {
            Instant::NEVER => Timeout::NO_WAIT,
            deadline => Timeout(deadline.since(entry.arrival.at()) as i64),
        };
        let (key, level, nested) = (taken.key, entry.level.into(), entry.is_nested);
        let payload = Payload { data, rows, cost, key, level, timeout, operation, nested };
        Ok((payload, self.ticket(taken, index)))
    }

    /// Returns payloads to their queue, or drops them for `refusal`. `indices` must rise. A cost
    /// that is 0 or absent stays as it is. The batch must not be plain; `prune` it afterwards.
    pub fn hand_back(
        &mut self,
        taken: &Taken,
        (indices, costs): (&[usize], &[u64]),
        pool_limit: u64,
        refusal: Option<Status>,
    ) -> Result<()> {
        if let Some(pair) = indices.windows(2).find(|pair| pair[0] >= pair[1]) {
            bail!(InvalidArgument, "indices must rise, but {} follows {}", pair[1], pair[0]);
        }
        let new_cost = |position: usize| costs.get(position).copied().filter(|&cost| cost > 0);
        for (position, &index) in indices.iter().enumerate() {
            taken.check_index(index)?;
            let rows = self.entries[taken.slots[index]].rows;
            new_cost(position).map_or(Ok(()), |cost| self.check_cost(rows, cost, pool_limit))?;
        }
        self.spill();
        self.ledger.handed_back += indices.len() as u64;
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
                None => self.start_waiting_again(slot),
            }
            fail_point("scheduler hand back");
        }
        Ok(())
    }

    /// Leaves in a batch only what has not been handed back.
    pub fn prune(&self, taken: &mut Taken) {
        if taken.lane == RING {
            return;
        }
        taken.slots.retain(|&slot| self.entries[slot].is_running());
        taken.data.clear();
        taken.data.extend(taken.slots.iter().map(|&slot| self.entries[slot].data));
        let mut totals = Totals::default();
        taken.slots.iter().for_each(|&it| totals.add(self.entries[it].rows, self.entries[it].cost));
        (taken.rows, taken.cost) = (totals.rows, totals.cost(&self.lanes.rules));
    }

    pub fn complete(&mut self, taken: &Taken) {
        self.counts.completed += taken.data.len() as u64;
        if taken.lane != RING && !taken.slots.is_empty() {
            self.complete_entries(taken);
        }
    }

    fn complete_entries(&mut self, taken: &Taken) {
        self.lanes.leave(taken.lane, taken.slots.len());
        if self.arrivals.is_none() {
            taken.slots.iter().for_each(|&slot| self.entries[slot].stage = Stage::Ended);
            self.entries.free_all(&taken.slots);
        } else {
            taken.slots.iter().for_each(|&slot| self.entries[slot].stage = Stage::Released);
            self.has_outcomes = true;
        }
    }
}

impl Taken {
    /// From here on its payloads count as completed, even if a panic cuts the release short.
    pub fn begin_release(&mut self, instance: usize) {
        self.transit = Transit::Ending(instance as u32);
    }

    /// Empty unless the batch is plain.
    pub fn plain_serials(&self) -> Range<u64> {
        let count = if self.lane == RING { self.data.len() as u64 } else { 0 };
        self.first_serial..self.first_serial + count
    }

    pub(super) fn item(&self, index: usize) -> Item {
        Item { data: self.data[index], arrival: self.arrivals[index], stands_for: 0 }
    }

    fn check_index(&self, index: usize) -> Result<()> {
        if index >= self.data.len() {
            bail!(InvalidArgument, "index is {index}, but the count is {}", self.data.len());
        }
        Ok(())
    }
}
