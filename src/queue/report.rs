//! What a queue tells of itself. Its counts are the ring's own positions, so they cost nothing.

use super::policy::Side;
use crate::observe::trace::{self, Name, Track};
use crate::observe::{Durations, Listing, Metric, Metrics, State};
use crate::sync::Instant;

const ITEMS: Metric = Metric::gauge("weir_queue_items", "Items that are queued.");
const CAPACITY: Metric = Metric::gauge("weir_queue_capacity", "The most items that fit.");
const EVENTS: Metric = Metric::counter("weir_queue_events_total", "What has happened to items.");
const BLOCKED: Metric =
    Metric::gauge("weir_queue_blocked_callers", "Threads that sleep now, and callbacks that wait.");
const WAIT: Metric =
    Metric::histogram("weir_queue_wait_seconds", "How long threads slept and callbacks waited.");

const SIDES: [&str; 2] = ["pushers", "poppers"];

pub struct Stats {
    pub items: u64,
    pub capacity: u64,
    pub pushed: u64,
    pub popped: u64,
    pub dropped: u64,
    pub refused: u64,
    /// The pushers, and then the poppers.
    pub sides: [SideStats; 2],
}

pub struct SideStats {
    pub blocked: u64,
    pub wait_times: Durations,
    /// When the oldest of the blocked began to wait.
    since: Option<Instant>,
}

impl From<&Side> for SideStats {
    fn from(Side { waits, times }: &Side) -> Self {
        let since = waits.iter().next().map(|(_, &(_, since))| since);
        Self { blocked: waits.len() as u64, wait_times: *times, since }
    }
}

impl Stats {
    pub(super) fn write(&self, metrics: &mut Metrics) {
        metrics.value(&ITEMS, &[], self.items);
        metrics.value(&CAPACITY, &[], self.capacity);
        metrics.value(&EVENTS, &[("event", "pushed")], self.pushed);
        metrics.value(&EVENTS, &[("event", "popped")], self.popped);
        metrics.value(&EVENTS, &[("event", "dropped")], self.dropped);
        metrics.value(&EVENTS, &[("event", "refused")], self.refused);
        for (name, side) in SIDES.into_iter().zip(&self.sides) {
            metrics.value(&BLOCKED, &[("side", name)], side.blocked);
            metrics.histogram(&WAIT, &[("side", name)], &side.wait_times);
        }
    }

    pub(super) fn describe(&self, is_closed: bool, out: &mut State) {
        let closed = if is_closed { ", closed" } else { "" };
        out.summary(format_args!("{} of {} items{closed}", self.items, self.capacity));
        for ((who, what), side) in
            [("a push", "room"), ("a pop", "an item")].iter().zip(&self.sides)
        {
            if let Some(since) = side.since {
                out.waits(format_args!("{who}"), format_args!("{what}"), since)
                    .detail(format_args!("{} blocked", side.blocked));
            }
        }
    }
}

/// A trace has a graph of the blocked callers for each side.
#[derive(Default)]
pub struct Tracks([Track; 2]);

impl Tracks {
    pub fn write(&self, listing: &Listing, side: usize, blocked: usize, now: Instant) {
        if let Some(mut recorder) = trace::recorder() {
            let name = SIDES[side];
            let track = recorder.track(&self.0[side], listing, format_args!("blocked {name}"));
            recorder.count(track, now, &Name("blocked", "callers"), blocked as u64);
        }
    }
}
