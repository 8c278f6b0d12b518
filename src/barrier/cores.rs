//! What a barrier's blocked members note for each core, where no other core has to fetch it.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Round;
use crate::observe::Durations;
use crate::sync::{Advice, Crowd, Instant, OwnLine, Patience, SpinLock, core_count, current_core};

/// Further cores share.
const MOST_CORES: usize = 128;

pub struct Core {
    crowd: Crowd,
    /// Staying awake can pay on a full core while it does not on an empty one.
    pub patience: Patience,
    /// The latest round that a member blocked in here, and when the first did.
    round: AtomicU64,
    began: AtomicU64,
    wait_times: SpinLock<Durations>,
}

pub struct Cores {
    /// A power of two of them.
    cores: Box<[OwnLine<Core>]>,
    count: u64,
}

impl Cores {
    pub fn new() -> Self {
        let count = core_count().clamp(1, MOST_CORES);
        let core = |_| {
            let (crowd, patience, round, began, times) = Default::default();
            OwnLine(Core { crowd, patience, round, began, wait_times: SpinLock::new(times) })
        };
        let cores = (0..count.next_power_of_two()).map(core).collect();
        Self { cores, count: count as u64 }
    }

    /// For a member who begins to wait at `now`.
    pub fn arrive(&self, round: &Round, now: Instant) -> (&Core, Advice) {
        let core = self.here();
        if core.round.load(Relaxed) != round.number {
            core.began.store(now.0, Relaxed);
            // Release: pairs with the Acquire in `first_arrival`.
            core.round.store(round.number, Release);
        }
        (core, core.crowd.arrive(round.number, round.member_count as u64, self.count))
    }

    /// For the last member of a round, who does not wait.
    pub fn pass(&self, round: &Round) {
        let core = self.here();
        core.crowd.arrive(round.number, round.member_count as u64, self.count);
        core.record(0);
    }

    pub fn add_wait_times_to(&self, all: &mut Durations) {
        self.cores.iter().for_each(|core| all.merge(&core.0.wait_times.lock()));
    }

    /// When the first member blocked in `round`. One who has yet to note that arrived just now.
    pub fn first_arrival(&self, round: u64) -> Instant {
        // Acquire: pairs with the Release in `arrive`.
        let cores = self.cores.iter().filter(|core| core.0.round.load(Acquire) == round);
        cores.map(|core| Instant(core.0.began.load(Relaxed))).min().unwrap_or_else(Instant::now)
    }

    fn here(&self) -> &Core {
        &self.cores[current_core() & (self.cores.len() - 1)].0
    }
}

impl Core {
    pub fn note_wait(&self, nanos: u64) {
        self.crowd.note_wait(nanos);
        self.record(nanos);
    }

    fn record(&self, nanos: u64) {
        // Loom would take the lock for an ordering that the barrier gives.
        if !cfg!(loom) {
            self.wait_times.lock().record(nanos);
        }
    }
}
