//! What a generator counts.

use crate::observe::{Durations, Sizes};
use crate::sync::Instant;

/// What holds up the head of the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cause {
    /// Nothing but that the engine has not asked for its next step yet.
    #[default]
    Step,
    /// The last step had no tokens or no time left.
    Budget,
    Memory,
    /// As many sequences run as may.
    Running,
}

impl Cause {
    pub const NAMES: [&str; 4] = ["step", "budget", "memory", "running"];
}

/// A clock for each cause, of which the present cause's runs. A sequence's wait by cause is the
/// difference of two readings, so no step has to visit those who wait.
#[derive(Default)]
pub struct CauseClocks {
    pub cause: Cause,
    since: Instant,
    totals: [u64; 4],
}

impl CauseClocks {
    pub fn read(&self, now: Instant) -> [u64; 4] {
        let mut totals = self.totals;
        totals[self.cause as usize] += now.since(self.since);
        totals
    }

    pub fn switch(&mut self, cause: Cause, now: Instant) {
        *self = Self { cause, since: now, totals: self.read(now) };
    }
}

/// `weir_generator_stats` explains each field.
#[derive(Clone, Default)]
pub struct Figures {
    pub accepted: u64,
    pub refused: u64,
    /// By `Reason`.
    pub ended: [u64; 7],
    pub waiting: u64,
    pub running: u64,
    pub preempted: u64,
    pub paused: u64,
    pub tenants: u64,
    pub preemptions: u64,

    pub steps: u64,
    pub prompt_tokens: u64,
    pub reused_tokens: u64,
    pub recomputed_tokens: u64,
    pub generated_tokens: u64,
    pub draft_tokens: u64,
    pub accepted_drafts: u64,

    pub used_blocks: u64,
    pub cached_blocks: u64,
    pub free_blocks: u64,
    pub used_slots: u64,

    pub step_tokens: Sizes,
    pub step_time: Durations,
    pub first_token: Durations,
    pub token_gap: Durations,
    pub wait: Durations,
    pub wait_by_cause: [Durations; 4],
}
