//! The bytes in use, and the limit on them.
//!
//! Two sums grow and wrap: bytes taken and bytes returned. Their difference is what is in use, and
//! the second doubles as a *stamp*, which tells a waiter whether anything came back since it tried.
//!
//! While there is no limit and memory has never run short, nobody needs the total at once, so each
//! thread counts in a row of its own. The first need for it moves the ledger to shared counters for
//! good. A thread that adds to its row looks at the mode again afterwards: either the mover's
//! fence made the addition visible, or the thread sees the move and folds the addition in itself.
//!
//! The counters report nothing to ThreadSanitizer. `Shared` does, on the paths that it takes there.

use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::unreported::{AtomicU8, AtomicU64};
use crate::sync::{self, Mutex, Tally, has_lopsided_fence, heavy_fence, light_fence};

/// Also keeps the difference of the two sums from wrapping.
pub(super) const NO_LIMIT: u64 = i64::MAX as u64;

const PER_THREAD: u8 = 0;
const MOVING: u8 = 1;
const SHARED: u8 = 2;

// The tally's columns.
const TAKEN: usize = 0;
const RETURNED: usize = 1;
/// Charges, once their attempt has succeeded.
const CONFIRMED: usize = 2;
/// How many attempts have succeeded.
const GRANTS: usize = 3;

