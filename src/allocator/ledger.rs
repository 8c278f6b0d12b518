//! The bytes in use, and the limit on them.
//!
//! Two sums grow and wrap: bytes taken and bytes returned. Their difference is what is in use, and
//! the second doubles as a *stamp*, which tells a waiter whether anything came back since it tried.
//!
//! While there is no limit and memory has never run short, nobody needs the total at once, so each
//! thread counts in a row of its own. The first need for it moves the ledger to shared counters for
//! good. A thread that adds to its row looks at the mode again afterwards: either the mover's
//! fence made the addition visible, or the thread sees the move and folds the addition in itself.

use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU8, AtomicU64};
use crate::sync::{Mutex, Tally, has_lopsided_fence, heavy_fence, light_fence};

/// Also keeps the difference of the two sums from wrapping.
pub(super) const NO_LIMIT: u64 = i64::MAX as u64;

const PER_THREAD: u8 = 0;
const MOVING: u8 = 1;
const SHARED: u8 = 2;

// The tally's columns.
const TAKEN: usize = 0;
const RETURNED: usize = 1;
/// Shared charges, once their attempt has succeeded.
const CONFIRMED: usize = 2;
/// How many attempts have succeeded.
const GRANTS: usize = 3;

pub(super) struct Ledger {
    mode: AtomicU8,
    limit: AtomicU64,
    taken: AtomicU64,
    returned: AtomicU64,
    /// Times that memory may have come back by another route.
    signals: AtomicU64,
    peak: AtomicU64,
    tally: Tally<4>,
    /// How much of the columns TAKEN and RETURNED is in the shared counters. Written under `mover`.
    folded: [AtomicU64; 2],
    mover: Mutex<()>,
}

/// Bytes that count as in use while their attempt is under way.
#[must_use]
pub(super) struct Charge {
    pub stamp: u64,
    size: u64,
    /// The bytes in use with this charge, or `None` if it is in a thread's row.
    total: Option<u64>,
}

impl Ledger {
    pub fn new(limit: u64) -> Self {
        let per_thread = has_lopsided_fence() && limit == NO_LIMIT;
        Self {
            mode: AtomicU8::new(if per_thread { PER_THREAD } else { SHARED }),
            limit: AtomicU64::new(limit),
            taken: AtomicU64::new(0),
            returned: AtomicU64::new(0),
            signals: AtomicU64::new(0),
            peak: AtomicU64::new(0),
            tally: Tally::default(),
            folded: Default::default(),
            mover: Mutex::new(()),
        }
    }

    /// `None` if it would pass the limit. A refused charge is never visible to others.
    #[inline(always)]
    pub fn charge(&self, size: u64) -> Option<Charge> {
        if self.is_per_thread() {
            if self.add_to_row(TAKEN, size) {
                return Some(Charge { stamp: 0, size, total: None });
            }
            // The move may have been for a limit, which this charge has to meet.
            self.add_to_row(TAKEN, size.wrapping_neg());
        }
        self.charge_shared(size)
    }

    #[inline(always)]
    fn charge_shared(&self, size: u64) -> Option<Charge> {
        self.share();
        // Acquire, on both: pairs with `signal` and `credit`, so that the attempt which follows
        // sees all the memory that its stamp stands for.
        let signals = self.signals.load(Acquire);
        let mut returned = self.returned.load(Acquire);
        loop {
            // Relaxed: the exchange checks it. Read second, it can only overstate the use.
            let taken = self.taken.load(Relaxed);
            let total = difference(taken, returned) + size;
            if total > self.limit() {
                let before = std::mem::replace(&mut returned, self.returned.load(Acquire));
                if before == returned {
                    return None;
                }
            } else if self.exchange_taken(taken, taken.wrapping_add(size)) {
                let stamp = returned.wrapping_add(signals);
                return Some(Charge { stamp, size, total: Some(total) });
            }
        }
    }

    #[inline(always)]
    fn exchange_taken(&self, from: u64, to: u64) -> bool {
        // Relaxed: taking bytes publishes nothing.
        self.taken.compare_exchange(from, to, Relaxed, Relaxed).is_ok()
    }

    /// The attempt succeeded.
    #[inline(always)]
    pub fn confirm(&self, charge: Charge) {
        self.tally.add(GRANTS, 1);
        if let Some(total) = charge.total {
            self.tally.add(CONFIRMED, charge.size);
            // Relaxed: a statistic.
            if total > self.peak.load(Relaxed) {
                self.peak.fetch_max(total.min(self.confirmed()), Relaxed);
            }
        }
    }

    pub fn grants(&self) -> u64 {
        self.tally.sum(GRANTS)
    }

    /// The attempt failed. The stamp stays, since the backend gained nothing.
    pub fn refund(&self, charge: Charge) {
        match charge.total {
            // AcqRel: pairs with `watch`.
            Some(_) => _ = self.taken.fetch_sub(charge.size, AcqRel),
            None => _ = self.add_to_row(TAKEN, charge.size.wrapping_neg()),
        }
    }

