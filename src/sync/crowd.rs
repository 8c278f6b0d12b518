//! How a member of a barrier should wait, judged by who shares its core.
//!
//! With more members than cores, a round takes as many context switches as the fullest core has
//! members. Each core counts its arrivals, and expects as many as in the round before. That saves
//! switches:
//!
//! - The last to arrive on a core has nobody to yield to, so it spins.
//! - The kernel is slow to even out threads that only ever yield, but puts one that wakes on an idle
//!   core. So, every few rounds, the members of an underfull core sleep, and so does one of an
//!   overfull core.
//! - If the last wait here was far longer than the members' switches explain, somebody is late, and
//!   all sleep at once.
//!
//! All orderings are Relaxed: these are hints, and a lost update does no harm.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::patience::limit_ns;

/// One round in so many tries to move a thread. More seldom, and the kernel finds the core too busy
/// to look at. In every round, and it draws the sleepers to the waker's core.
const MOVE_PERIOD: u64 = 4;
/// Threads that stay uneven for so many rounds must be pinned. A try costs them as much as ten
/// switches, so tries become rare.
const PATIENT_ROUNDS: u64 = 4096;
const RARE_MOVE_PERIOD: u64 = 128;
/// Time enough for the member who is to move to fall asleep.
const HEAD_START_PAUSES: u32 = 80;
/// More than a member adds to a round in which all sleep.
const TURN_NS: u64 = 10_000;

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
    /// For how many rounds in a row it has had more or fewer than its share.
    uneven_rounds: AtomicU64,
    latest_wait_ns: AtomicU64,
}

impl Crowd {
    /// Counts an arrival by one of `members`, who have `cores` among them.
    pub fn arrive(&self, round: u64, members: u64, cores: u64) -> Advice {
        let (known, mut before) = (self.round.load(Relaxed), self.arrived.load(Relaxed));
        if known != round {
            let expected = if known.wrapping_add(1) == round { before } else { 0 };
            // A try puts a whole core's members to sleep, which in a large crowd a small gap
            // does not repay.
            let tolerance = cores + members.saturating_sub(16) / 6;
            let is_even = (expected * cores).abs_diff(members) < tolerance;
            let uneven_rounds = if is_even { 0 } else { self.uneven_rounds.load(Relaxed) + 1 };
            self.round.store(round, Relaxed);
            self.expected.store(expected, Relaxed);
            self.uneven_rounds.store(uneven_rounds, Relaxed);
            before = 0;
        }
        self.arrived.store(before + 1, Relaxed);
        let expected = self.expected.load(Relaxed);
        let is_late =
            self.latest_wait_ns.load(Relaxed) > limit_ns().saturating_add(members * TURN_NS);
        if limit_ns() == 0 || is_late {
            return Advice::Sleep;
        }
        match (self.is_time_to_move(round), expected * cores < members, before) {
            // Sleepers are woken in order, and only the first finds the underfull core idle.
            (true, false, 0) => Advice::Sleep,
            (true, true, 0) => {
                (0..HEAD_START_PAUSES).for_each(|_| std::hint::spin_loop());
                Advice::Sleep
            }
            (true, true, _) => Advice::Sleep,
            _ if before + 1 >= expected => Advice::Spin,
            _ => Advice::Yield,
        }
    }

    fn is_time_to_move(&self, round: u64) -> bool {
        match self.uneven_rounds.load(Relaxed) {
            0 => false,
            1..PATIENT_ROUNDS => round % MOVE_PERIOD == 0,
            _ => round % RARE_MOVE_PERIOD == 0,
        }
    }

    pub fn note_wait(&self, nanos: u64) {
        self.latest_wait_ns.store(nanos, Relaxed);
    }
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
    fn all_sleep_only_while_somebody_is_late() {
        let crowd = Crowd::default();
        for (round, waited, expected) in [(1, u64::MAX, Sleep), (2, 1000, Spin)] {
            crowd.note_wait(waited);
            assert_eq!(crowd.arrive(round, 2, 2), expected);
        }
    }

    #[test]
    fn threads_that_cannot_be_moved_are_seldom_put_to_sleep() {
        let crowd = Crowd::default();
        let sleeps = |rounds: std::ops::Range<u64>| {
            rounds.filter(|&round| crowd.arrive(round, 4, 2) == Sleep).count()
        };
        assert!(sleeps(1..2 * PATIENT_ROUNDS) > 1000);
        assert_eq!(sleeps(2 * PATIENT_ROUNDS..3 * PATIENT_ROUNDS), 32);
    }

    #[test]
    fn only_uneven_cores_sleep() {
        assert_eq!(advice(1, MOVE_PERIOD), [Sleep]);
        assert_eq!(advice(2, MOVE_PERIOD), [Yield, Spin]);
        assert_eq!(advice(3, MOVE_PERIOD), [Sleep, Yield, Spin]);
    }
}
