//! How long a waiter stays awake before it sleeps.
//!
//! Sleeping and waking across cores costs tens of microseconds, so a waiter first spins and then
//! yields. Each step is dropped where it does harm:
//!
//! - A step that keeps failing is waste. It is then tried on about one wait in 128, and taken up
//!   again at its first success.
//! - On a busy machine a yield gives a whole time slice away, where a sleeper would have been woken
//!   at once. Two such yields in a row ban yielding, for longer each time.
//!
//! All orderings are Relaxed: these are hints, and a lost update does no harm. A steady load writes
//! none of them, so that waiters can share their cache line.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicU64};

use super::{Instant, Timeout};

static LIMIT_NS: AtomicU64 = AtomicU64::new(100_000);

/// About what one pause instruction takes. It varies with the processor, and need not be exact.
const PAUSE_NS: u64 = 25;
/// About the price of a yield to another thread. A longer yield spent somebody else's time.
const SWITCH_NS: u64 = 2000;
/// A yield as long as this went to a thread that was not about to wait.
const SLICE_NS: u64 = 600_000;
/// The limit counts a waiter's own time. By the clock it stays awake for at most so many limits, or
/// a crowd of idle workers would keep the cores from those with work.
const LIMITS_IN_A_CROWD: i64 = 3;
const LONGEST_BAN_NS: u64 = 500_000_000;

/// Sets how much of its own time any wait in the process may spend awake. `NO_WAIT` makes all sleep at once.
pub fn set_spin_limit(limit: Timeout) {
    LIMIT_NS.store(limit.nanos(), Relaxed);
}

pub(super) fn limit_ns() -> u64 {
    if cfg!(loom) { 0 } else { LIMIT_NS.load(Relaxed) }
}

fn pauses() -> u64 {
    SWITCH_NS.min(limit_ns()) / PAUSE_NS
}

/// Lets another thread finish a few instructions that it will not announce. It ends in naps, so
/// that a thread which lost its core gets it back even under real-time priorities.
pub fn back_off(tries: &mut u32) {
    #[cfg(loom)]
    loom::thread::yield_now();
    match *tries {
        _ if cfg!(loom) => {}
        0..8 => (0..2 << *tries).for_each(|_| std::hint::spin_loop()),
        8..64 => std::thread::yield_now(),
        _ => super::os::sleep(50_000),
    }
    *tries = tries.saturating_add(1);
}

/// The pauses between two looks while spinning.
#[derive(Clone, Copy)]
pub struct Spin(u64);

impl Spin {
    /// For one answer, as soon as it comes.
    pub const KEEN: Self = Self(1);
    /// For a wide stream. Items gather between looks, so that cache lines change cores full.
    pub const LAZY: Self = Self(40);
    /// For a narrow one, where one cache line of items is all that can gather.
    pub const BRISK: Self = Self(4);

    /// Spins for about the price of a yield, whether or not that has paid before.
    pub fn until(self, ready: &mut impl FnMut() -> bool) -> bool {
        for _ in 0..pauses().div_ceil(self.0) {
            (0..self.0).for_each(|_| std::hint::spin_loop());
            if ready() {
                return true;
            }
        }
        false
    }
}

#[derive(Default)]
pub struct Patience {
    spinning: Record,
    yielding: Record,
    ban_ends: AtomicU64,
    ban_ns: AtomicU64,
}

impl Patience {
    pub const fn new() -> Self {
        let (ban_ends, ban_ns) = (AtomicU64::new(0), AtomicU64::new(0));
        Self { spinning: Record::new(), yielding: Record::new(), ban_ends, ban_ns }
    }

    /// True if `ready` came true without a sleep.
    pub fn stay_awake(&self, deadline: Instant, ready: &mut impl FnMut() -> bool) -> bool {
        let longest = Timeout((limit_ns() as i64).saturating_mul(LIMITS_IN_A_CROWD));
        let end = || deadline.min(Instant::now().after(longest));
        self.spin(Spin::KEEN, ready) || self.give_way(end(), ready, || false)
    }

    pub fn spin(&self, spin: Spin, ready: &mut impl FnMut() -> bool) -> bool {
        pauses() > 0 && self.spinning.is_worth_trying() && self.spinning.note(spin.until(ready))
    }

