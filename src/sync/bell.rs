//! Waiting for a change to state that a lock protects.
//!
//! A waiter calls `listen` under the lock, unlocks, and calls `wait`. Whoever changes the state
//! unlocks and rings. A ring may have been meant for an earlier wait, so the waiter must check the
//! state again afterwards.

use super::atomic::AtomicU32;
use super::atomic::Ordering::{Acquire, Release};
use super::{Arc, Event, Instant};

#[derive(Default)]
pub struct Bell {
    rings: AtomicU32,
    event: Event,
}

/// How often a bell had rung when somebody began to listen.
#[derive(Clone, Copy)]
pub struct Rings(u32);

impl Bell {
    /// The calling thread's own bell, to leave in a list of waiters so that it alone is woken.
    /// Only a thread's first call allocates.
    pub fn of_this_thread() -> Arc<Self> {
        #[cfg(loom)]
        loom::thread_local!(static OWN: Arc<Bell> = Arc::default());
        #[cfg(loom)]
        return OWN.with(Arc::clone);
        #[cfg(not(loom))]
        {
            static OWN: super::PerThread<Arc<Bell>> = super::PerThread::new();
            OWN.with(Arc::clone).unwrap_or_default()
        }
    }

    pub fn listen(&self) -> Rings {
        // Acquire: pairs with the Release in `ring`.
        Rings(self.rings.load(Acquire))
    }

    /// Waits for a ring after `since`. Returns false if the deadline came first.
    pub fn wait(&self, since: Rings, deadline: Instant) -> bool {
        self.event.wait_until(deadline, || self.listen().0 != since.0)
    }

    /// Does the same without spinning, for a wait that is expected to be long.
    pub fn sleep(&self, since: Rings, deadline: Instant) -> bool {
        self.event.sleep_until(deadline, &mut || self.listen().0 != since.0)
    }

    /// Wakes every listener.
    pub fn ring(&self) {
        // Release: pairs with the Acquire in `listen`.
        self.rings.fetch_add(1, Release);
        self.event.notify_all();
    }

    /// Wakes at least one listener, for a change that any of them can deal with.
    pub fn ring_for_one(&self) {
        // Release: pairs with the Acquire in `listen`.
        self.rings.fetch_add(1, Release);
        self.event.notify_one();
    }
}
