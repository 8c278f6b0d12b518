//! How long a waiter stays awake before it sleeps.
//!
//! Sleeping and waking across cores costs tens of microseconds, so a waiter first spins and then
//! yields. Both are waste when the wait is long, and a yield on a busy machine costs a whole time
//! slice. So each has an account: success pays in, failure takes out, and while the account is
//! overdrawn that step is skipped and the debt slowly forgiven.
//!
//! All orderings are Relaxed: the accounts are hints, and a lost update does no harm.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI32, AtomicU64};

use super::{Instant, Timeout};

static LIMIT_NS: AtomicU64 = AtomicU64::new(100_000);

const SPINS: u32 = 64;
const MOST_SAVED: i32 = 4096;
const MOST_OWED: i32 = -32_768;
const SUCCESS: i32 = 64;
const FAILURE: i32 = -512;
const FORGIVEN: i32 = 2;

/// Sets how long any wait in the process may stay awake. `NO_WAIT` makes all sleep at once.
pub fn set_spin_limit(limit: Timeout) {
    LIMIT_NS.store(limit.nanos(), Relaxed);
}

pub struct Patience {
    spinning: Account,
    yielding: Account,
}

impl Patience {
    pub const fn new() -> Self {
        Self { spinning: Account::new(), yielding: Account::new() }
    }

    /// True if `ready` came true without a sleep.
    pub fn stay_awake(&self, deadline: Instant, ready: &mut impl FnMut() -> bool) -> bool {
        let limit = LIMIT_NS.load(Relaxed);
        if cfg!(loom) || limit == 0 {
            return false;
        }
        (self.spinning.is_open() && self.spin(ready))
            || (self.yielding.is_open() && self.give_way(deadline, limit, ready))
    }

    fn spin(&self, ready: &mut impl FnMut() -> bool) -> bool {
        let success = (0..SPINS).any(|_| {
            std::hint::spin_loop();
            ready()
        });
        self.spinning.add(if success { SUCCESS } else { FAILURE / 4 });
        success
    }

    fn give_way(&self, deadline: Instant, limit: u64, ready: &mut impl FnMut() -> bool) -> bool {
        let start = Instant::now();
        loop {
            std::thread::yield_now();
            let (success, now) = (ready(), Instant::now());
            let late_us = now.since(start).saturating_sub(limit) / 1000;
            if success || now.since(start) >= limit || now >= deadline {
                let outcome = if success { SUCCESS } else { FAILURE };
                self.yielding.add(outcome - late_us.min(4096) as i32);
                return success;
            }
        }
    }
}

struct Account(AtomicI32);

impl Account {
    const fn new() -> Self {
        Self(AtomicI32::new(MOST_SAVED))
    }

    fn is_open(&self) -> bool {
        let open = self.0.load(Relaxed) > 0;
        if !open {
            self.add(FORGIVEN);
        }
        open
    }

    /// A full account is not written to, so that its cache line stays shared.
    fn add(&self, amount: i32) {
        let balance = self.0.load(Relaxed);
        let next = (balance + amount).clamp(MOST_OWED, MOST_SAVED);
        if next != balance {
            self.0.store(next, Relaxed);
        }
    }
}
