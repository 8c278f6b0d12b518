//! Keeps a batch within the deadlines of its payloads.
//!
//! A batch is *cut* to the longest prefix that will end in time. Under overload that alone would
//! be ruinous: the oldest payload is always nearly out of time, so every batch would be tiny. So if
//! a cut would make the payloads behind it miss their own deadlines, as many of the payloads that
//! force the cut are dropped instead, provided that the batch then is larger.

use super::batching::Totals;
use super::entry::Entry;
use super::forecast::Forecast;
use super::lanes::LaneId;
use super::waiting::Queue;
use crate::common::arena::Slot;
use crate::error::Status;
use crate::scheduler::options::{Payload, UNLIMITED};
use crate::sync::Instant;

/// The longest prefix of a batch that ends in time. It may be empty.
#[derive(Clone, Copy)]
struct Cut {
    count: usize,
    /// What will run. That is the first payload at least, which may still be lucky.
    cost: u64,
    whole_cost: u64,
}

/// The first `count` payloads that are due before `bar`, among the first `within` of a lane.
#[derive(Clone, Copy)]
struct Victims {
    bar: Instant,
    count: usize,
    within: usize,
}

impl Queue {
    /// The most that a lane's batch may cost, if it is to end in time.
    pub(super) fn budget_in_time(&self, lane: LaneId) -> u64 {
        let Some(forecast) = &self.lanes.forecast else { return UNLIMITED };
        let count = self.lanes.batch_count(&self.entries, lane, UNLIMITED);
        let cut = self.cut(forecast, self.queued_in(lane).take(count));
        if cut.count == count { UNLIMITED } else { cut.cost }
    }

    /// Call this before taking a lane's batch. If it returns true, it has dropped payloads, and so
    /// another lane may be first now.
    pub fn drop_what_would_be_late(&mut self, lane: LaneId) -> bool {
        let is_trusted = self.lanes.forecast.as_ref().is_some_and(Forecast::is_trusted);
        if !is_trusted || self.lanes.get(lane).name.is_control {
            return false;
        }
        // An expiry goes by the estimate of the time when it was set, which may have been lower.
        let count = self.lanes.batch_count(&self.entries, lane, UNLIMITED);
        self.expire_in(lane, count, Self::is_hopeless)
            || self.victims(lane, count).is_some_and(|mut victims| {
                self.expire_in(lane, victims.within, |it, slot| victims.take(it.deadline(slot)))
            })
    }

    /// How much more cost of payloads like this one is likely to have run by its deadline.
    pub fn cost_in_time(&self, entry: &Entry, payload: &Payload) -> u64 {
        let capacity = self.history.cost_within(payload.deadline.nanos());
        let Some(capacity) = capacity.filter(|_| payload.has_deadline()) else { return UNLIMITED };
        let capacity = capacity.saturating_sub(self.levels.cost_above(entry.level));
        let waiting = self.levels.cost_on(entry.level);
        let (own, share) = match &self.tenants {
            Some(tenants) => tenants.quotas.cost_and_share(entry.level, payload.tenant),
            None => (waiting, 1.0),
        };
        // A tenant gets its share, or what the others leave if that is more.
        let left = capacity.saturating_sub(waiting - own);
        left.max((capacity as f64 * share) as u64).saturating_sub(own)
    }

    pub(super) fn deadline(&self, slot: Slot) -> Instant {
        self.lanes.forecast.as_ref().map_or(Instant::NEVER, |it| it.deadlines[slot].0)
    }

    pub(super) fn hopeless_at(&self, slot: Slot) -> Instant {
        let (entry, deadline) = (&self.entries[slot], self.deadline(slot));
        // Nothing is known of the time that a control operation takes.
        let forecast = self.lanes.forecast.as_ref().filter(|_| entry.level > 0);
        let cost = entry.lone_cost(&self.lanes.rules);
        forecast.map_or(deadline, |it| it.hopeless_at(entry.arrival.at(), deadline, cost))
    }

    pub(super) fn is_hopeless(&self, slot: Slot) -> bool {
        self.hopeless_at(slot) <= self.now()
    }

