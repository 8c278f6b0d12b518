//! How a member of a barrier should wait, judged by who shares its core.
//!
//! With more members than cores, a round takes as many context switches as the fullest core has
//! members. Each core counts its arrivals, and expects as many as in the round before. That saves
//! switches in two ways:
//!
//! - The last to arrive on a core has nobody to yield to, so it spins.
//! - The kernel is slow to even out threads that only ever yield, but puts one that wakes on an idle
//!   core. So, now and then, the members of an underfull core sleep, and so does one of an overfull
//!   core.
//!
//! All orderings are Relaxed: these are hints, and a lost update does no harm.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A sleep and wake costs about ten rounds, and is wasted on threads that are pinned unevenly.
const ROUNDS_BETWEEN_MOVES: u64 = 64;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Advice {
    Spin,
    Yield,
    Sleep,
}

/// The arrivals on one core.
#[derive(Default)]
pub struct Crowd {
    round: AtomicU64,
    arrived: AtomicU64,
    expected: AtomicU64,
}

impl Crowd {
    /// Counts an arrival by one of `members`, who have `cores` among them.
    #[inline]
    pub fn arrive(&self, round: u64, members: u64, cores: u64) -> Advice {
        let (known, mut arrived) = (self.round.load(Relaxed), self.arrived.load(Relaxed));
        if known != round {
            self.round.store(round, Relaxed);
            self.expected.store(if known.wrapping_add(1) == round { arrived } else { 0 }, Relaxed);
            arrived = 0;
        }
        self.arrived.store(arrived + 1, Relaxed);
        let expected = self.expected.load(Relaxed);
        if round % ROUNDS_BETWEEN_MOVES == 0 {
            let is_overfull = expected > members.div_ceil(cores);
            if expected < members / cores || (is_overfull && arrived == 0) {
                return Advice::Sleep;
            }
        }
        if arrived + 1 >= expected { Advice::Spin } else { Advice::Yield }
    }
}

/// The number of the core that this thread was on a moment ago.
#[inline]
pub fn current_core() -> usize {
    // SAFETY: sched_getcpu has no preconditions. Its -1 for failure serves as well as any number.
    if cfg!(loom) { 0 } else { unsafe { libc::sched_getcpu() as usize } }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::Advice::{Sleep, Spin, Yield};
    use super::*;

    /// What `here` of 4 members on 2 cores are told in `round`, after a round that went the same.
    fn advice(here: usize, round: u64) -> Vec<Advice> {
        let crowd = Crowd::default();
        let all_arrive = |round| (0..here).map(|_| crowd.arrive(round, 4, 2)).collect();
        let _: Vec<_> = all_arrive(round - 1);
        all_arrive(round)
    }

    #[test]
    fn only_the_last_on_a_core_spins() {
        assert_eq!(advice(3, 5), [Yield, Yield, Spin]);
    }

    #[test]
    fn only_uneven_cores_sleep() {
        assert_eq!(advice(1, ROUNDS_BETWEEN_MOVES), [Sleep]);
        assert_eq!(advice(2, ROUNDS_BETWEEN_MOVES), [Yield, Spin]);
        assert_eq!(advice(3, ROUNDS_BETWEEN_MOVES), [Sleep, Yield, Spin]);
    }
}
