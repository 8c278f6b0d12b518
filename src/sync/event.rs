//! The one way to wait: spin, yield, then sleep until a condition holds.
//!
//! An event count. A waiter registers, checks its condition once more, and sleeps on a word that
//! every wake-up changes. A notifier makes the condition true and then looks for registrations. A
//! fence on each side makes sure that one of them sees the other, so no wake-up is lost. Sleepers
//! who have been woken but have not run yet are counted, so a burst makes one system call for each
//! sleeper, and none when nobody sleeps. No order among waiters is promised.

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicU64, fence};
use super::futex::Futex;
use super::patience::Patience;
use super::{Instant, fail_point};

const ONE_WOKEN: u64 = 1 << 32;

pub struct Event {
    futex: Futex,
    /// Low half: registered waiters. High half: how many of them are sure to check again.
    waiters: AtomicU64,
    patience: Patience,
}

impl Default for Event {
    fn default() -> Self {
        Self { futex: Futex::new(), waiters: AtomicU64::new(0), patience: Patience::new() }
    }
}

impl Event {
    /// Waits until `ready` returns true, which it then returns. `ready` is tried first, often
    /// while spinning, and once more at the deadline; it may itself take the awaited thing.
    pub fn wait_until(&self, deadline: Instant, mut ready: impl FnMut() -> bool) -> bool {
        ready()
            || (deadline != Instant::ZERO
                && (self.patience.stay_awake(deadline, &mut ready)
                    || self.sleep_until(deadline, &mut ready)))
    }

    /// The same without spinning, for a wait that is expected to be long.
    pub fn sleep_until(&self, deadline: Instant, ready: &mut dyn FnMut() -> bool) -> bool {
        loop {
            // Acquire: pairs with the Release in `wake`, and keeps the read before registering.
            let seen = self.futex.word.load(Acquire);
            let registration = Registration::new(self);
            if ready() {
                return true;
            }
            let in_time = self.futex.wait(seen, deadline);
            drop(registration);
            fail_point("a sleeper wakes");
            if ready() {
                return true;
            }
            if !in_time {
                return false;
            }
        }
    }

    /// Call after making the condition true for one waiter, whichever it is.
    pub fn notify_one(&self) {
        self.notify(1);
    }

    /// Call after making the condition true.
    pub fn notify_all(&self) {
        self.notify(u32::MAX);
    }

    fn notify(&self, most: u32) {
        // SeqCst: pairs with the fence in `Registration::new`.
        fence(SeqCst);
        // Relaxed: the fence orders it.
        if asleep(self.waiters.load(Relaxed)) > 0 {
            self.wake(most);
        }
    }

    #[cold]
    fn wake(&self, most: u32) {
        // Acquire: pairs with `Registration::new`, so those counted have read the word already.
        let counted = self.waiters.fetch_update(Acquire, Relaxed, |waiters| {
            let count = asleep(waiters).min(most);
            (count > 0).then(|| waiters + u64::from(count) * ONE_WOKEN)
        });
        if counted.is_ok() {
            // Release: pairs with the Acquire in `sleep_until`.
            self.futex.word.fetch_add(1, Release);
            self.futex.wake(most);
        }
    }
}

fn asleep(waiters: u64) -> u32 {
    waiters as u32 - (waiters >> 32) as u32
}

struct Registration<'a>(&'a Event);

impl<'a> Registration<'a> {
    fn new(event: &'a Event) -> Self {
        // Release: pairs with the Acquire in `wake`.
        event.waiters.fetch_add(1, Release);
        // SeqCst: pairs with the fence in `notify`.
        fence(SeqCst);
        Self(event)
    }
}

impl Drop for Registration<'_> {
    /// Whoever leaves takes a "woken" mark along. If that was another's, the count errs low, which
    /// costs a spare wake-up and never loses one.
    fn drop(&mut self) {
        // Relaxed: a waiter that goes on waiting registers, and so fences, again.
        let _ = self.0.waiters.fetch_update(Relaxed, Relaxed, |waiters| {
            Some(waiters - 1 - if waiters >= ONE_WOKEN { ONE_WOKEN } else { 0 })
        });
    }
}
