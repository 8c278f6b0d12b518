//! A model's statistics, and the time that they are measured by.
//!
//! A payload's wait is split by cause in constant time. It was *filling* until its lane last
//! stopped doing so. Of the rest, it waited for a *pool* by as much as the model's running total of
//! such time has risen, and otherwise for an *instance*.

use crate::error::Status;
use crate::observe::{Durations, Sizes};
use crate::sync::Instant;

/// Stamps count the wait for pools in about microseconds, and so wrap after 73 minutes.
const POOL_WAIT_SHIFT: u32 = 10;

#[derive(Clone, Copy, Default)]
pub struct Clock {
    pub now: Instant,
    /// Whether the model has work ready that only a lack of pools keeps from starting.
    pub is_short_of_pools: bool,
    /// For how long that has been so, in all.
    pool_wait: u64,
}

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
        self.now = Instant(self.now.0.max(now.0));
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
pub struct Ledger {
    waits: u64,
    pub batch_rows: Sizes,
    pub run_time: Durations,
    pub wait: Durations,
    pub wait_to_fill: Durations,
    pub wait_for_instance: Durations,
    pub wait_for_pool: Durations,
    pub handed_back: u64,
    /// In the order of `REFUSALS`, and of `DROP_REASONS`.
    pub refused: [u64; 4],
    pub dropped: [u64; 6],
}

impl Ledger {
    /// The last of each also counts whatever is not listed.
    pub const REFUSALS: [(Status, &str); 4] = [
        (Status::Full, "full"),
        (Status::TooLarge, "too_large"),
        (Status::Closed, "closed"),
        (Status::InvalidArgument, "error"),
    ];
    pub const DROP_REASONS: [(Status, &str); 6] = [
        (Status::Expired, "expired"),
        (Status::Cancelled, "cancelled"),
        (Status::Removed, "removed"),
        (Status::Closed, "closed"),
        (Status::TooLarge, "too_large"),
        (Status::InternalError, "error"),
    ];

    pub fn note_refusal(&mut self, status: Status) {
        self.refused[place(&Self::REFUSALS, status)] += 1;
    }

    pub fn note_drop(&mut self, reason: Status) {
        self.dropped[place(&Self::DROP_REASONS, reason)] += 1;
    }

    pub fn dropped_for(&self, reason: Status) -> u64 {
        self.dropped[place(&Self::DROP_REASONS, reason)]
    }

    pub fn note_run(&mut self, time: u64, count: u8) {
        self.run_time.record_many(time, count.into());
    }

    /// For a payload that starts now, and stands for `count` of them.
    pub fn note_wait(&mut self, arrival: Stamp, filled: Stamp, clock: &Clock, count: u8) {
        let (now, ready) =
            (clock.stamp(), if filled.at() > arrival.at() { filled } else { arrival });
        let (to_fill, rest) = (ready.at().since(arrival.at), now.at().since(ready.at));
        let for_pool = u64::from(now.pool_wait.wrapping_sub(ready.pool_wait)) << POOL_WAIT_SHIFT;
        for (histogram, time) in [
            (&mut self.wait, to_fill + rest),
            (&mut self.wait_to_fill, to_fill),
            (&mut self.wait_for_pool, for_pool.min(rest)),
            (&mut self.wait_for_instance, rest.saturating_sub(for_pool)),
        ] {
            // Most waits have one cause. Leaving out the others spares their cache lines.
            if time > 0 {
                histogram.record_many(time, count.into());
            }
        }
        self.waits += u64::from(count);
    }

    /// Counts in the waits of no length, which `note_wait` leaves out.
    pub fn with_empty_waits(mut self) -> Self {
        for histogram in [
            &mut self.wait,
            &mut self.wait_to_fill,
            &mut self.wait_for_pool,
            &mut self.wait_for_instance,
        ] {
            histogram.record_many(0, self.waits - histogram.count());
        }
        self
    }
}

fn place(listed: &[(Status, &str)], status: Status) -> usize {
    listed.iter().position(|it| it.0 == status).unwrap_or(listed.len() - 1)
}
