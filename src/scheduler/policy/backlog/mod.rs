//! The life of a model's payloads, from acceptance to their one outcome.

mod running;

use super::arena::{Arena, Slot};
use super::batching::Rules;
use super::chain::{Chain, Links};
use super::deadlines::Deadlines;
use super::entry::{ByArrival, Entry, Stage};
use super::lanes::{Audience, LaneName, Lanes};
use super::levels::Levels;
use crate::bail;
use crate::error::{Result, Status};
use crate::scheduler::options::*;
use crate::sync::{Instant, Timeout};
pub use running::Taken;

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
