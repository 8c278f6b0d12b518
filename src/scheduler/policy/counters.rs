//! A model's statistics, and the time by which they are measured.
//!
//! A payload's wait is split by cause in constant time. It was *filling* until its lane last
//! stopped doing so. Of the rest, it waited for a *pool* by as much as the model's running total of
//! such time has risen, and otherwise for an *instance*.

use crate::error::Status;
use crate::observe::{Durations, Sizes};
use crate::sync::Instant;

/// Stamps count the wait for pools in about microseconds, and so wrap after 73 minutes.
const POOL_WAIT_SHIFT: u32 = 10;

/// The time as a model was last told it.
#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub now: Instant,
    /// Whether the model has work ready that only a lack of pools keeps from starting.
    pub is_short_of_pools: bool,
    /// For how long that has been so, in all.
    pool_wait: u64,
}

/// A reading of a [`Clock`]. It is packed, because every waiting payload has one.
#[derive(Clone, Copy, Default)]
#[repr(C, packed(4))]
pub struct Stamp {
    at: Instant,
    pool_wait: u32,
}

impl Clock {
    pub fn advance(&mut self, now: Instant) {
        if self.is_short_of_pools {
            self.pool_wait += now.since(self.now);
        }
        self.now = self.now.max(now);
    }

    pub fn stamp(&self) -> Stamp {
        Stamp { at: self.now, pool_wait: (self.pool_wait >> POOL_WAIT_SHIFT) as u32 }
    }
}

impl Stamp {
    pub fn at(self) -> Instant {
        self.at
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Counters {
    pub completed: u64,
    pub handed_back: u64,
    /// Payloads that were released after their deadlines, and steps from a level to the one above.
    pub late: u64,
    pub promoted: u64,
    /// These are in the order of `REFUSALS`, of `DROP_REASONS`, and of `StreamEnd`.
    pub refused: [u64; 5],
    pub dropped: [u64; 8],
    pub streams_ended: [u64; 6],
    pub batch_rows: Sizes,
    pub run_time: Durations,
    pub wait: Durations,
    pub wait_to_fill: Durations,
    pub wait_for_instance: Durations,
    pub wait_for_pool: Durations,
}

impl Counters {
    /// The last row of each table also counts any status that is not listed.
    pub const REFUSALS: [(Status, &str); 5] = [
        (Status::Full, "full"),
        (Status::TooLarge, "too_large"),
        (Status::Closed, "closed"),
        (Status::NotFound, "unknown_stream"),
        (Status::InvalidArgument, "error"),
    ];
    pub const DROP_REASONS: [(Status, &str); 8] = [
        (Status::Expired, "expired"),
        (Status::Cancelled, "cancelled"),
        (Status::Removed, "removed"),
        (Status::Closed, "closed"),
        (Status::TooLarge, "too_large"),
        (Status::Full, "displaced"),
        (Status::InvalidState, "broken_stream"),
        (Status::InternalError, "error"),
    ];

    pub fn note_refusal(&mut self, status: Status) {
        self.refused[row(&Self::REFUSALS, status)] += 1;
    }

    pub fn note_drop(&mut self, reason: Status) {
        self.dropped[row(&Self::DROP_REASONS, reason)] += 1;
    }

    pub fn dropped_for(&self, reason: Status) -> u64 {
        self.dropped[row(&Self::DROP_REASONS, reason)]
    }

    pub fn all_dropped(&self) -> u64 {
        self.dropped.iter().sum()
    }

    /// Records the wait of a payload whose first batch starts `now`.
    pub fn note_wait(&mut self, arrival: Stamp, filled: Stamp, now: Stamp) {
        let ready = if filled.at() > arrival.at() { filled } else { arrival };
        let (to_fill, rest) = (ready.at().since(arrival.at), now.at().since(ready.at));
        let for_pool = u64::from(now.pool_wait.wrapping_sub(ready.pool_wait)) << POOL_WAIT_SHIFT;
        self.wait.record(to_fill + rest);
        self.wait_to_fill.record(to_fill);
        self.wait_for_pool.record(for_pool.min(rest));
        self.wait_for_instance.record(rest.saturating_sub(for_pool));
    }
}

fn row(table: &[(Status, &str)], status: Status) -> usize {
    table.iter().position(|it| it.0 == status).unwrap_or(table.len() - 1)
}
