//! The payloads that wait: accepting them, and dropping those that will never be taken.

use super::batching::Rules;
use super::deadlines::Deadlines;
use super::entry::{ByArrival, Drops, Entry, Stage};
use super::lanes::{InstanceId, LaneId, LaneName, Lanes};
use super::levels::Levels;
use crate::bail;
use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::{LinkedList, Links};
use crate::error::{Result, Status};
use crate::scheduler::options::*;
use crate::scheduler::policy::counters::Counters;
use crate::sync::{Instant, Timeout, fail_point};

pub struct Queue {
    pub lanes: Lanes,
    pub entries: Arena<Entry>,
    pub levels: Levels,
    /// How many payloads wait, and how many of those are nested.
    pub waiting: u64,
    pub nested: u64,
    /// Whether a payload has left the queue since the shell last looked.
    pub made_room: bool,
    pub next_serial: u64,
    pub(super) first_serial: u64,
    pub(super) deadlines: Deadlines,
    /// What the current call has dropped, and what no call has: mostly the payloads that expired.
    pub(super) dropped: Drops,
    pub(super) unclaimed: Drops,
    /// With ordered completion, every payload that has been neither dropped nor reported.
    pub(super) arrivals: Option<LinkedList<Entry, ByArrival>>,
    default_level: u32,
    ranks_by_deadline: bool,
    pub counters: Counters,
}

impl Queue {
    /// `first_serial` should differ between models, so that one's ticket means nothing to another.
    pub fn new(options: &ModelOptions, first_serial: u64) -> Self {
        Self {
            lanes: Lanes::new(Rules::new(options.batch.clone())),
            entries: Arena::default(),
            levels: Levels::new(options.limit, &options.levels),
            waiting: 0,
            nested: 0,
            made_room: false,
            next_serial: first_serial,
            first_serial,
            deadlines: Deadlines::default(),
            dropped: Drops::default(),
            unclaimed: Drops::default(),
            arrivals: options.ordered_completion.then(LinkedList::default),
            default_level: options.default_level,
            ranks_by_deadline: options.earliest_deadline_first,
            counters: Counters::default(),
        }
    }

    pub fn now(&self) -> Instant {
        self.lanes.clock.now
    }

    pub fn accepted(&self) -> u64 {
        self.next_serial - self.first_serial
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
        let timeout = payload.timeout.or(Timeout::FOREVER).min(self.levels.options(level).timeout);
        let deadline = self.now().after(timeout);
        Ok(Entry {
            data: payload.data,
            serial: self.next_serial,
            arrival: self.lanes.clock.stamp(),
            deadline,
            expiry: deadline,
            cost,
            rows,
            lane: 0,
            level,
            stage: Stage::Waiting,
            operation: payload.operation,
            is_nested: payload.nested,
            is_demoted: false,
            ranks_by_deadline: self.ranks_by_deadline && level > 0,
            has_started: false,
            in_lane: Links::default(),
            in_expiry: Links::default(),
            in_arrivals: Links::default(),
        })
    }

    pub(super) fn check_cost(&self, rows: u32, cost: u64, pool_limit: u64) -> Result<()> {
        let cost = self.lanes.rules.lone_cost(rows, cost);
        let budget = self.lanes.rules.options.max_cost;
        let limit = budget.min(pool_limit).min(MAX_COST);
        if cost > limit {
            let name = match limit {
                _ if limit == budget => "the max_batch_cost",
                MAX_COST => "the largest cost",
                _ => "what the instances' pools can hold",
            };
            bail!(TooLarge, "the payload costs {cost}, above {name}, which is {limit}");
        }
        Ok(())
    }

    pub fn accept(&mut self, mut entry: Entry, lane: LaneName) -> Result<Ticket> {
        self.levels.admit(&entry, entry.lone_cost(&self.lanes.rules))?;
        if self.entries.len() >= MAX_PAYLOADS {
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

    /// Moves the clock on, so that payloads expire and delays end.
    pub fn advance(&mut self, now: Instant) {
        self.lanes.clock.advance(now);
        if self.next_deadline() <= self.now() {
            self.do_what_is_due();
        }
    }

    #[cold]
    fn do_what_is_due(&mut self) {
        fail_point("scheduler expire");
        let now = self.now();
        while let Some(slot) = self.deadlines.first_expired(&mut self.entries, now) {
            self.stop_waiting(slot);
            if self.levels.options(self.entries[slot].level).demote {
                self.entries[slot].is_demoted = true;
                self.start_waiting(slot);
            } else {
                self.end_as_dropped(slot, Status::Expired);
            }
        }
        self.lanes.review_stale(&self.entries);
        self.lanes.end_delays();
    }

    pub fn next_deadline(&self) -> Instant {
        self.deadlines.next.min(self.lanes.next_due)
    }

    pub fn cancel(&mut self, ticket: Ticket) -> Result<()> {
        let slot = Entry::slot_of(ticket);
        let known = self.entries.get(slot).filter(|entry| entry.ticket(slot) == ticket);
        match known.map(|entry| entry.stage) {
            Some(Stage::Waiting) => {
                self.stop_waiting(slot);
                self.end_as_dropped(slot, Status::Cancelled);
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

    /// Drops each waiting payload that costs more than `limit` gives for its pin. A limit of 0
    /// drops all that have that pin, and `UNLIMITED` none.
    pub fn drop_above(&mut self, reason: Status, limit: impl Fn(Option<InstanceId>) -> u64) {
        for id in self.lanes.all() {
            let lane = self.lanes.get(id);
            let Some(first) = lane.queue.first() else { continue };
            let limit = limit(lane.name.pin);
            let mut next = (limit != UNLIMITED).then_some(first);
            while let Some(slot) = next {
                next = self.entries[slot].in_lane.after();
                if self.entries[slot].lone_cost(&self.lanes.rules) > limit {
                    self.stop_waiting(slot);
                    self.end_as_dropped(slot, reason);
                }
            }
        }
        self.lanes.review_stale(&self.entries);
    }

    /// When the oldest payload that is first in its lane came, and whether its batch is ready.
    pub fn oldest_head(&self) -> Option<(Instant, bool)> {
        self.lanes.heads().map(|(slot, is_ready)| (self.entries[slot].arrival.at(), is_ready)).min()
    }

    pub fn head(&self, lane: LaneId) -> &Entry {
        &self.entries[self.lanes.get(lane).queue.first().expect("a ready lane has a head")]
    }

    pub(super) fn start_waiting(&mut self, slot: Slot) {
        let entry = &mut self.entries[slot];
        entry.stage = Stage::Waiting;
        self.levels.add(entry, entry.lone_cost(&self.lanes.rules));
        self.waiting += 1;
        self.nested += u64::from(entry.is_nested);
        self.lanes.front_changed |= entry.is_nested;
        if entry.can_expire() {
            self.deadlines.insert(&mut self.entries, slot);
        }
        self.lanes.insert(&mut self.entries, slot);
    }

    fn stop_waiting(&mut self, slot: Slot) {
        self.uncount(slot);
        self.lanes.remove(&mut self.entries, slot);
    }

    /// Undoes all of `start_waiting` but the place in a lane, which a batch gives up in one step.
    pub(super) fn uncount(&mut self, slot: Slot) {
        let entry = &self.entries[slot];
        self.levels.remove(entry, entry.lone_cost(&self.lanes.rules));
        self.waiting -= 1;
        self.nested -= u64::from(entry.is_nested);
        self.lanes.front_changed |= entry.is_nested;
        if entry.can_expire() {
            self.deadlines.remove(&mut self.entries, slot);
        }
        self.made_room = true;
    }
}
