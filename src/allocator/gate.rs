//! Keeps newcomers from starving the head of the line, without letting the head block them.
//!
//! Strict order costs a context switch for each allocation, so newcomers may pass at first. Once
//! the head has been passed for long enough the gate shuts, and memory drains towards the head. But
//! the rest may be held by a thread that is now behind the gate. So the gate stays shut only while
//! the bytes in use keep reaching new lows. After each stall it is more patient the next time, for
//! holders that are merely slow, and rests for longer, in case the head can never be served.

use super::line::Facts;
use crate::sync::{Instant, Timeout};

/// How long the head may be passed.
pub(super) const GRACE: Timeout = Timeout(1_000_000);
/// How long the gate first waits for a new low. Each stall doubles it.
pub(super) const FIRST_PATIENCE: Timeout = Timeout(4_000_000);
/// At most, the gate rests for this many times as long as it was shut.
const MOST_REST: u64 = 3;

/// The gate of one head.
pub(super) struct Gate {
    phase: Phase,
    stalls: u32,
}

enum Phase {
    /// It shuts from `until` on, once the stamp differs: while nothing is freed nobody is unfair.
    Open {
        until: Instant,
        stamp: Option<u64>,
    },
    Shut {
        since: Instant,
        lowest: u64,
        stalls_at: Instant,
    },
}

impl Gate {
    /// For a head that has waited since `joined`, when the stamp was `stamp`.
    pub fn new(joined: Instant, stamp: u64) -> Self {
        Self { phase: Phase::Open { until: joined.after(GRACE), stamp: Some(stamp) }, stalls: 0 }
    }

    /// For a head that holds memory: new work would only compete with its finishing.
    pub fn without_grace() -> Self {
        Self { phase: Phase::Open { until: Instant::ZERO, stamp: None }, stalls: 0 }
    }

    pub fn is_shut(&self) -> bool {
        matches!(self.phase, Phase::Shut { .. })
    }

    /// Call whenever the head is seen to be short of memory.
    pub fn observe(&mut self, facts: &Facts, max_hold: Timeout) {
        let Facts { now, in_use, .. } = *facts;
        let patience = Timeout(FIRST_PATIENCE.0 << self.stalls.min(32)).min(max_hold);
        let shut = |since| Phase::Shut { since, lowest: in_use, stalls_at: now.after(patience) };
        match self.phase {
            Phase::Open { until, stamp } if now >= until && stamp != Some(facts.stamp) => {
                self.phase = shut(now);
            }
            Phase::Shut { since, lowest, .. } if in_use < lowest => self.phase = shut(since),
            Phase::Shut { since, stalls_at, .. } if now >= stalls_at => {
                let rest = stalls_at.since(since) * u64::from(self.stalls).min(MOST_REST);
                let until = Instant(now.0 + rest).after(GRACE);
                self.phase = Phase::Open { until, stamp: Some(facts.stamp) };
                self.stalls = self.stalls.saturating_add(1);
            }
            _ => {}
        }
    }
}