    pub(super) fn expire(&mut self, slot: Slot) {
        let (entry, deadline) = (&self.entries[slot], self.deadline(slot));
        let (arrival, cost) = (entry.arrival.at(), entry.lone_cost(&self.lanes.rules));
        if let Some(forecast) = &mut self.lanes.forecast {
            forecast.note_drop(arrival, deadline, cost);
        }
        self.drop_waiting(slot, Status::Expired);
    }

    /// Who gives way, so that a batch of `count` payloads need not be cut so short.
    fn victims(&self, lane: LaneId, count: usize) -> Option<Victims> {
        let (forecast, now) = (self.lanes.forecast.as_ref()?, self.now());
        let cut = self.cut(forecast, self.queued_in(lane).take(count));
        if cut.count == count {
            return None;
        }
        let (kept, cut_ends) = (cut.count.max(1), forecast.safe_end(now, cut.cost));
        // The batch may take up to twice as long. If that is not enough, the caller comes again.
        let bar = forecast.safe_end(now, cut.whole_cost).min(forecast.safe_end(cut_ends, cut.cost));
        let mut past_bar = 0;
        let within = self.queued_in(lane).take_while(|&slot| {
            past_bar += usize::from(self.deadline(slot) >= bar);
            past_bar <= count + 1
        });
        let within = within.count();

        let next_lane = self.lanes.ready(self.lanes.get(lane).name.pin).find(|&it| it != lane);
        let next_head = next_lane.and_then(|other| self.queued_in(other).next());
        let behind = || self.queued_in(lane).take(within).skip(kept).chain(next_head);
        let next_cost = self.totals(behind().take(kept)).cost(&self.lanes.rules);
        let (next_ends, level) =
            (forecast.safe_end(cut_ends, next_cost), self.head(lane).rank_level);
        let is_lost = |&slot: &Slot| {
            self.deadline(slot) < next_ends && self.entries[slot].rank_level <= level
        };
        let victims = Victims { bar, count: behind().filter(is_lost).count(), within };

        let mut trial = victims;
        let rest = self.queued_in(lane).take(within).filter(|&it| !trial.take(self.deadline(it)));
        (cut.count == 0 || self.cut(forecast, rest.take(count)).count > cut.count)
            .then_some(victims)
    }

    /// An unfamiliar size has a wide estimate. So a longer prefix may be safe where a shorter is not.
    fn cut(&self, forecast: &Forecast, batch: impl Iterator<Item = Slot>) -> Cut {
        let (mut totals, mut earliest) = (Totals::default(), Instant::NEVER);
        let mut cut = Cut { count: 0, cost: 0, whole_cost: 0 };
        for (index, slot) in batch.enumerate() {
            totals.add(self.entries[slot].rows, self.entries[slot].cost);
            earliest = earliest.min(self.deadline(slot));
            cut.whole_cost = totals.cost(&self.lanes.rules);
            if forecast.safe_end(self.now(), cut.whole_cost) <= earliest {
                (cut.count, cut.cost) = (index + 1, cut.whole_cost);
            } else if index == 0 {
                cut.cost = cut.whole_cost;
            }
        }
        cut
    }

    /// Drops the chosen ones among the first payloads of a lane. True if there were any.
    fn expire_in(
        &mut self,
        lane: LaneId,
        within: usize,
        mut is_chosen: impl FnMut(&Self, Slot) -> bool,
    ) -> bool {
        let (mut next, before) = (self.lanes.get(lane).queue.first(), self.waiting);
        for _ in 0..within {
            let Some(slot) = next else { break };
            next = self.entries[slot].in_lane.after();
            if is_chosen(self, slot) {
                self.expire(slot);
            }
        }
        self.lanes.review_stale(&self.entries);
        self.waiting < before
    }
}

impl Victims {
    /// Whether the next payload, which has this deadline, is one of them.
    fn take(&mut self, deadline: Instant) -> bool {
        let is_victim = self.count > 0 && deadline < self.bar;
        self.count -= usize::from(is_victim);
        is_victim
    }
}
