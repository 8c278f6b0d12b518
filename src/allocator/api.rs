//! What hosts call.

use super::faults::Faults;
use super::ledger::NO_LIMIT;
use super::line::Line;
use super::shell::Shared;
use super::wait::{self, Waker};
use super::waiters::Waiter;
use super::{Backend, Block, Need, Outcome, Reason, Request, Stats};
use crate::error::{Result, Status};
use crate::observe::log::{self, Level};
use crate::sync::{Arc, Timeout, Visit, bequeath};

/// Passes the waiters that it picks from the line to its second argument.
type Picker<'a> = &'a dyn Fn(&mut Line<Waker>, &mut dyn FnMut(&Waiter<Waker>));

pub struct Options<'a> {
    pub name: Option<&'a str>,
    pub limit: Option<u64>,
    /// For calls that bring none.
    pub timeout: Timeout,
    /// The longest that a request which fits is held back for others.
    pub max_hold: Timeout,
    /// `FOREVER` for none.
    pub poll_interval: Timeout,
}

impl Default for Options<'_> {
    fn default() -> Self {
        Self {
            name: None,
            limit: None,
            timeout: Timeout(10_000_000_000),
            max_hold: Timeout(500_000_000),
            poll_interval: Timeout::FOREVER,
        }
    }
}

/// The host may destroy its handle from any callback. So a method that runs one is on a `Visit`, or
/// uses a clone.
pub struct Allocator<B: Backend>(pub(super) Arc<Shared<B>>);

impl<B: Backend> Clone for Allocator<B> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<B: Backend> Allocator<B> {
    pub fn new(backend: B, options: &Options) -> Result<Self> {
        let shared = Arc::new(Shared::new(backend, options)?);
        shared.listing.publish(&shared);
        Ok(Self(shared))
    }

    /// Gets a block or a reservation. Without a `timeout`, the allocator's own applies.
    pub fn acquire(&self, request: Request, timeout: Option<Timeout>) -> Outcome {
        let _hold = Visit::hold(&self.0);
        self.acquire_while_held(request, timeout)
    }

    pub(super) fn acquire_while_held(&self, request: Request, timeout: Option<Timeout>) -> Outcome {
        let mut reason = Reason::new();
        match self.0.first_attempt(request, &mut reason) {
            Ok(block) => Ok(block),
            Err(miss) => wait::block(self, request, miss, &reason, timeout),
        }
    }

    /// Gives back what `acquire` gave to a request without an owner.
    pub fn release(&self, block: Block, need: Need) -> Result<()> {
        let _hold = Visit::hold(&self.0);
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
        // A waiter that sees the change may destroy the handle.
        let this = self.clone();
        this.0.ledger.set_limit(limit);
        this.interrupt(&|line, interrupt| {
            let next = |after| line.waiters().next(after, &|some| some.largest > limit);
            std::iter::successors(next(None), |it| next(Some(it.ticket))).for_each(interrupt);
        });
    }

    /// Lets `skip` attempts through, then fails `fail` with `status`. It replaces earlier faults.
    pub fn inject_faults(&self, skip: u64, fail: u64, status: Status) -> Result<()> {
        Faults::new(skip, fail, status).map(|faults| self.0.set_faults(faults))
    }

    /// Fails every waiter and every later request. Releases still work.
    pub fn close(&self) {
        // A waiter that sees the change may destroy the handle.
        let this = self.clone();
        this.0.close();
        this.interrupt(&|line, interrupt| {
            if !line.waiters().is_empty() {
                let count = line.waiters().count();
                log::write(
                    Level::Info,
                    &this.0.listing,
                    format_args!("closed with {count} waiting"),
                );
            }
            line.waiters().iter().for_each(interrupt);
        });
    }

    /// Closes it, before the reference that the host calls through is dropped.
    pub fn retire(&self) {
        self.0.listing.withdraw();
        self.close();
        bequeath(&self.0);
    }

    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    /// Has the waiters that `admit` now refuses find that out. Callbacks run on this thread.
    pub(super) fn interrupt(&self, pick: Picker) {
        // A waiter or a callback may destroy the handle.
        let this = self.clone();
        let mut callbacks = Vec::new();
        this.0.update(|state| {
            pick(&mut state.line, &mut |waiter| match waiter.waker {
                Waker::Callback { id, .. } if callbacks.try_reserve(1).is_ok() => {
                    callbacks.push(id)
                }
                _ => waiter.waker.wake(),
            });
        });
        callbacks.into_iter().for_each(|id| this.drive(id));
    }
}
