//! The life of a model's payloads, from acceptance to their one outcome.

use super::arena::{Arena, Slot};
use super::batching::{Rules, Totals};
use super::chain::{Chain, Links};
use super::deadlines::Deadlines;
use super::entry::{ByArrival, Entry, Stage};
use super::lanes::{Audience, LaneName, Lanes};
use super::levels::Levels;
use crate::bail;
use crate::error::{Result, Status};
use crate::scheduler::options::*;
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

/// Outcomes that the shell has yet to report.
#[derive(Default)]
pub struct Ended {
    pub dropped: Vec<(usize, Status)>,
    /// In arrival order.
    pub completed: Vec<usize>,
}

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub accepted: u64,
    pub completed: u64,
    pub dropped: u64,
    pub waiting: u64,
    pub nested: u64,
}

pub struct Backlog {
    pub entries: Arena<Entry>,
    pub lanes: Lanes,
    pub levels: Levels,
    pub counts: Counts,
    pub ended: Ended,
    /// Whether a payload has left the queue since the shell last looked.
    pub made_room: bool,
    deadlines: Deadlines,
    /// Only with ordered completion: every payload that has not ended.
    arrivals: Option<Chain<Entry, ByArrival>>,
    first_serial: u64,
    default_level: u32,
    ranks_by_deadline: bool,
}

impl Backlog {
    /// `first_serial` should differ between models, so that one's ticket means nothing to another.
    pub fn new(options: &ModelOptions, first_serial: u64) -> Self {
        Self {
            entries: Arena::default(),
            lanes: Lanes::new(Rules::new(options.batch.clone())),
            levels: Levels::new(options.limit, &options.levels),
            counts: Counts::default(),
            ended: Ended::default(),
            made_room: false,
            deadlines: Deadlines::default(),
            arrivals: options.ordered_completion.then(Chain::default),
            first_serial,
            default_level: options.default_level,
            ranks_by_deadline: options.earliest_deadline_first,
        }
    }

    /// Checks a payload against the limits that waiting cannot cure, and fills in its defaults.
    #[inline(always)]
    pub fn describe(&self, payload: &Payload, pool_limit: u64) -> Result<Entry> {
        let BatchOptions { max_size, padded, .. } = self.lanes.rules.options;
        let rows = payload.rows.max(1);
        let default_cost = if padded { 1 } else { rows.into() };
        let cost = if payload.cost == 0 { default_cost } else { payload.cost };
        if rows > max_size && max_size > 0 {
            bail!(TooLarge, "the payload has {rows} rows, above the max_batch_size of {max_size}");
        }
        self.check_cost(rows, cost, pool_limit)?;
        let level = if payload.level == 0 { self.default_level } else { payload.level };
        let level = self.levels.check(level)?;
        let level = if payload.operation == Operation::Infer { level } else { 0 };
        let own_timeout = payload.timeout.or(Timeout::FOREVER);
        Ok(Entry {
            data: payload.data,
            serial: self.first_serial + self.counts.accepted,
            arrival: self.lanes.now,
            deadline: self.lanes.now.after(own_timeout.min(self.levels.options(level).timeout)),
            cost,
            rows,
            lane: 0,
            level,
            stage: Stage::Waiting,
            operation: payload.operation,
            is_nested: payload.nested,
            is_demoted: false,
            ranks_by_deadline: self.ranks_by_deadline && level > 0,
            in_lane: Links::default(),
            in_expiry: Links::default(),
            in_arrivals: Links::default(),
        })
    }

    #[inline(always)]
    fn check_cost(&self, rows: u32, cost: u64, pool_limit: u64) -> Result<()> {
        let weight = self.lanes.rules.weight(rows, cost);
        let budget = self.lanes.rules.options.max_cost;
        if weight > budget.min(pool_limit).min(MAX_COST) {
            return Err(too_costly(weight, budget, pool_limit));
        }
        Ok(())
    }

    #[inline(always)]
    pub fn accept(&mut self, mut entry: Entry, lane: LaneName) -> Result<Ticket> {
        self.levels.admit(entry.level, entry.weight(&self.lanes.rules))?;
        if self.entries.len() == MAX_PAYLOADS {
            return Err(Status::Full.because(c"the model has the limit of 16777216 payloads"));
        }
        self.entries.make_room()?;
        entry.lane = self.lanes.join(lane)?;
        let slot = self.entries.insert(entry);
        self.counts.accepted += 1;
        if let Some(arrivals) = &mut self.arrivals {
            arrivals.push(&mut self.entries, slot);
        }
        self.start_waiting(slot);
        Ok(self.entries[slot].ticket(slot))
    }

    /// Moves the clock on: payloads expire, and delays end. True if anything may have changed.
    #[inline(always)]
    pub fn advance(&mut self, now: Instant) -> bool {
        self.lanes.now = self.lanes.now.max(now);
        let is_due = self.next_deadline() <= self.lanes.now;
        if is_due {
            self.expire();
            self.lanes.ripen();
        }
        is_due
    }

