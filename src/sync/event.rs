//! The one way to wait: spin, yield, then sleep until a condition holds.
//!
//! `spin` decides how long a waiter stays awake, and the rest is an event count. A waiter
//! registers, checks its condition once more, and sleeps on a word that every wake-up changes. A
//! notifier makes the condition true and then looks for registrations. A fence on each side makes
//! sure that one of them sees the other, so no wake-up is lost.
//!
//! Sleepers who have been woken but have not run yet are counted. So a burst of notifications makes
//! at most one system call for each sleeper, and none when nobody sleeps. No order among waiters is
//! promised.

use super::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use super::atomic::{AtomicU64, fence};
use super::futex::Futex;
use super::spin::{Pace, Spinner};
use super::{Instant, fail_point};

const ONE_WOKEN: u64 = 1 << 32;

#[derive(Default)]
pub struct Event {
    futex: Futex,
    /// The low half counts the registered waiters, and the high half those of them who have been
    /// woken.
    waiters: AtomicU64,
    spinner: Spinner,
}

impl Event {
    /// Waits until `ready` returns true, which it then returns. `ready` is tried first, often
    /// while spinning, and once more at the deadline; it may itself take the awaited thing.
    pub fn wait_until(&self, deadline: Instant, ready: impl FnMut() -> bool) -> bool {
        self.wait_at(Pace::Prompt, deadline, ready)
    }

    /// Does the same at the given pace.
    pub fn wait_at(&self, pace: Pace, deadline: Instant, mut ready: impl FnMut() -> bool) -> bool {
        let is_ready = ready();
        if is_ready || deadline == Instant::ZERO {
            return is_ready;
        }
        if self.spinner.wait(pace, deadline, &mut ready) {
            return true;
        }
        let (start, is_ready) = (Instant::now(), self.sleep_until(deadline, &mut ready));
        self.spinner.note_sleep(start);
        is_ready
    }

    /// Does the same without spinning, for a wait that is expected to be long.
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
    /// Whoever leaves also lowers the count of the woken. If it was not one of them, that count is
    /// then too low, which costs a needless wake-up and never loses one.
    fn drop(&mut self) {
        // Relaxed: a waiter that goes on waiting registers, and so fences, again.
        let _ = self.0.waiters.fetch_update(Relaxed, Relaxed, |waiters| {
            Some(waiters - 1 - if waiters >= ONE_WOKEN { ONE_WOKEN } else { 0 })
        });
    }
}
