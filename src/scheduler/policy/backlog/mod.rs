//! The life of a model's payloads, from acceptance to their one outcome.

mod ending;
mod plain;
mod running;
mod salvage;

use super::batching::Rules;
use super::deadlines::Deadlines;
use super::entry::{ByArrival, Entry, Stage, plain_serial};
use super::lanes::{ANYONE, Audience, LaneName, Lanes};
use super::ledger::{Ledger, Stamp};
use super::levels::Levels;
use crate::bail;
use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::{LinkedList, Links};
use crate::error::{Error, Result, Status};
use crate::scheduler::options::*;
use crate::sync::{Instant, Timeout, fail_point, prefetch_for_write};
pub use ending::Drops;
pub use plain::RING;
use plain::{Ring, Spilled};
pub use running::{Taken, Transit};

pub const IN_HAND: Error = Status::InvalidState.because(c"a worker has the payload in hand");

#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub completed: u64,
    pub dropped: u64,
    /// As entries, and so not in the ring.
    pub waiting: u64,
    pub nested: u32,
    /// Waiting payloads whose wait will be recorded.
    pub timed: u32,
}

// In this order, so that what each call touches lies in few cache lines.
#[repr(C)]
pub struct Backlog {
    pub ring: Ring,
    next_serial: u64,
    pub counts: Counts,
    /// Whether entries are so many that a plain payload must be checked against their limit.
    is_crowded: bool,
    /// Whether a payload has left the queue since the shell last looked.
    pub made_room: bool,
    /// Whether there may be drops to claim, or completions.
    pub has_outcomes: bool,
    pub lanes: Lanes,
    pub entries: Arena<Entry>,
    pub levels: Levels,
    deadlines: Deadlines,
    drops: Drops,
    /// Only with ordered completion: every payload that is neither dropped nor reported.
    arrivals: Option<LinkedList<Entry, ByArrival>>,
    spilled: Spilled,
    first_serial: u64,
    default_level: u32,
    ranks_by_deadline: bool,
    pub ledger: Ledger,
}

impl Backlog {
    /// `first_serial` should differ between models, so that one's ticket means nothing to another.
    pub fn new(options: &ModelOptions, first_serial: u64) -> Result<Self> {
        let mut backlog = Self {
            ring: Ring::default(),
            next_serial: first_serial,
            is_crowded: false,
            ledger: Ledger::default(),
            spilled: Spilled::default(),
            entries: Arena::default(),
            lanes: Lanes::new(Rules::new(options.batch.clone())),
            levels: Levels::new(options.limit, &options.levels),
            counts: Counts::default(),
            drops: Drops::default(),
            has_outcomes: false,
            made_room: false,
            deadlines: Deadlines::default(),
            arrivals: options.ordered_completion.then(LinkedList::default),
            first_serial,
            default_level: options.default_level,
            ranks_by_deadline: options.earliest_deadline_first,
        };
        let name = LaneName { key: 0, audience: ANYONE, is_control: false };
        backlog.spilled.lane = backlog.lanes.join(name)?;
        backlog.review_ring(true);
        Ok(backlog)
    }

    pub fn accepted(&self) -> u64 {
        self.next_serial - self.first_serial
    }

