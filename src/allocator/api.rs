//! What hosts call.

use super::account::Account;
use super::faults::Faults;
use super::ledger::NO_LIMIT;
use super::shell::Shared;
use super::wait::{self, Waker};
use super::{Backend, Block, Need, Outcome, Reason, Request};
use crate::error::{Result, Status};
use crate::sync::{Arc, Timeout};

pub struct Options {
    pub limit: Option<u64>,
    /// For calls that bring none.
    pub timeout: Timeout,
    /// The longest that a request which fits is held back for others.
    pub max_hold: Timeout,
    /// `FOREVER` for none.
    pub poll_interval: Timeout,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            limit: None,
            timeout: Timeout(10_000_000_000),
            max_hold: Timeout(500_000_000),
            poll_interval: Timeout::FOREVER,
        }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Stats {
    pub in_use: u64,
    pub peak: u64,
    pub reserved: u64,
    pub limit: Option<u64>,
    pub waiters: u64,
    pub waiting_bytes: u64,
    pub owners: u64,
    // Totals since the start.
    pub waits: u64,
    pub waited_ns: u64,
    pub out_of_memory: u64,
    pub roll_backs: u64,
    pub splits: u64,
    pub reclaimed_bytes: u64,
}

pub struct Allocator<B: Backend>(pub(super) Arc<Shared<B>>);

impl<B: Backend> Clone for Allocator<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B: Backend> Allocator<B> {
    pub fn new(backend: B, options: &Options) -> Self {
        Self(Arc::new(Shared::new(backend, options)))
    }

    /// `acquire` for the common case, a block without an owner, in few enough steps to be inlined.
    #[inline(always)]
    pub fn allocate(&self, need: Need, timeout: Option<Timeout>) -> Outcome {
        if self.0.needs_care() || need.size == 0 {
            return self.acquire(Request::new(need), timeout);
        }
        let mut reason = Reason::new();
        match self.0.take(need, &mut reason) {
            Ok(block) => Ok(block),
            Err(miss) => wait::block(self, Request::new(need), Some(miss), &reason, timeout),
        }
    }

    /// Gets a block or a reservation. Without a `timeout`, the allocator's own applies.
    #[inline(never)]
    pub fn acquire(&self, request: Request, timeout: Option<Timeout>) -> Outcome {
        let mut reason = Reason::new();
        match self.0.first_attempt(request, &mut reason) {
            Ok(block) => Ok(block),
            Err(miss) => wait::block(self, request, miss, &reason, timeout),
        }
    }

    /// Gives back what `acquire` gave to a request without an owner.
    #[inline(always)]
    pub fn release(&self, block: Block, need: Need) -> Result<()> {
        self.0.release(block, need, None)
    }

    /// Memory has come back by another route.
    pub fn notify(&self) {
        self.0.ledger.signal();
        self.0.changed();
    }

    /// A limit below the bytes in use takes nothing away. Waiters above it fail.
    pub fn set_limit(&self, limit: Option<u64>) {
        let limit = limit.map_or(NO_LIMIT, |limit| limit.min(NO_LIMIT));
        self.0.ledger.set_limit(limit);
        self.interrupt(|need, _| need.bytes() > limit);
    }

    /// Lets `skip` attempts through, then fails `fail` with `status`. It replaces earlier faults.
    pub fn inject_faults(&self, skip: u64, fail: u64, status: Status) -> Result<()> {
        Faults::new(skip, fail, status).map(|faults| self.0.set_faults(faults))
    }

    /// Fails every waiter and every later request. Releases still work.
    pub fn close(&self) {
        self.0.close();
        self.interrupt(|_, _| true);
    }

    pub fn stats(&self) -> Stats {
        let state = self.0.state.lock();
        let (in_use, peak) = self.0.ledger.in_use_and_peak();
        let owned: u64 = state.owners.iter().map(|(_, owner)| owner.reserved.get()).sum();
        Stats {
            in_use,
            peak,
            reserved: self.0.reserved.get() + owned,
            limit: self.0.limit(),
            waiters: state.line.waiters().len() as u64,
            waiting_bytes: state.line.waiting_bytes(),
            owners: state.owners.len() as u64,
            ..state.stats
        }
    }

    /// Has the waiters that `admit` now refuses find that out. Callbacks run on this thread.
    pub(super) fn interrupt(&self, is_refused: impl Fn(Need, Option<&Arc<Account>>) -> bool) {
        // A waiter or a callback may destroy the handle.
        let this = self.clone();
        let mut callbacks = Vec::new();
        this.0.update(None, |state| {
            let waiters = state.line.waiters().iter();
            for waiter in waiters.filter(|it| is_refused(it.need, it.owner.as_ref())) {
                match waiter.waker {
                    Waker::Callback { id, .. } => callbacks.push(id),
                    Waker::Thread(_) => waiter.waker.wake(),
                }
            }
        });
        callbacks.into_iter().for_each(|id| this.drive(id));
    }
}
