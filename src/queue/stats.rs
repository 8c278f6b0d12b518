//! What a queue tells of itself. Its counts are the ring's own positions, so they cost nothing.

use super::Shared;
use super::side::{Record, Role};
use crate::observe::{Metric, Metrics, Source, State};
use crate::sync::atomic::Ordering::Relaxed;

const ITEMS: Metric = Metric::gauge("weir_queue_items", "Items that are queued.");
const CAPACITY: Metric = Metric::gauge("weir_queue_capacity", "The most items that fit.");
const EVENTS: Metric = Metric::counter("weir_queue_events_total", "What has happened to items.");
const BLOCKED: Metric = Metric::gauge("weir_queue_blocked_callers", "Callers that sleep now.");
const WAIT: Metric = Metric::histogram("weir_queue_wait_seconds", "Sleeps that have ended.");

pub struct Stats {
    pub items: u64,
    pub capacity: u64,
    pub pushed: u64,
    pub popped: u64,
    pub dropped: u64,
    pub refused: u64,
    pub pushers: Record,
    pub poppers: Record,
}

impl Shared {
    pub(super) fn stats(&self) -> Stats {
        // Each end is read once, so that the figures add up while items move.
        let (dropped, pushed, taken) = {
            let dropped = self.dropped.lock();
            let pushed = self.ring.end();
            (*dropped, pushed, self.ring.head().min(pushed))
        };
        Stats {
            items: pushed - taken,
            capacity: self.ring.capacity(),
            pushed,
            popped: taken - dropped,
            dropped,
            refused: self.refused.0.load(Relaxed),
            pushers: self.pushers.record(),
            poppers: self.poppers.record(),
        }
    }
}

impl Source for Shared {
    fn metrics(&self, metrics: &mut Metrics) {
        let stats = self.stats();
        metrics.value(&ITEMS, &[], stats.items);
        metrics.value(&CAPACITY, &[], stats.capacity);
        for (event, count) in [
            ("pushed", stats.pushed),
            ("popped", stats.popped),
            ("dropped", stats.dropped),
            ("refused", stats.refused),
        ] {
            metrics.value(&EVENTS, &[("event", event)], count);
        }
        for (role, record) in [(Role::Push, &stats.pushers), (Role::Pop, &stats.poppers)] {
            metrics.value(&BLOCKED, &[("side", role.callers())], record.sleepers);
            metrics.histogram(&WAIT, &[("side", role.callers())], &record.sleeps);
        }
    }

    fn state(&self, state: &mut State) {
        let Stats { items, capacity, pushers, poppers, .. } = self.stats();
        let closed = if self.is_closed.load(Relaxed) { ", closed" } else { "" };
        state.summary(format_args!("{items} of {capacity} items{closed}"));
        for (who, what, record) in [("push", "room", pushers), ("pop", "an item", poppers)] {
            if record.sleepers > 0 {
                state
                    .waits(format_args!("a {who}"), format_args!("{what}"), record.since)
                    .detail(format_args!("{} blocked", record.sleepers));
            }
        }
    }
}
