//! The metrics of the three objects, and their help texts.

use super::stats::{HandlerStats, Stats};
use crate::barrier::policy::verdict::MemberId;
use crate::observe::{Metric, Metrics};

/// The metrics that every object has. Each sort of object has its own names for them.
pub struct Families {
    members: Metric,
    arrived: Metric,
    open: Metric,
    rounds: Metric,
    last: Metric,
    waits: Metric,
}

macro_rules! families {
    ($object:literal, $arrived_in:literal) => {
        Families {
            members: Metric::gauge(
                concat!("weir_", $object, "_members"),
                "Members who count in the running round.",
            ),
            arrived: Metric::gauge(
                concat!("weir_", $object, "_arrived_members"),
                concat!("Members who count, and have arrived in the ", $arrived_in, "."),
            ),
            open: Metric::gauge(
                concat!("weir_", $object, "_open_seconds"),
                "Time since the running round's first arrival, or 0.",
            ),
            rounds: Metric::counter(
                concat!("weir_", $object, "_rounds_total"),
                "Finished rounds, by outcome.",
            ),
            last: Metric::counter(
                concat!("weir_", $object, "_last_arrivals_total"),
                concat!("How often a member came last in the ", $arrived_in, ", for the top 8."),
            ),
            waits: Metric::histogram(
                concat!("weir_", $object, "_wait_seconds"),
                "How long the ended waits lasted, by what they were for.",
            ),
        }
    };
}

pub const BARRIER: &Families = &families!("barrier", "round");
pub const MONITOR: &Families = &families!("monitor", "round");
pub const COORDINATOR: &Families = &families!("coordinator", "open phase");

pub const MONITOR_WAITERS: &Metric =
    &Metric::gauge("weir_monitor_waiters", "Waits that have not ended.");
pub const COORDINATOR_WAITERS: &Metric =
    &Metric::gauge("weir_coordinator_waiters", "Waits that have not ended.");
pub const VARIABLES: &Metric = &Metric::gauge("weir_coordinator_variables", "Published variables.");
const RUNNING: &Metric =
    &Metric::gauge("weir_coordinator_running_handlers", "Handlers that run now.");
const FAILURES: &Metric =
    &Metric::counter("weir_coordinator_handler_failures_total", "Handlers that failed.");
const HANDLERS: &Metric =
    &Metric::histogram("weir_coordinator_handler_seconds", "How long handlers ran.");

/// All that one object puts in the metrics. It is copied under the lock, and written afterwards.
pub struct Snapshot {
    pub families: &'static Families,
    pub stats: Stats,
    pub laggards: Vec<(MemberId, u64)>,
    pub gauges: Vec<(&'static Metric, usize)>,
    pub phases: Vec<(Box<str>, HandlerStats)>,
}

impl Snapshot {
    pub fn write(&self, metrics: &mut Metrics) {
        let (families, Stats { members, arrived, open_ns, outcomes, .. }) =
            (self.families, &self.stats);
        metrics.value(&families.members, &[], *members as u64);
        metrics.value(&families.arrived, &[], *arrived as u64);
        metrics.value(&families.open, &[], *open_ns);
        metrics.value(&families.rounds, &[("outcome", "completed")], outcomes.completed);
        metrics.value(&families.rounds, &[("outcome", "overdue")], outcomes.overdue);
        metrics.value(&families.rounds, &[("outcome", "abandoned")], outcomes.abandoned);
        for (member, times) in &self.laggards {
            metrics.value(&families.last, &[("member", &member.to_string())], *times);
        }
        for (until, times) in &self.stats.wait_times {
            metrics.histogram(&families.waits, &[("until", until)], times);
        }
        for (gauge, value) in &self.gauges {
            metrics.value(gauge, &[], *value as u64);
        }
        for (name, handlers) in &self.phases {
            let labels = &[("phase", &**name)];
            metrics.value(RUNNING, labels, handlers.running);
            metrics.value(FAILURES, labels, handlers.failed);
            metrics.histogram(HANDLERS, labels, &handlers.times);
        }
    }
}