    /// Checks a payload against the limits that waiting cannot cure, and fills in its defaults.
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
        Ok(self.entry(&Payload { rows, cost, ..*payload }, level, self.lanes.clock.stamp()))
    }

    fn entry(&self, payload: &Payload, level: u16, arrival: Stamp) -> Entry {
        let timeout = payload.timeout.or(Timeout::FOREVER).min(self.levels.options(level).timeout);
        Entry {
            data: payload.data,
            serial: self.next_serial,
            arrival,
            deadline: arrival.at().after(timeout),
            cost: payload.cost,
            rows: payload.rows,
            lane: 0,
            level,
            stage: Stage::Waiting,
            operation: payload.operation,
            is_nested: payload.nested,
            is_demoted: false,
            ranks_by_deadline: self.ranks_by_deadline && level > 0,
            was_plain: false,
            stands_for: 0,
            in_lane: Links::default(),
            in_expiry: Links::default(),
            in_arrivals: Links::default(),
        }
    }

    fn check_cost(&self, rows: u32, cost: u64, pool_limit: u64) -> Result<()> {
        let weight = self.lanes.rules.weight(rows, cost);
        let budget = self.lanes.rules.options.max_cost;
        if weight > budget.min(pool_limit).min(MAX_COST) {
            return Err(too_costly(weight, budget, pool_limit));
        }
        Ok(())
    }

    pub fn accept(&mut self, mut entry: Entry, lane: LaneName) -> Result<Ticket> {
        self.levels.admit(entry.level, entry.weight(&self.lanes.rules))?;
        self.is_crowded = self.entries.len() > MAX_PAYLOADS / 2;
        // Payloads in a plain batch have no entry, but may yet need one.
        let unended = || self.accepted() - self.counts.completed - self.counts.dropped;
        if self.is_crowded && self.entries.len().max(unended() as usize) >= MAX_PAYLOADS {
            return Err(Status::Full.because(c"the model has the limit of 16777216 payloads"));
        }
        self.entries.make_room()?;
        entry.lane = self.lanes.join(lane)?;
        let slot = self.entries.insert(entry);
        self.start_waiting(slot);
        fail_point("scheduler accept");
        self.next_serial += 1;
        if let Some(arrivals) = &mut self.arrivals {
            arrivals.push(&mut self.entries, slot);
        }
        Ok(self.entries[slot].ticket(slot))
    }

    /// Moves the clock on: payloads expire, and delays end.
    pub fn advance(&mut self, now: Instant) {
        self.lanes.clock.advance(now);
        if self.next_deadline() <= self.lanes.clock.now {
            self.do_what_is_due();
        }
    }

    fn do_what_is_due(&mut self) {
        fail_point("scheduler expire");
        if self.ring.next_deadline <= self.lanes.clock.now {
            self.ripen_ring();
        }
        let now = self.lanes.clock.now;
        while let Some(slot) = self.deadlines.first_expired(&mut self.entries, now) {
            if self.levels.options(self.entries[slot].level).demote {
                self.stop_waiting(slot);
                self.entries[slot].is_demoted = true;
                self.start_waiting_again(slot);
            } else {
                self.drop_waiting(slot, Status::Expired);
            }
        }
        self.lanes.review_stale(&self.entries);
        self.lanes.ripen();
    }

    pub fn next_deadline(&self) -> Instant {
        match self.counts.waiting {
            0 => self.ring.next_deadline,
            _ => self.deadlines.next().min(self.lanes.next_due),
        }
    }

    /// A payload of a plain batch is not found here.
    pub fn cancel(&mut self, ticket: Ticket) -> Result<()> {
        let slot = match plain_serial(ticket) {
            Some(serial) => self.slot_of_plain(serial).unwrap_or(RING),
            None => Entry::slot_of(ticket),
        };
        let known =
            self.entries.slots().contains(&slot) && self.entries[slot].ticket(slot) == ticket;
        match known.then(|| self.entries[slot].stage) {
            Some(Stage::Waiting) => {
                self.prefetch_neighbours(slot);
                self.drop_waiting(slot, Status::Cancelled);
                self.lanes.review_stale(&self.entries);
                Ok(())
            }
            Some(Stage::Running | Stage::RunningCancelled) => {
                self.entries[slot].stage = Stage::RunningCancelled;
                Err(IN_HAND)
            }
            _ => Err(Status::NotFound.because(c"the payload has ended, or is not this model's")),
        }
    }

    /// In a deep queue each is a cache miss, and unlinking would wait for them in turn.
    fn prefetch_neighbours(&self, slot: Slot) {
        let Entry { in_lane, in_expiry, .. } = self.entries[slot];
        let at = |slot| self.entries.slots().contains(&slot).then(|| &self.entries[slot]);
        for slot in [in_lane.previous, in_lane.next] {
            at(slot).inspect(|it| prefetch_for_write(&it.in_lane));
        }
        for slot in [in_expiry.previous, in_expiry.next] {
            at(slot).inspect(|it| prefetch_for_write(&it.in_expiry));
        }
    }

    /// Drops the waiting entries that `is_doomed`, given their audience and weight.
    pub fn drop_where(&mut self, reason: Status, is_doomed: &dyn Fn(Audience, u64) -> bool) {
        for lane in self.lanes.all() {
            let (audience, mut next) =
                (self.lanes.get(lane).name.audience, self.lanes.get(lane).queue.first());
            while let Some(slot) = next {
                let entry = &self.entries[slot];
                next = entry.in_lane.after();
                if is_doomed(audience, entry.weight(&self.lanes.rules)) {
                    self.drop_waiting(slot, reason);
                }
            }
        }
        self.lanes.review_stale(&self.entries);
    }

    /// When the oldest payload that is first in its queue came, and whether its batch is ready.
    pub fn oldest_head(&self) -> Option<(Instant, bool)> {
        if self.ring.len > 0 {
            return Some((self.first_arrival_in_ring(), self.ring.is_ready));
        }
        self.lanes.heads().map(|(slot, is_ready)| (self.entries[slot].arrival.at(), is_ready)).min()
    }

    pub fn head(&self, lane: Slot) -> &Entry {
        &self.entries[self.lanes.get(lane).queue.first().expect("a ready lane has a head")]
    }

    fn drop_waiting(&mut self, slot: Slot, reason: Status) {
        self.stop_waiting(slot);
        self.end_as_dropped(slot, reason);
    }

    fn start_waiting_again(&mut self, slot: Slot) {
        self.start_waiting(slot);
    }

    fn start_waiting(&mut self, slot: Slot) {
        let entry = &mut self.entries[slot];
        entry.stage = Stage::Waiting;
        self.levels.add(entry.level, entry.weight(&self.lanes.rules));
        self.counts.waiting += 1;
        self.counts.timed += u32::from(entry.stands_for > 0);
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
        self.counts.timed -= u32::from(entry.stands_for > 0);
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
fn too_costly(weight: u64, budget: u64, pool_limit: u64) -> Error {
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