    /// Call after the backend has the block back.
    #[inline(always)]
    pub fn credit(&self, size: u64) {
        if self.is_per_thread() {
            self.add_to_row(RETURNED, size);
        } else {
            // AcqRel: pairs with `watch`, and with every load of the stamp.
            self.returned.fetch_add(size, AcqRel);
        }
    }

    /// Memory may have come back by another route.
    pub fn signal(&self) {
        // Release: pairs with every load of the stamp.
        self.signals.fetch_add(1, Release);
    }

    /// Call after announcing a waiter. Each `credit` or `refund` is then either in the counts that
    /// the caller reads next, or is followed by a sight of the announcement.
    pub fn watch(&self) {
        self.share();
        // AcqRel: pairs with `credit`, `refund` and `fold`.
        self.returned.fetch_add(0, AcqRel);
        self.taken.fetch_add(0, AcqRel);
    }

    pub fn stamp(&self) -> u64 {
        // Acquire: pairs with `credit` and `signal`.
        self.returned.load(Acquire).wrapping_add(self.signals.load(Acquire))
    }

    /// Attempts under way included. Bytes that come back during the call may be, too.
    #[inline(always)]
    pub fn in_use(&self) -> u64 {
        // Acquire: pairs with `fold`, and with `credit`, whose charge is then in `taken`.
        if self.mode.load(Acquire) != SHARED {
            return self.in_use_by_rows();
        }
        let returned = self.returned.load(Acquire);
        difference(self.taken.load(Relaxed), returned)
    }

    #[cold]
    fn in_use_by_rows(&self) -> u64 {
        let returned = self.tally.sum(RETURNED);
        difference(self.tally.sum(TAKEN), returned)
    }

    /// The bytes in use, without attempts under way. It errs low.
    #[inline(never)]
    pub fn confirmed(&self) -> u64 {
        // Relaxed: the caller has seen the move. Acquire: pairs with `credit`.
        let taken = self.folded[TAKEN].load(Relaxed).wrapping_add(self.tally.sum(CONFIRMED));
        difference(taken, self.returned.load(Acquire))
    }

    /// The bytes in use, and the most that have been. Rows have no total, so until the move the
    /// second is the most that this function has seen.
    pub fn in_use_and_peak(&self) -> (u64, u64) {
        // Acquire: pairs with `fold`.
        let is_shared = self.mode.load(Acquire) == SHARED;
        let held = if is_shared { self.confirmed() } else { self.in_use_by_rows() };
        // Relaxed: a statistic.
        (held, self.peak.fetch_max(held, Relaxed).max(held))
    }

    /// False only if it is sure that fewer than `size` bytes are in use.
    #[inline(always)]
    pub fn may_hold(&self, size: u64) -> bool {
        self.is_per_thread() || size <= self.in_use()
    }

    #[inline(always)]
    pub fn limit(&self) -> u64 {
        // Relaxed: waiters read it under the lock that its writer takes next.
        self.limit.load(Relaxed)
    }

    pub fn set_limit(&self, limit: u64) {
        self.share();
        // Relaxed: see `limit`.
        self.limit.store(limit, Relaxed);
    }

    /// Moves to the shared counters, unless that is done.
    #[inline(always)]
    pub fn share(&self) {
        // Acquire: pairs with the Release in `fold`.
        if self.mode.load(Acquire) != SHARED {
            self.fold();
        }
    }

    #[inline(always)]
    fn is_per_thread(&self) -> bool {
        // Relaxed: `add_to_row` fences and looks again.
        self.mode.load(Relaxed) == PER_THREAD
    }

    /// False if the ledger has moved meanwhile. The amount counts either way.
    #[inline(always)]
    fn add_to_row(&self, column: usize, amount: u64) -> bool {
        self.tally.add(column, amount);
        // Pairs with the heavy fence in `fold`.
        light_fence();
        let stayed = self.is_per_thread();
        if !stayed {
            self.fold();
        }
        stayed
    }

    #[cold]
    #[inline(never)]
    fn fold(&self) {
        let _alone = self.mover.lock();
        if self.is_per_thread() {
            // Relaxed: the fence orders it, and pairs with the light one in `add_to_row`.
            self.mode.store(MOVING, Relaxed);
            heavy_fence();
        }
        // Summed in this order and added in the other, no return shows before its charge.
        let returned = self.tally.sum(RETURNED);
        let taken = self.tally.sum(TAKEN);
        for (column, sum, shared) in
            [(TAKEN, taken, &self.taken), (RETURNED, returned, &self.returned)]
        {
            // Relaxed: under the lock. AcqRel: pairs with `watch`.
            shared.fetch_add(sum.wrapping_sub(self.folded[column].swap(sum, Relaxed)), AcqRel);
        }
        // Release: pairs with the Acquire in `share`.
        self.mode.store(SHARED, Release);
    }
}

#[inline(always)]
fn difference(taken: u64, returned: u64) -> u64 {
    (taken.wrapping_sub(returned) as i64).max(0) as u64
}