    #[inline(never)]
    fn expire(&mut self) {
        while let Some(slot) = self.deadlines.first_expired(&mut self.entries, self.lanes.now) {
            if self.levels.options(self.entries[slot].level).demote {
                self.stop_waiting(slot);
                self.entries[slot].is_demoted = true;
                self.start_waiting(slot);
            } else {
                self.drop_waiting(slot, Status::Expired);
            }
        }
        self.lanes.review_stale(&self.entries);
    }

    #[inline(always)]
    pub fn next_deadline(&self) -> Instant {
        self.deadlines.next().min(self.lanes.next_due)
    }

    pub fn cancel(&mut self, ticket: Ticket) -> Result<()> {
        let slot = Entry::slot_of(ticket);
        let known =
            self.entries.slots().contains(&slot) && self.entries[slot].ticket(slot) == ticket;
        match known.then(|| self.entries[slot].stage) {
            Some(Stage::Waiting) => {
                self.drop_waiting(slot, Status::Cancelled);
                self.lanes.review_stale(&self.entries);
                Ok(())
            }
            Some(Stage::Running | Stage::RunningCancelled) => {
                self.entries[slot].stage = Stage::RunningCancelled;
                Err(Status::InvalidState.because(c"a worker has the payload in hand"))
            }
            _ => Err(Status::NotFound.because(c"the payload has ended, or is not this model's")),
        }
    }

    /// Drops the waiting payloads that `is_doomed`, given their audience and weight.
    pub fn drop_where(&mut self, reason: Status, is_doomed: impl Fn(Audience, u64) -> bool) {
        let mut doomed: Vec<Slot> = self.entries.slots().collect();
        doomed.retain(|&slot| {
            let entry = &self.entries[slot];
            let audience = || self.lanes.get(entry.lane).name.audience;
            entry.stage == Stage::Waiting && is_doomed(audience(), entry.weight(&self.lanes.rules))
        });
        doomed.sort_unstable_by_key(|&slot| self.entries[slot].serial);
        doomed.into_iter().for_each(|slot| self.drop_waiting(slot, reason));
        self.lanes.review_stale(&self.entries);
    }

    #[inline]
    pub fn head(&self, lane: Slot) -> &Entry {
        &self.entries[self.lanes.get(lane).queue.first().expect("a ready lane has a head")]
    }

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

    fn complete_in_order(&mut self) {
        while let Some(slot) = self.arrivals.as_ref().and_then(Chain::first) {
            if self.entries[slot].stage != Stage::Released {
                break;
            }
            self.ended.completed.push(self.entries[slot].data);
            self.free(slot);
        }
    }

    fn drop_waiting(&mut self, slot: Slot, reason: Status) {
        self.stop_waiting(slot);
        self.end_as_dropped(slot, reason);
    }

    fn end_as_dropped(&mut self, slot: Slot, reason: Status) {
        self.lanes.leave(self.entries[slot].lane, 1);
        self.counts.dropped += 1;
        self.ended.dropped.push((self.entries[slot].data, reason));
        self.free(slot);
        self.complete_in_order();
    }

    fn free(&mut self, slot: Slot) {
        if let Some(arrivals) = &mut self.arrivals {
            arrivals.remove(&mut self.entries, slot);
        }
        self.entries[slot].stage = Stage::Ended;
        self.entries.free(slot);
    }

    #[inline(always)]
    fn start_waiting(&mut self, slot: Slot) {
        let entry = &mut self.entries[slot];
        entry.stage = Stage::Waiting;
        self.levels.add(entry.level, entry.weight(&self.lanes.rules));
        self.counts.waiting += 1;
        if entry.is_nested {
            self.counts.nested += 1;
            self.lanes.front_changed = true;
        }
        if entry.can_expire() {
            self.deadlines.insert(&mut self.entries, slot);
        }
        self.lanes.insert(&mut self.entries, slot);
    }

    fn stop_waiting(&mut self, slot: Slot) {
        let entry = &self.entries[slot];
        self.levels.remove(entry.level, entry.weight(&self.lanes.rules));
        self.counts.waiting -= 1;
        if entry.is_nested {
            self.counts.nested -= 1;
            self.lanes.front_changed = true;
        }
        if entry.can_expire() {
            self.deadlines.remove(&mut self.entries, slot);
        }
        self.lanes.remove(&mut self.entries, slot);
        self.made_room = true;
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

#[cold]
fn too_costly(weight: u64, budget: u64, pool_limit: u64) -> crate::error::Error {
    let (limit, name) = [
        (budget, "the max_batch_cost"),
        (pool_limit, "what the instances' pools can hold"),
        (MAX_COST, "the largest cost"),
    ]
    .into_iter()
    .min()
    .unwrap_or_default();
    Status::TooLarge.with(format!("the payload costs {weight}, above {name}, which is {limit}"))
}
