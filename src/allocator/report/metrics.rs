//! An allocator's figures, and the same as metrics.

use crate::error::Status;
use crate::observe::{Durations, Metric, Metrics};

const IN_USE: Metric =
    Metric::gauge("weir_allocator_used_bytes", "Bytes in use, in blocks and reservations.");
const PEAK: Metric =
    Metric::gauge("weir_allocator_peak_bytes", "The most bytes that have been in use at once.");
const RESERVED: Metric =
    Metric::gauge("weir_allocator_reserved_bytes", "Bytes in use that are reservations.");
const LIMIT: Metric = Metric::gauge("weir_allocator_limit_bytes", "The limit, if there is one.");
const WAITING: Metric =
    Metric::gauge("weir_allocator_waiting_bytes", "Bytes that waiting requests ask for.");
const WAITERS: Metric = Metric::gauge("weir_allocator_waiters", "Requests that wait now.");
const OWNERS: Metric = Metric::gauge("weir_allocator_owners", "Owners that are not destroyed.");
const REQUESTS: Metric =
    Metric::counter("weir_allocator_requests_total", "Requests that have ended, by outcome.");
const RETRIES: Metric =
    Metric::counter("weir_allocator_retries_total", "Attempts after a request's first.");
const RECLAIMED: Metric = Metric::counter(
    "weir_allocator_reclaimed_bytes_total",
    "Bytes that the reclaim callback has reported.",
);
const WAIT: Metric = Metric::histogram(
    "weir_allocator_wait_seconds",
    "How long requests waited, for those that had to wait and have ended.",
);

/// How a request can fail, and that outcome's label. The last stands for all others too.
const FAILURES: [(Status, &str); 9] = [
    (Status::OutOfMemory, "out_of_memory"),
    (Status::RollBack, "roll_back"),
    (Status::Split, "split"),
    (Status::TooLarge, "too_large"),
    (Status::HostError, "host_error"),
    (Status::Cancelled, "cancelled"),
    (Status::Closed, "closed"),
    (Status::Full, "full"),
    (Status::InternalError, "other"),
];

#[derive(Clone)]
pub struct Stats {
    pub in_use: u64,
    pub peak: u64,
    pub reserved: u64,
    pub limit: Option<u64>,
    pub waiters: u64,
    pub waiting_bytes: u64,
    pub owners: u64,
    pub granted: u64,
    pub retries: u64,
    pub totals: Totals,
}

/// What is counted under the lock.
#[derive(Clone, Default)]
pub struct Totals {
    /// Requests that were granted after their first attempt had failed or been held back.
    pub later_grants: u64,
    pub waits: u64,
    pub wait_times: Durations,
    pub reclaimed_bytes: u64,
    failures: [u64; FAILURES.len()],
}

impl Totals {
    pub fn failures(&self, status: Status) -> u64 {
        self.failures[failure_index(status)]
    }

    pub fn count_failure(&mut self, status: Status) {
        self.failures[failure_index(status)] += 1;
    }

    pub fn count_reclaimed(&mut self, bytes: u64) {
        self.reclaimed_bytes = self.reclaimed_bytes.saturating_add(bytes);
    }
}

fn failure_index(status: Status) -> usize {
    FAILURES.iter().position(|failure| failure.0 == status).unwrap_or(FAILURES.len() - 1)
}

impl Stats {
    pub fn report(&self, metrics: &mut Metrics) {
        let values = [
            (&IN_USE, self.in_use),
            (&PEAK, self.peak),
            (&RESERVED, self.reserved),
            (&WAITING, self.waiting_bytes),
            (&WAITERS, self.waiters),
            (&OWNERS, self.owners),
            (&RETRIES, self.retries),
            (&RECLAIMED, self.totals.reclaimed_bytes),
        ];
        for (metric, value) in values {
            metrics.value(metric, &[], value);
        }
        if let Some(limit) = self.limit {
            metrics.value(&LIMIT, &[], limit);
        }
        metrics.value(&REQUESTS, &[("outcome", "granted")], self.granted);
        for ((_, outcome), count) in FAILURES.iter().zip(self.totals.failures) {
            metrics.value(&REQUESTS, &[("outcome", outcome)], count);
        }
        metrics.histogram(&WAIT, &[], &self.totals.wait_times);
    }
}