pub(super) type Row<'a> = sync::Row<'a, 4>;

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

    pub fn home_row(&self) -> Option<Row<'_>> {
        self.tally.home_row()
    }

    pub fn row(&self) -> Row<'_> {
        self.tally.row()
    }

    /// `None` if it would pass the limit. A refused charge is never visible to others.
    pub fn charge(&self, row: Row, size: u64) -> Option<Charge> {
        if self.is_per_thread() && self.charge_row(row, size) {
            return Some(Charge { stamp: 0, size, total: None });
        }
        self.share();
        self.charge_shared(size)
    }

    /// The stamp, if the charge takes few steps and makes no new peak. Follow it with `count_grant`
    /// or `refund`.
    pub fn charge_quickly(&self, row: Row, size: u64) -> Option<u64> {
        if self.is_shared() {
            let (stamp, taken, total) = self.prospect(size);
            // Relaxed: a statistic.
            let is_usual = total <= self.limit() && total <= self.peak.load(Relaxed);
            return (is_usual && self.exchange_taken(taken, size)).then_some(stamp);
        }
        (self.is_per_thread() && self.charge_row(row, size)).then_some(0)
    }

    /// Call only after `is_per_thread`. False if the ledger has moved since.
    fn charge_row(&self, row: Row, size: u64) -> bool {
        let has_stayed = self.add_to_row(row, TAKEN, size);
        if !has_stayed {
            // The move may have been for a limit, which this charge has to meet.
            self.refund(size);
        }
        has_stayed
    }

    /// `None` if it would pass the limit.
    fn charge_shared(&self, size: u64) -> Option<Charge> {
        let mut refused_at = None;
        loop {
            let (stamp, taken, total) = self.prospect(size);
            if total > self.limit() {
                if refused_at.replace(stamp) == Some(stamp) {
                    return None;
                }
            } else if self.exchange_taken(taken, size) {
                return Some(Charge { stamp, size, total: Some(total) });
            }
        }
    }

    /// The stamp, the bytes taken, and the bytes that would be in use with `size` more.
    fn prospect(&self, size: u64) -> (u64, u64, u64) {
        // Acquire, on both: pairs with `signal` and `credit`, so that the attempt which follows
        // sees all the memory that its stamp stands for.
        let (signals, returned) = (self.signals.load(Acquire), self.returned.load(Acquire));
        // Relaxed: the exchange checks it. Read last, it can only overstate the use.
        let taken = self.taken.load(Relaxed);
        (returned.wrapping_add(signals), taken, difference(taken, returned) + size)
    }

    fn exchange_taken(&self, from: u64, size: u64) -> bool {
        // Relaxed: taking bytes publishes nothing.
        self.taken.compare_exchange(from, from.wrapping_add(size), Relaxed, Relaxed).is_ok()
    }

    /// The attempt succeeded.
    pub fn confirm(&self, row: Row, charge: Charge) {
        Self::count_grant(row, charge.size);
        // Relaxed, on both: a statistic.
        if let Some(total) = charge.total.filter(|&total| total > self.peak.load(Relaxed)) {
            self.peak.fetch_max(total.min(self.confirmed()), Relaxed);
        }
    }

    pub fn count_grant(row: Row, size: u64) {
        row.add(GRANTS, 1);
        row.add(CONFIRMED, size);
    }

    pub fn grants(&self) -> u64 {
        self.tally.sum(GRANTS)
    }

    /// The attempt failed. The stamp stays, since the backend gained nothing.
    #[cold]
    pub fn refund(&self, size: u64) {
        if self.is_per_thread() {
            self.add_to_row(self.row(), TAKEN, size.wrapping_neg());
        } else {
            // A charge that was made in a row is in the shared counter once the move is done.
            self.share();
            // AcqRel: pairs with `watch`.
            self.taken.fetch_sub(size, AcqRel);
        }
    }

    /// Call after the backend has the block back.
    pub fn credit(&self, row: Row, size: u64) {
        if self.is_per_thread() {
            self.add_to_row(row, RETURNED, size);
        } else {
            self.credit_shared(size);
        }
    }

    pub fn credit_shared(&self, size: u64) {
        // AcqRel: pairs with `watch`, and with every load of the stamp.
        self.returned.fetch_add(size, AcqRel);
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
    pub fn in_use(&self) -> u64 {
        if self.is_shared() { self.shared_balance().max(0) as u64 } else { self.in_use_by_rows() }
    }

    fn shared_balance(&self) -> i64 {
        // Acquire: pairs with `credit`, whose charge is then in `taken`.
        let returned = self.returned.load(Acquire);
        self.taken.load(Relaxed).wrapping_sub(returned) as i64
    }

    #[cold]
    fn in_use_by_rows(&self) -> u64 {
        let returned = self.tally.sum(RETURNED);
        difference(self.tally.sum(TAKEN), returned)
    }

    /// The bytes in use, without attempts under way. It errs low.
    pub fn confirmed(&self) -> u64 {
        let (taken, returned_in_rows) = (self.tally.sum(CONFIRMED), self.tally.sum(RETURNED));
        if self.is_per_thread() {
            return difference(taken, returned_in_rows);
        }
        self.share();
        // Acquire: pairs with `credit`.
        difference(taken, self.returned.load(Acquire))
    }

    /// The bytes in use, and the most that have been. Rows have no total, so until the move the
    /// second is the most that this function has seen.
    pub fn in_use_and_peak(&self) -> (u64, u64) {
        let held = self.confirmed();
        // Relaxed: a statistic.
        (held, self.peak.fetch_max(held, Relaxed).max(held))
    }

    /// False only if it is sure that fewer than `size` bytes are in use.
    pub fn may_hold(&self, size: u64) -> bool {
        !self.is_shared() || self.shared_counters_hold(size)
    }

    /// `size` is above 0.
    pub fn shared_counters_hold(&self, size: u64) -> bool {
        size as i64 <= self.shared_balance()
    }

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
    pub fn share(&self) {
        if !self.is_shared() {
            self.fold();
        }
    }

    pub fn is_shared(&self) -> bool {
        // Acquire: pairs with the Release in `fold`.
        self.mode.load(Acquire) == SHARED
    }

    pub fn is_per_thread(&self) -> bool {
        // Relaxed: `add_to_row` fences and looks again.
        self.mode.load(Relaxed) == PER_THREAD
    }

    /// False if the ledger has moved meanwhile. The amount counts either way.
    fn add_to_row(&self, row: Row, column: usize, amount: u64) -> bool {
        row.add(column, amount);
        // Pairs with the heavy fence in `fold`.
        light_fence();
        let stayed = self.is_per_thread();
        if !stayed {
            self.fold();
        }
        stayed
    }

    #[cold]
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
        // Release: pairs with the Acquire in `is_shared`.
        self.mode.store(SHARED, Release);
    }
}

fn difference(taken: u64, returned: u64) -> u64 {
    (taken.wrapping_sub(returned) as i64).max(0) as u64
}
