//! What is measured of the host's calls: how many there were, how long they take, and which one
//! each thread is in.
//!
//! Every atomic here has one writer at a time and is only looked at by others, so all are Relaxed.

use crate::observe::trace::Track;
use crate::sync::Instant;
use crate::sync::atomic::AtomicU64;
use crate::sync::atomic::Ordering::Relaxed;

/// Calls that take less than this on average are *brief*: too short to be worth another thread, or
/// two readings of the clock each.
const BRIEF_NS: u64 = 1000;
/// How far a new interceptor is from counting as brief, and how far one can ever be. Loom has no
/// time, and must see the ways of brief interceptors.
const FIRST_DEBT_NS: u64 = if cfg!(loom) { 0 } else { 64 * BRIEF_NS };
const MOST_DEBT_NS: u64 = 256 * BRIEF_NS;
/// One brief call in so many is timed. A prime, so that it does not beat with a pattern of
/// messages.
const STRIDE: u32 = 251;
/// So is the first after a pause of this length, and thus every call of a light load.
const PAUSE_NS: u64 = 1_000_000;

pub fn now() -> Instant {
    if cfg!(loom) { Instant::ZERO } else { Instant::now() }
}

fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}

/// An interceptor's figures.
#[derive(Default)]
pub struct Meter {
    /// The messages that its turns have begun with, less those released unhandled.
    taken: AtomicU64,
    handled: AtomicU64,
    busy_ns: AtomicU64,
    pub track: Track,
    /// Which of the carrier's histograms has its times.
    pub series: u32,
}

impl Meter {
    pub fn in_series(series: usize) -> Self {
        Self { series: series as u32, ..Self::default() }
    }

    pub fn note_taken(&self, messages: usize) {
        self.taken.store(self.handled() + messages as u64, Relaxed);
    }

    pub fn note_handled(&self) {
        add(&self.handled, 1);
    }

    pub fn note_busy(&self, nanos: u64) {
        add(&self.busy_ns, nanos);
    }

    pub fn handled(&self) -> u64 {
        self.handled.load(Relaxed)
    }

    /// What is left of its turn, with the message that is being handled.
    pub fn in_hand(&self) -> u64 {
        self.taken.load(Relaxed).saturating_sub(self.handled())
    }

    pub fn busy_ns(&self) -> u64 {
        self.busy_ns.load(Relaxed)
    }
}

/// Whether an interceptor's calls are brief, and which of them to time.
pub struct Pace {
    /// The calls up to the next timed one, and from the last one to that.
    countdown: u32,
    weight: u32,
    /// By how much its calls have lately exceeded `BRIEF_NS` each.
    debt_ns: u64,
    pub last_timed: Instant,
}

impl Pace {
    pub fn new() -> Self {
        Self { countdown: 1, weight: 1, debt_ns: FIRST_DEBT_NS, last_timed: Instant::ZERO }
    }

    pub fn is_brief(&self) -> bool {
        self.debt_ns == 0
    }

    /// Counts a call. If it is to be timed, `record` must follow.
    pub fn is_due(&mut self) -> bool {
        self.countdown = self.countdown.wrapping_sub(1);
        self.countdown == 0
    }

    pub fn time_the_next(&mut self) {
        (self.weight, self.countdown) = (self.weight - self.countdown + 1, 1);
    }

    pub fn resume(&mut self, now: Instant) {
        if now.since(self.last_timed) >= PAUSE_NS {
            self.time_the_next();
        }
    }

    /// Returns how many calls this one stands for.
    pub fn record(&mut self, began: Instant, ended: Instant) -> u64 {
        let debt_ns = self.debt_ns + ended.since(began);
        self.debt_ns = debt_ns.saturating_sub(BRIEF_NS).min(MOST_DEBT_NS);
        self.last_timed = ended;
        self.countdown = if self.is_brief() { STRIDE } else { 1 };
        std::mem::replace(&mut self.weight, self.countdown).into()
    }
}

/// What a thread is doing, for a watcher and for the dump.
#[derive(Default)]
#[repr(align(64))]
pub struct Pulse {
    calls: AtomicU64,
    /// `IDLE`, `CHORE`, or an interceptor's index after those.
    task: AtomicU64,
    /// When the thread last read the clock.
    clock: AtomicU64,
}

const IDLE: u64 = 0;
const CHORE: u64 = 1;
const FIRST_TURN: u64 = 2;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Task {
    Idle,
    Chore,
    Turn(usize),
}

impl Pulse {
    pub fn set_task(&self, task: Task) {
        let word = match task {
            Task::Idle => IDLE,
            Task::Chore => CHORE,
            Task::Turn(index) => FIRST_TURN + index as u64,
        };
        self.task.store(word, Relaxed);
    }

    pub fn task(&self) -> Task {
        match self.task.load(Relaxed) {
            IDLE => Task::Idle,
            CHORE => Task::Chore,
            word => Task::Turn((word - FIRST_TURN) as usize),
        }
    }

    pub fn beat(&self) {
        add(&self.calls, 1);
    }

    /// The same for as long as the thread is in one call.
    pub fn beats(&self) -> u64 {
        self.calls.load(Relaxed)
    }

    pub fn read_clock(&self) -> Instant {
        let now = now();
        self.clock.store(now.0, Relaxed);
        now
    }

    /// The thread's present call began no earlier, and exactly then if it is a timed one.
    pub fn clock(&self) -> Instant {
        Instant(self.clock.load(Relaxed))
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    /// The weights of the timed ones among `count` calls of `nanos` each.
    fn weights(pace: &mut Pace, count: usize, nanos: u64) -> Vec<u64> {
        let call = |_| pace.is_due().then(|| pace.record(Instant::ZERO, Instant(nanos)));
        (0..count).filter_map(call).collect()
    }

    #[test]
    fn slow_calls_are_all_timed_and_brief_ones_are_sampled() {
        let mut pace = Pace::new();
        assert_eq!(weights(&mut pace, 1000, 2000), [1; 1000]);
        assert_eq!(weights(&mut pace, 512, 500), [1; 512]);
        assert!(pace.is_brief());
        assert_eq!(weights(&mut pace, 2 * 251 + 9, 500), [251, 251]);
        pace.resume(Instant(2 * PAUSE_NS));
        assert_eq!(weights(&mut pace, 1, 500), [10]);
        assert_eq!(weights(&mut pace, 253, 5000), [251, 1, 1]);
    }
}
