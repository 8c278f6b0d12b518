//! Keeps later requests from starving the first waiter, without letting that waiter block them.
//!
//! Strict order costs a context switch for each allocation, so at first later requests may overtake.
//! Once the first waiter has waited for a millisecond and memory is being freed, they are *held
//! back*, and the freed memory adds up until the waiter fits.
//!
//! But the rest of the memory may never come back, or may belong to a thread that is itself held
//! back. So holding back lasts only while there is progress, which means that the bytes in use keep
//! reaching new lows. When none comes in time, the waiter has *stalled*, and others overtake again
//! for a while before the next try.
//!
//! How long to wait for a new low, the *patience*, must suit how long the host keeps its blocks,
//! which may be microseconds or minutes. No block is timed, so `learn_patience` infers that from
//! the times at which the bytes in use fall. Where that shows nothing, the patience doubles at each
//! stall, up to half a second.

use super::snapshot::{Snapshot, Version};
use crate::sync::{Instant, Timeout};

/// How long the first waiter may be overtaken.
pub const GRACE: Timeout = Timeout(1_000_000);
pub const FIRST_PATIENCE_NS: u64 = 4_000_000;
/// Doubling stops here, which bounds what a waiter that can never fit costs a quick host.
pub const MOST_GUESSED_PATIENCE_NS: u64 = 500_000_000;
/// After repeated stalls, others overtake for this many times as long as the stall held them up.
const LONGEST_PAUSE: u64 = 3;

/// What has been done for one waiter while it was the first.
#[derive(Clone, Copy)]
pub struct Fairness {
    phase: Phase,
    patience_ns: u64,
    stalls: u64,
    /// The bytes in use after the latest free or rise, and the version then.
    latest: (Level, Version),
    /// Where the latest stall happened, until the bytes in use fall below that.
    floor: Option<Level>,
}

#[derive(Clone, Copy)]
enum Phase {
    /// This lasts beyond `until` while the version stays the same, because nobody can be unfair
    /// while nothing is freed.
    Overtaking {
        until: Instant,
        version: Option<Version>,
    },
    HoldingBack {
        since: Instant,
        lowest: Level,
    },
}

/// The bytes that were in use at some time.
#[derive(Clone, Copy)]
struct Level {
    bytes: u64,
    at: Instant,
}

impl Level {
    fn of(snapshot: &Snapshot) -> Self {
        Self { bytes: snapshot.in_use, at: snapshot.now }
    }
}

impl Fairness {
    /// For a waiter that joined at the given time and version.
    pub fn new(joined: Instant, version: Version, snapshot: &Snapshot) -> Self {
        let phase = Phase::Overtaking { until: joined.after(GRACE), version: Some(version) };
        Self { phase, ..Self::without_grace(snapshot) }
    }

    /// For a waiter that holds memory. New work would only keep it from finishing and freeing.
    pub fn without_grace(snapshot: &Snapshot) -> Self {
        let phase = Phase::Overtaking { until: Instant::ZERO, version: None };
        let latest = (Level::of(snapshot), snapshot.version);
        Self { phase, patience_ns: FIRST_PATIENCE_NS, stalls: 0, latest, floor: None }
    }

    /// When the waiter stalls unless there is progress, or `None` if nobody is held back.
    pub fn stalls_at(&self) -> Option<Instant> {
        let Phase::HoldingBack { since, lowest } = self.phase else { return None };
        // The block that made the latest low has lived since holding back began, or longer.
        Some(Instant(lowest.at.0 + self.patience_ns.max(lowest.at.since(since))))
    }

    /// Call this after every change while the waiter is the first.
    pub fn observe(&mut self, snapshot: &Snapshot) {
        let (now, level) = (snapshot.now, Level::of(snapshot));
        let is_below_floor = self.floor.is_some_and(|floor| level.bytes < floor.bytes);
        self.learn_patience(level, snapshot.version);
        match self.phase {
            Phase::Overtaking { until, version } => {
                if is_below_floor || (now >= until && version != Some(snapshot.version)) {
                    self.phase = Phase::HoldingBack { since: now, lowest: level };
                }
            }
            Phase::HoldingBack { since, lowest } if level.bytes < lowest.bytes => {
                self.phase = Phase::HoldingBack { since, lowest: level };
            }
            Phase::HoldingBack { .. } if self.stalls_at() <= Some(now) => self.stall(snapshot),
            Phase::HoldingBack { .. } => {}
        }
    }

    /// Frees come at uneven intervals, so the patience is a multiple of the longest that was seen.
    fn learn_patience(&mut self, level: Level, version: Version) {
        // If the first free for some time lowers the bytes in use, its block has lived that long.
        let (latest, latest_version) = self.latest;
        if level.bytes < latest.bytes {
            self.patience_ns = self.patience_ns.max(3 * level.at.since(latest.at));
        }
        if level.bytes != latest.bytes || version != latest_version {
            self.latest = (level, version);
        }
        // Frees of quick blocks hide those intervals. But only a slow block can lower the floor.
        if let Some(floor) = self.floor.take_if(|floor| level.bytes < floor.bytes) {
            self.patience_ns = self.patience_ns.max(2 * level.at.since(floor.at));
        }
    }

    /// Stops holding others back.
    pub fn stall(&mut self, snapshot: &Snapshot) {
        let (Phase::HoldingBack { lowest, .. }, Some(due)) = (self.phase, self.stalls_at()) else {
            return;
        };
        let ended = due.min(snapshot.now);
        let pause_ns = ended.since(lowest.at) * self.stalls.min(LONGEST_PAUSE);
        let until = Instant(ended.0 + pause_ns).after(GRACE);
        self.phase = Phase::Overtaking { until, version: Some(snapshot.version) };
        self.stalls += 1;
        // A patience that was learned has now proved useless, so it is not kept.
        self.patience_ns = (2 * self.patience_ns).min(MOST_GUESSED_PATIENCE_NS);
        self.floor = self.floor.filter(|floor| floor.bytes == lowest.bytes).or(Some(lowest));
    }
}