    /// Yields until `ready`. A long yield does no harm if `others_worked` in this thread's place.
    pub fn give_way(
        &self,
        deadline: Instant,
        ready: &mut impl FnMut() -> bool,
        others_worked: impl Fn() -> bool,
    ) -> bool {
        let (limit, mut spent) = (limit_ns(), 0);
        if limit == 0 || !self.yielding.is_worth_trying() {
            return false;
        }
        let mut before = Instant::now();
        while before < deadline && before.0 >= self.ban_ends.load(Relaxed) {
            std::thread::yield_now();
            let now = Instant::now();
            if now.since(before) >= SLICE_NS && !others_worked() {
                self.note_lost_slice(before, now);
            }
            if ready() {
                self.yielding.note(now < deadline);
                return true;
            }
            spent += now.since(before).min(SWITCH_NS);
            if spent >= limit {
                return self.yielding.note(false);
            }
            before = now;
        }
        // Or waits with short timeouts would spin from end to end.
        spent > 0 && before >= deadline && self.yielding.note(false)
    }

    #[cold]
    fn note_lost_slice(&self, from: Instant, to: Instant) {
        let (ban_ended, lost) = (Instant(self.ban_ends.load(Relaxed)), to.since(from));
        // Every waiter reports the same stall.
        if from < ban_ended {
            return;
        }
        let is_repeated = from.since(ban_ended) < lost;
        let longer = (4 * self.ban_ns.load(Relaxed).max(lost)).min(LONGEST_BAN_NS);
        let ban_ns = if is_repeated { longer } else { 0 };
        self.ban_ns.store(ban_ns, Relaxed);
        self.ban_ends.store(to.0 + ban_ns, Relaxed);
    }
}

/// How a step has fared: a doubt, which rises with failure, and whether the step is suspended.
#[derive(Default)]
struct Record(AtomicU8);

impl Record {
    const SUSPENDED: u8 = 128;
    const TOLERATED: u8 = 4;
    const MOST_DOUBT: u8 = 14;

    const fn new() -> Self {
        Self(AtomicU8::new(0))
    }

    fn is_worth_trying(&self) -> bool {
        let record = self.0.load(Relaxed);
        record < Self::SUSPENDED
            || random().leading_zeros() >= u32::from(record - Self::SUSPENDED) / 2
    }

    /// Returns `success`.
    fn note(&self, success: bool) -> bool {
        let old = self.0.load(Relaxed);
        let doubt = old & !Self::SUSPENDED;
        let new = match (doubt + 2).min(Self::MOST_DOUBT) {
            _ if success => doubt.saturating_sub(1),
            more if more > Self::TOLERATED => more | Self::SUSPENDED,
            more => more,
        };
        if new != old {
            self.0.store(new, Relaxed);
        }
        success
    }
}

/// A counter would do, except that it could fall in step with a pattern of waits.
fn random() -> u32 {
    thread_local!(static STATE: Cell<u32> = const { Cell::new(0) });
    STATE.with(|state| {
        // Its address gives each thread a sequence of its own.
        let increment = std::ptr::from_ref(state).addr() as u32 | 1;
        state.set(state.get().wrapping_mul(747_796_405).wrapping_add(increment));
        state.get()
    })
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn failing_step_is_seldom_tried_until_it_succeeds() {
        let record = Record::new();
        let tries = (0..100_000).filter(|_| record.is_worth_trying() && !record.note(false));
        assert!((400..1600).contains(&tries.count()));
        record.note(true);
        assert!((0..1000).all(|_| record.is_worth_trying()));
    }

    #[test]
    fn only_repeated_lost_slices_ban_yielding() {
        const MS: u64 = 1_000_000;
        let patience = Patience::new();
        let ban_after_losing = |from: u64| {
            patience.note_lost_slice(Instant(from * MS), Instant((from + 3) * MS));
            patience.ban_ns.load(Relaxed) / MS
        };
        let bans = [100, 101, 200, 203, 218, 269, 464, 2000].map(ban_after_losing);
        assert_eq!(bans, [0, 0, 0, 12, 48, 192, 500, 0]);
    }
}
