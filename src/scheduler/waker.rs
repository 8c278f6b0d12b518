//! How an instance's worker is woken. This is what the policy knows an instance by.

use smallvec::SmallVec;

use super::policy::Worker;
use crate::common::callbacks::Callbacks;
use crate::common::waits::Ended;
use crate::observe::trace::Track;
use crate::sync::{Arc, Bell, Instant, OnceLock};

pub struct Waker {
    pub signal: Signal,
    pub track: Track,
    /// This is set once the instance has its number.
    pub name: OnceLock<String>,
}

pub enum Signal {
    /// The instance's own threads wait on the bell. The function wakes its dequeues that wait by a
    /// callback, and is set with the first of those.
    Bell(Bell, OnceLock<Box<dyn Fn() + Send + Sync>>),
    Selector(Box<dyn Membership>),
}

/// An instance's place in a selector. The policy's [`Worker`] explains all but `announce`.
pub trait Membership: Send + Sync {
    /// Tells the selector that the member may be able to start. It may run the host's `on_ready`.
    fn announce(&self);
    fn selector(&self) -> usize;
    fn away_since(&self) -> Instant;
    fn note_release(&self, service: u64, now: Instant);
}

impl Waker {
    pub fn name(&self) -> &str {
        self.name.get().map_or("", String::as_str)
    }

    fn membership(&self) -> Option<&dyn Membership> {
        match &self.signal {
            Signal::Bell(..) => None,
            Signal::Selector(membership) => Some(&**membership),
        }
    }
}

impl Worker for Arc<Waker> {
    fn selector(&self) -> Option<usize> {
        self.membership().map(Membership::selector)
    }

    fn away_since(&self) -> Instant {
        self.membership().map_or(Instant::NEVER, Membership::away_since)
    }

    fn note_release(&self, service: u64, now: Instant) {
        self.membership().inspect(|membership| membership.note_release(service, now));
    }
}

/// The workers to wake once no lock is held. This allocates only if they are many.
#[derive(Default)]
pub struct Wakeups(SmallVec<[Arc<Waker>; 16]>);

impl Wakeups {
    pub fn take_from(&mut self, woken: &mut Vec<Arc<Waker>>) {
        while let Some(waker) = woken.pop() {
            self.0.push(waker);
        }
    }

    /// Wakes the workers, and tells the callers whose waits have `ended`. The callbacks that are
    /// this thread's to run come last, so that a slow one delays no wake-up.
    pub fn wake(&mut self, ended: &mut [&mut Option<Ended>]) {
        if !self.0.is_empty() || ended.iter().any(|it| it.is_some()) {
            Callbacks::run_after(|| {
                self.wake_workers();
                ended.iter_mut().filter_map(|it| it.take()).for_each(Ended::notify_own);
            });
        }
    }

    fn wake_workers(&mut self) {
        while let Some(waker) = self.0.pop() {
            match &waker.signal {
                Signal::Bell(bell, wake_callbacks) => {
                    bell.ring();
                    wake_callbacks.get().inspect(|wake| wake());
                }
                Signal::Selector(membership) => membership.announce(),
            }
        }
    }
}
