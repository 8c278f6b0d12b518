//! How a waiter stays awake before it sleeps.
//!
//! To sleep and be woken costs many microseconds, so a waiter first spins, and then yields its core
//! again and again. Each of the two stages is dropped where it does harm:
//!
//! - A stage that keeps failing only wastes the processor. It is then tried on about one wait in
//!   128, but never after a long sleep, and is taken up again at its first success.
//! - On a busy machine a yield gives a whole time slice away, whereas a sleeper would have been
//!   woken at once. So two such yields in a row ban yielding, for longer each time.
//!
//! All orderings here are Relaxed, because these are only hints and a lost update does no harm. A
//! steady load writes none of them, so waiters can share their cache line.

use std::cell::Cell;
use std::sync::LazyLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64};

use super::{Instant, Timeout, fork, os};

/// How much of its own time a waiter may spend awake.
static LIMIT_NS: AtomicU64 = AtomicU64::new(100_000);
static CORES: LazyLock<usize> = LazyLock::new(os::core_count);

/// A switch to another thread takes about this long. The rest of a longer yield was that thread's
/// time.
const SWITCH_NS: u64 = 2000;
/// The time between two looks at `Pace::Stream`.
const STREAM_GAP_NS: u64 = 200;
/// A yield that takes this long went to a thread that was not about to wait.
const SLICE_NS: u64 = 600_000;
/// By the clock, a waiter stays awake for at most this many limits. Otherwise many idle workers who
/// yield to each other would keep the cores from those who have work.
const MOST_LIMITS: u64 = 3;
const LONGEST_BAN_NS: u64 = 500_000_000;

/// Sets how much of its own time any wait may spend awake. With `NO_WAIT` all sleep at once.
pub fn set_spin_limit(limit: Timeout) {
    LIMIT_NS.store(limit.nanos(), Relaxed);
}

pub(super) fn count_cores() {
    LazyLock::force(&CORES);
}

/// Lets another thread finish a few instructions that it will not announce. The last tries are
/// short sleeps, so that a thread which lost its core gets it back even under real-time priorities.
pub fn back_off(tries: &mut u32) {
    fork::leave_if_stranded();
    #[cfg(loom)]
    loom::thread::yield_now();
    match *tries {
        _ if cfg!(loom) => {}
        0..8 => (0..2 << *tries).for_each(|_| std::hint::spin_loop()),
        8..64 => std::thread::yield_now(),
        _ => os::sleep(50_000),
    }
    *tries = tries.saturating_add(1);
}

/// How a waiter begins, which depends on what it waits for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Pace {
    /// Spin, and look as often as possible. This suits a single answer from another thread.
    Prompt,
    /// Spin, but look seldom, so that items gather and a cache line changes cores once for several.
    /// This spins even if recent spins failed. Producer and consumer run without system calls only
    /// while both are awake, and to get there one must keep spinning until the other is scheduled.
    Stream,
    /// Do not spin, because other threads need this core.
    Yield,
}

impl Pace {
    /// The pace for a wait that ends only when this many other threads have run.
    pub fn among(threads: usize) -> Self {
        if threads < *CORES { Self::Prompt } else { Self::Yield }
    }
}

/// What the waits in one place have learned about staying awake.
#[derive(Default)]
pub struct Spinner {
    spins: Record,
    yields: Record,
    slept_long: AtomicBool,
    ban_ends: AtomicU64,
    pub(super) ban_ns: AtomicU64,
}

impl Spinner {
    /// Spins and yields until `ready` returns true. Returns false if the caller had better sleep.
    pub fn wait(&self, pace: Pace, deadline: Instant, ready: &mut impl FnMut() -> bool) -> bool {
        let limit_ns = if cfg!(loom) { 0 } else { LIMIT_NS.load(Relaxed) };
        let may_retry = !self.slept_long.load(Relaxed);
        let mut look_every = |gap_ns| spin(gap_ns, SWITCH_NS.min(limit_ns), ready);
        let has_spun = match pace {
            _ if limit_ns == 0 => return false,
            Pace::Prompt => self.spins.is_worth_trying(may_retry) && self.spins.note(look_every(0)),
            Pace::Stream => *CORES > 1 && look_every(STREAM_GAP_NS),
            Pace::Yield => false,
        };
        has_spun
            || (self.yields.is_worth_trying(may_retry)
                && self.yield_until(deadline, limit_ns, ready))
    }

    /// Notes whether a sleep that began at `start` has lasted longer than any waiter stays awake.
    pub fn note_sleep(&self, start: Instant) {
        let longest = LIMIT_NS.load(Relaxed).saturating_mul(MOST_LIMITS);
        self.slept_long.store(Instant::now().since(start) > longest, Relaxed);
    }

    fn yield_until(
        &self,
        deadline: Instant,
        limit_ns: u64,
        ready: &mut impl FnMut() -> bool,
    ) -> bool {
        let (mut before, mut spent) = (Instant::now(), 0);
        let end =
            deadline.min(Instant(before.0.saturating_add(limit_ns.saturating_mul(MOST_LIMITS))));
        while before < end && spent < limit_ns {
            if before.0 < self.ban_ends.load(Relaxed) {
                return false;
            }
            std::thread::yield_now();
            let now = Instant::now();
            let took = now.since(before);
            if took >= SLICE_NS {
                self.note_lost_slice(before, now);
            }
            if ready() {
                self.yields.note(now < end);
                return true;
            }
            (spent, before) = (spent + took.min(SWITCH_NS), now);
        }
        // A wait that timed out has failed too, or short timeouts would be spent awake from end to
        // end.
        spent > 0 && self.yields.note(false)
    }

    pub(super) fn note_lost_slice(&self, from: Instant, to: Instant) {
        let (ban_ended, lost) = (Instant(self.ban_ends.load(Relaxed)), to.since(from));
        // Every waiter reports the same stall, and only the first report counts.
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

/// Spins by the clock, since the length of a pause instruction varies widely among processors.
fn spin(gap_ns: u64, length_ns: u64, ready: &mut impl FnMut() -> bool) -> bool {
    let (start, mut next_look) = (Instant::now(), gap_ns);
    loop {
        std::hint::spin_loop();
        let spun = Instant::now().since(start);
        if spun >= next_look {
            if ready() {
                return true;
            }
            next_look = spun + gap_ns;
        }
        if spun >= length_ns {
            return false;
        }
    }
}

/// How a stage has fared. The low bits are a penalty, which rises by 2 with each failure and falls
/// by 1 with each success. The high bit says that the stage is suspended.
#[derive(Default)]
pub(super) struct Record(AtomicU8);

impl Record {
    const SUSPENDED: u8 = 128;
    const TOLERATED_PENALTY: u8 = 4;
    const HIGHEST_PENALTY: u8 = 14;

    /// Each failure halves the chance that a suspended stage is tried.
    pub fn is_worth_trying(&self, may_retry: bool) -> bool {
        let record = self.0.load(Relaxed);
        record < Self::SUSPENDED
            || (may_retry && random().leading_zeros() >= u32::from(record - Self::SUSPENDED) / 2)
    }

    /// Returns `success`.
    pub fn note(&self, success: bool) -> bool {
        let old = self.0.load(Relaxed);
        let penalty = old & !Self::SUSPENDED;
        let new = match (penalty + 2).min(Self::HIGHEST_PENALTY) {
            _ if success => penalty.saturating_sub(1),
            higher if higher > Self::TOLERATED_PENALTY => higher | Self::SUSPENDED,
            higher => higher,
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
