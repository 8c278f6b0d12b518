//! The bytes in use, and the limit on them. These are atomics, so that an attempt takes no lock.
//!
//! An attempt is *charged* to the limit before the backend is asked, so that the backend never
//! holds more than the limit allows. The charge is then granted, or refunded. Three totals grow and
//! wrap: the bytes charged, granted and freed. Their differences give what counts against the limit
//! and what is in use. The bytes freed also tell a waiter whether anything came back since it tried.

use super::policy::snapshot::Version;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};

/// This stands for no limit. It also keeps the differences of the totals from wrapping.
pub const NO_LIMIT: u64 = i64::MAX as u64;

#[derive(Default)]
pub struct Usage {
    limit: AtomicU64,
    charged: AtomicU64,
    granted: AtomicU64,
    freed: AtomicU64,
    /// How often memory may have come back by another route.
    notifications: AtomicU64,
    peak: AtomicU64,
}

impl Usage {
    /// Returns the version that the attempt starts from, or `None` if it would pass the limit.
    /// Others never see a charge that is refused.
    pub fn charge(&self, size: u64) -> Option<Version> {
        loop {
            // Acquire: see `version`. Relaxed: the exchange checks it, and publishes nothing.
            let (freed, charged) = (self.freed.load(Acquire), self.charged.load(Relaxed));
            if difference(charged, freed) + size <= self.limit() {
                let more = charged.wrapping_add(size);
                if self.charged.compare_exchange(charged, more, Relaxed, Relaxed).is_ok() {
                    return Some(freed.wrapping_add(self.notifications.load(Acquire)));
                }
            } else if self.freed.load(Acquire) == freed {
                // If there had been a free between the first two loads, the sum might be too high.
                return None;
            }
        }
    }

    /// The attempt has succeeded.
    pub fn grant(&self, size: u64) {
        // AcqRel: pairs with other grants and `in_use`, which then see the frees that made room.
        let granted = self.granted.fetch_add(size, AcqRel).wrapping_add(size);
        // Relaxed: the rest is a statistic.
        let in_use = difference(granted, self.freed.load(Relaxed));
        if in_use > self.peak.load(Relaxed) {
            self.peak.fetch_max(in_use, Relaxed);
        }
    }

    /// The attempt has failed. The version stays the same, since the backend has gained nothing.
    pub fn refund(&self, size: u64) {
        // AcqRel: pairs with `synchronize`.
        self.charged.fetch_sub(size, AcqRel);
    }

    /// Call this once the backend has the block back.
    pub fn free(&self, size: u64) {
        // AcqRel: pairs with `synchronize`, and with every Acquire load of `freed`.
        self.freed.fetch_add(size, AcqRel);
    }

    /// Memory may have come back by another route.
    pub fn notify(&self) {
        // Release: pairs with `version`.
        self.notifications.fetch_add(1, Release);
    }

    /// Call this after announcing the first waiter. Each free or refund is then either in the
    /// counts that the caller reads next, or its thread sees the announcement.
    pub fn synchronize(&self) {
        // AcqRel: pairs with `free` and `refund`.
        self.freed.fetch_add(0, AcqRel);
        self.charged.fetch_add(0, AcqRel);
    }

    pub fn version(&self) -> Version {
        // Acquire: pairs with `free` and `notify`, so that a later attempt finds that memory.
        self.freed.load(Acquire).wrapping_add(self.notifications.load(Acquire))
    }

    /// The bytes in use and those of attempts under way. During other threads' calls it errs high.
    pub fn charged(&self) -> u64 {
        // Acquire: pairs with `free`, so the charge for those bytes is seen too.
        let freed = self.freed.load(Acquire);
        difference(self.charged.load(Relaxed), freed)
    }

    /// During other threads' calls this errs low, so it is never above the limit.
    pub fn in_use(&self) -> u64 {
        // Acquire: pairs with `grant`, so the frees that made room for those bytes are seen too.
        let granted = self.granted.load(Acquire);
        difference(granted, self.freed.load(Relaxed))
    }

    pub fn peak(&self) -> u64 {
        // Relaxed: this is a statistic.
        self.peak.load(Relaxed)
    }

    pub fn limit(&self) -> u64 {
        // Relaxed: it is written under the lock, and waiters read it there.
        self.limit.load(Relaxed)
    }

    /// The limit, or `None` if there is none.
    pub fn stated_limit(&self) -> Option<u64> {
        Some(self.limit()).filter(|&limit| limit != NO_LIMIT)
    }

    pub fn set_limit(&self, limit: Option<u64>) {
        // Relaxed: see `limit`.
        self.limit.store(limit.map_or(NO_LIMIT, |limit| limit.min(NO_LIMIT)), Relaxed);
    }
}

fn difference(taken: u64, freed: u64) -> u64 {
    (taken.wrapping_sub(freed) as i64).max(0) as u64
}
