//! What the host calls on an allocator.
//!
//! The host may destroy its handle from any callback, or from a thread that a call has just woken.
//! So every method that can lead to either works on a reference of its own.

use super::backend::{Backend, Block, Need, Reason};
use super::failure::{Failure, Outcome};
use super::policy::faults::Faults;
use super::policy::wait_queue::{Rules, WaitQueue};
use super::reentry::Inside;
use super::report::log;
use super::report::metrics::Stats;
use super::retry::Retry;
use super::shared::{Shared, State};
use super::usage::Usage;
use super::wait::Request;
use crate::common::waits::WaitId;
use crate::error::{Result, Status};
use crate::observe::Listing;
use crate::sync::{Alarm, Arc, Bell, Family, Mutex, Timeout, Weak};

/// This many threads can wait at once without a call to the heap, which may be what has run out.
const PREPARED_WAITERS: usize = 128;
/// The id of a request in the callback form that did not have to wait. No wait ever has it.
const NEVER_WAITED: WaitId = 1;

pub struct Options<'a> {
    pub name: Option<&'a str>,
    pub limit: Option<u64>,
    /// This applies to calls that bring no timeout.
    pub timeout: Timeout,
    /// The longest that a request which fits is held back for others.
    pub max_hold: Timeout,
    /// This is `FOREVER` for no polling.
    pub poll_interval: Timeout,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            name: None,
            limit: None,
            timeout: Timeout(10_000_000_000),
            max_hold: Timeout(60_000_000_000),
            poll_interval: Timeout::FOREVER,
        }
    }
}

pub struct Allocator<B: Backend>(pub(super) Arc<Shared<B>>);

impl<B: Backend> Clone for Allocator<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B: Backend> Allocator<B> {
    pub fn new(backend: B, options: &Options) -> Result<Self> {
        let Options { name, limit, timeout, max_hold, poll_interval } = *options;
        let rules = Rules { max_hold, poll_interval, can_reclaim: backend.can_reclaim() };
        let state = State::new(WaitQueue::new(rules, PREPARED_WAITERS)?);
        let listing = Listing::new("allocator", name);
        let family = listing.family();
        let alarm = |index, shared: Weak<Shared<B>>| {
            Alarm::new(family, move || {
                _ = shared.upgrade().inspect(|shared| shared.take_due_step(index))
            })
        };
        let shared = Arc::new_cyclic(|weak| Shared {
            usage: Usage::default(),
            flags: Default::default(),
            backend,
            first_grants: Default::default(),
            retries: Default::default(),
            reserved: Default::default(),
            default_timeout: timeout,
            listing,
            bells: std::array::from_fn(|_| Bell::default()),
            alarms: std::array::from_fn(|index| alarm(index, weak.clone())),
            state: Mutex::new(state),
        });
        shared.usage.set_limit(limit);
        shared.listing.publish(&shared);
        Ok(Self(shared))
    }

    pub fn family(&self) -> Family {
        self.0.listing.family()
    }

    /// Gets a block or a reservation. Without a `timeout`, the allocator's own applies.
    pub fn acquire(&self, request: Request, timeout: Option<Timeout>) -> Outcome {
        self.0.clone().acquire(request, timeout)
    }

    /// Does the same without blocking. Unless this fails, `accepted` gets an id for `cancel`, and
    /// then `done` runs exactly once. If the request need not wait, that is during this call.
    pub fn acquire_later(
        &self,
        request: Request,
        timeout: Option<Timeout>,
        accepted: impl Fn(WaitId),
        done: impl FnOnce(Outcome) + Clone + Send + 'static,
    ) -> Result<(), Failure> {
        let (shared, mut reason) = (self.0.clone(), Reason::new());
        let outcome = match shared.first_attempt(request, &mut reason) {
            Ok(block) => Some(Ok(block)),
            Err(miss) => {
                let (done, allocator) = (done.clone(), shared.clone());
                let later = move |outcome| {
                    Inside::Callback.run(|| done(outcome));
                    // The backend's context is destroyed only after the last callback.
                    drop(allocator);
                };
                Retry::new(&shared, request, miss, &reason, timeout).hand_to_timer(&accepted, later)
            }
        };
        if let Some(block) = outcome.transpose()? {
            accepted(NEVER_WAITED);
            Inside::Callback.run(|| done(Ok(block)));
        }
        Ok(())
    }

    /// If this succeeds, the request ends as cancelled.
    pub fn cancel(&self, id: WaitId) -> Result<()> {
        let shared = self.0.clone();
        shared.locked(|state| shared.cancel(state, id))?
    }

    /// Gives back what a request without an owner got.
    pub fn free(&self, block: Block, need: Need) -> Result<()> {
        self.0.clone().free(block, need, None)
    }

    /// Memory has come back by another route.
    pub fn notify(&self) {
        self.0.usage.notify();
        self.0.clone().update(|_| ());
    }

    /// A limit below the bytes in use takes nothing away. Waiters that ask for more than it fail.
    pub fn set_limit(&self, limit: Option<u64>) {
        let shared = self.0.clone();
        shared.update(|state| {
            shared.usage.set_limit(limit);
            interrupt_above(&shared, state, shared.usage.limit());
        });
    }

    /// Lets `skip` attempts through, then fails `fail` with `status`. It replaces earlier faults.
    pub fn inject_faults(&self, skip: u64, fail: u64, status: Status) -> Result<()> {
        let faults = Faults::new(skip, fail, status)?;
        let mut state = self.0.state.lock();
        self.0.flags.has_faults.set(faults.remain());
        state.faults = faults;
        Ok(())
    }

    /// Fails every waiter and every later request. Frees still work.
    pub fn close(&self) {
        let shared = self.0.clone();
        shared.update(|state| {
            shared.flags.is_closed.set(true);
            log::closed(&shared.listing, state.queue.waiters.len());
            interrupt_above(&shared, state, 0);
        });
    }

    /// Call this before dropping the host's reference.
    pub fn destroy(&self) {
        self.0.listing.withdraw();
        self.close();
    }

    pub fn stats(&self) -> Stats {
        self.0.stats()
    }
}

/// Interrupts every waiter that asks for more than `size` bytes. None asks for 0.
fn interrupt_above<B: Backend>(shared: &Shared<B>, state: &mut State, size: u64) {
    let mut next = state.queue.waiters.find(&|group| group.largest > size);
    while let Some(slot) = next {
        next = state.queue.waiters.find_after(slot, &|group| group.largest > size);
        shared.interrupt(state, slot);
    }
}
