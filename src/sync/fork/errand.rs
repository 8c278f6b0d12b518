//! The work that the timer's and the pools' threads do for an object, which a fork waits for.
//!
//! A host often forks as soon as a callback has told it that its work is done. The thread that ran
//! the callback is then still inside the object, and without the wait the child would lose it.
//!
//! All orderings here are Relaxed. An errand is made under a lock that the fork holds when it counts
//! them, and a count that is too high only makes it look again.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::{Family, Scope};
use crate::sync::{Instant, Timeout};

/// An errand that takes longer than this is in a slow callback, and a fork goes ahead without it.
pub(super) const PATIENCE: Timeout = Timeout(200_000_000);

static COUNT: AtomicUsize = AtomicUsize::new(0);
static LATEST_START: AtomicU64 = AtomicU64::new(0);
/// How many forks have led to this process. The errands of an earlier one are not in `COUNT`.
static GENERATION: AtomicU64 = AtomicU64::new(0);

thread_local!(static RUNS_ERRANDS: Cell<bool> = const { Cell::new(false) });

/// One alarm's action or one job, from when it is accepted until it is over.
pub struct Errand {
    family: Family,
    generation: u64,
}

impl Errand {
    /// The caller must hold a process-wide lock.
    pub fn new(family: Family) -> Self {
        COUNT.fetch_add(1, Relaxed);
        LATEST_START.store(Instant::coarse().0, Relaxed);
        Self { family, generation: GENERATION.load(Relaxed) }
    }

    /// Call this on the thread that is to run it, under the same lock. Returns `None` if its family
    /// is lost.
    pub fn begin(&self) -> Option<Scope> {
        RUNS_ERRANDS.set(true);
        Scope::within(self.family)
    }

    /// In a new child: gives up an errand that had not begun, and with it the errand's family.
    pub(in crate::sync) fn abandon(self) {
        self.family.lose();
    }
}

impl Drop for Errand {
    fn drop(&mut self) {
        if self.generation == GENERATION.load(Relaxed) {
            COUNT.fetch_sub(1, Relaxed);
        }
    }
}

/// Whether another thread has an errand that may be over in a moment. A thread that runs errands can
/// fork only from inside one, so that one does not count.
pub(super) fn is_worth_waiting_for() -> bool {
    let is_recent = !Instant(LATEST_START.load(Relaxed)).after(PATIENCE).has_passed();
    COUNT.load(Relaxed) > usize::from(RUNS_ERRANDS.get()) && is_recent
}

/// Only a new child may call this.
pub(super) fn forget_all() {
    GENERATION.fetch_add(1, Relaxed);
    COUNT.store(0, Relaxed);
}
