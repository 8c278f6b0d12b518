//! The payloads that wait: moving them as time passes, and dropping those that will never be taken.

use super::batching::Rules;
use super::entry::{ByArrival, Drops, Entry, Sorting, Stage, Terms};
use super::expiries::Expiries;
use super::history::History;
use super::lanes::{InstanceId, LaneId, Lanes};
use super::levels::Levels;
use super::streams::Streams;
use super::tenants::Tenancy;
use crate::common::arena::{Arena, Slot};
use crate::common::linked_list::LinkedList;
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
    pub(super) expiries: Expiries,
    /// What the current call has dropped, and what no call has: mostly the payloads that expired.
    pub(super) dropped: Drops,
    pub(super) unclaimed: Drops,
    /// With ordered completion, every payload that has been neither dropped nor reported.
    pub(super) arrivals: Option<LinkedList<Entry, ByArrival>>,
    pub(super) default_level: u32,
    pub(super) sorting: Sorting,
    pub(super) promote_after: Option<Timeout>,
    /// Whether the model has `terms`, which lie beside the entries.
    pub has_terms: bool,
    pub(super) terms: Arena<Terms>,
    pub tenants: Option<Tenancy>,
    pub streams: Streams,
    pub(super) history: History,
    /// How many payloads were cancelled while a worker had them.
    pub late_cancels: u64,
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
            expiries: Expiries::default(),
            dropped: Drops::default(),
            unclaimed: Drops::default(),
            arrivals: options.ordered_completion.then(LinkedList::default),
            default_level: options.default_level,
            sorting: if options.earliest_deadline_first {
                Sorting::Deadline
            } else {
                Sorting::Arrival
            },
            promote_after: options.promote_after,
            has_terms: options.promote_after.is_some(),
            terms: Arena::default(),
            tenants: None,
            streams: Streams::new(options.streams),
            history: History::default(),
            late_cancels: 0,
            counters: Counters::default(),
        }
    }

    pub fn now(&self) -> Instant {
        self.lanes.clock.now
    }

    pub fn accepted(&self) -> u64 {
        self.next_serial - self.first_serial
    }

    /// Level 0 means the whole model. What is already waiting stays.
    pub fn set_limit(&mut self, level: u32, limit: QueueLimit) -> Result<()> {
        let level = self.levels.check(level)?;
        self.levels.set_limit(level, limit);
        if let Some(tenants) = &mut self.tenants {
            tenants.quotas.set_limit(level, limit);
        }
        Ok(())
    }

    /// Moves the clock on, so that payloads expire or are promoted, and delays and idle streams end.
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
        while let Some(slot) = self.expiries.first_expired(&mut self.entries, now) {
            let has_timed_out = !self.has_terms || self.terms[slot].timeout_at <= now;
            let demotes = self.levels.options(self.entries[slot].level).demote;
            if (has_timed_out && !demotes) || self.is_hopeless(slot) {
                self.expire(slot);
            } else {
                self.rerank(slot, has_timed_out);
            }
        }
        self.lanes.review_stale(&self.entries);
        self.lanes.end_delays();
        self.streams.end_idle_streams(now);
    }

    /// Demotes a payload if it has timed out, promotes it if it is old enough, and sets its expiry.
    fn rerank(&mut self, slot: Slot, has_timed_out: bool) {
        let is_in_lane = self.entries[slot].stage == Stage::Waiting;
        self.expiries.remove(&mut self.entries, slot);
        if is_in_lane {
            self.leave_lane(slot);
        }
        let level = self.level_by_age(&self.entries[slot]);
        let entry = &mut self.entries[slot];
        self.counters.promoted += u64::from(entry.rank_level - level);
        (entry.rank_level, entry.expiry) = (level, Instant::NEVER);
        entry.is_demoted |= has_timed_out;
        if self.has_terms {
            let terms = &mut self.terms[slot];
            if has_timed_out {
                terms.timeout_at = Instant::NEVER;
            }
            if let Some(stream) = terms.stream.filter(|_| terms.chunk.is_first) {
                self.streams.backlog.set_level(&mut self.streams.all, stream, level);
            }
            self.entries[slot].expiry = self.next_event(slot);
        }
        if self.entries[slot].can_expire() {
            self.expiries.insert(&mut self.entries, slot);
        }
        if is_in_lane {
            self.enter_lane(slot);
        }
    }

    pub fn next_deadline(&self) -> Instant {
        self.expiries.next.min(self.lanes.next_due).min(self.streams.next_timeout)
    }

    pub fn cancel(&mut self, ticket: Ticket) -> Result<()> {
        let slot = Entry::slot_of(ticket);
        let known = self.entries.get(slot).filter(|entry| entry.ticket(slot) == ticket);
        match known.map(|entry| entry.stage) {
            Some(Stage::Waiting | Stage::Held) => {
                self.drop_waiting(slot, Status::Cancelled);
                self.lanes.review_stale(&self.entries);
                Ok(())
            }
            Some(Stage::Running | Stage::RunningCancelled) => {
                self.cancel_running(slot);
                Err(Status::InvalidState.because(c"a worker has the payload in hand"))
            }
            _ => Err(Status::NotFound.because(c"the payload has ended, or is not this model's")),
        }
    }

    pub(super) fn cancel_running(&mut self, slot: Slot) {
        self.entries[slot].stage = Stage::RunningCancelled;
        self.late_cancels += 1;
        // The worker may skip the rest of the payload, which leaves its stream's state half made.
        if let Some(stream) = self.terms.get(slot).and_then(|terms| terms.stream) {
            self.break_stream(stream, slot, Status::Cancelled);
        }
    }

    /// Drops each payload in a lane that costs more than `limit` gives for its pin. A limit of 0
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
                    self.drop_waiting(slot, reason);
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

    pub(super) fn queued_in(&self, lane: LaneId) -> impl Iterator<Item = Slot> {
        self.lanes.get(lane).queue.iter(&self.entries)
    }

    /// Follow one or more of these with the lanes' `review_stale`.
    pub(super) fn drop_waiting(&mut self, slot: Slot, reason: Status) {
        self.uncount(slot);
        match self.entries[slot].stage {
            Stage::Held => {
                let stream = self.terms[slot].stream.expect("a stream holds the payload");
                self.streams[stream].held.remove(&mut self.entries, slot);
            }
            _ => self.leave_lane(slot),
        }
        self.end_as_dropped(slot, reason);
    }

    /// Counts a payload as waiting. It must enter a lane next, or be held by its stream.
    pub(super) fn count(&mut self, slot: Slot) {
        if self.has_terms {
            self.entries[slot].expiry = self.next_event(slot);
            self.add_to_quota(slot);
        }
        let entry = &self.entries[slot];
        self.levels.add(entry, entry.lone_cost(&self.lanes.rules));
        self.waiting += 1;
        self.nested += u64::from(entry.is_nested);
        self.lanes.front_changed |= entry.is_nested;
        if entry.can_expire() {
            self.expiries.insert(&mut self.entries, slot);
        }
    }

    pub(super) fn uncount(&mut self, slot: Slot) {
        let entry = &self.entries[slot];
        let cost = entry.lone_cost(&self.lanes.rules);
        self.levels.remove(entry, cost);
        if let Some(tenants) = &mut self.tenants {
            tenants.quotas.remove(slot, entry.level, cost);
        }
        self.waiting -= 1;
        self.nested -= u64::from(entry.is_nested);
        self.lanes.front_changed |= entry.is_nested;
        if entry.can_expire() {
            self.expiries.remove(&mut self.entries, slot);
        }
        self.made_room = true;
    }

    pub(super) fn enter_lane(&mut self, slot: Slot) {
        self.entries[slot].stage = Stage::Waiting;
        if self.tenants.is_some() {
            self.add_to_turns(slot);
        }
        self.lanes.insert(&mut self.entries, slot);
    }

    fn leave_lane(&mut self, slot: Slot) {
        self.lanes.remove(&mut self.entries, slot);
        if let Some(tenants) = &mut self.tenants {
            let entry = &mut self.entries[slot];
            tenants.turns.remove(slot, entry, entry.lone_cost(&self.lanes.rules));
        }
    }
}
