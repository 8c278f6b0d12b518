//! A bounded, blocking queue of pointer-sized items, for many producers and consumers.
//!
//! Items leave in the order in which they entered; no order is promised among blocked callers. A
//! consumer that is told "closed" has seen every accepted item. A push touches nothing after its
//! item is visible, unless it holds a reference, so whoever pops that item may destroy the queue.

mod ring;
mod side;
mod stats;

use crate::bail;
use crate::error::{Result, Status, check_limit};
use crate::observe::Listing;
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicU64};
use crate::sync::{Arc, Mutex, OwnLine, Timeout, core_count};
use ring::{Claim, Miss, Ring};
use side::{Role, Side, insist};
pub use stats::Stats;

pub const MAX_CAPACITY: usize = 1 << 24;

/// Gets each item that is cleared, or still queued at the end, and the reason.
pub type OnDrop = Box<dyn Fn(usize, Status) + Send + Sync>;

#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    ring: Ring,
    /// Only spares a consumer its spinning. The ring knows for sure.
    is_closed: AtomicBool,
    has_cores_to_spin: bool,
    pushers: Side,
    poppers: Side,
    on_drop: Option<OnDrop>,
    listing: Listing,
    /// Locked while an item is taken to be dropped, so that it never counts as popped.
    dropped: Mutex<u64>,
    /// Relaxed: a statistic.
    refused: OwnLine<AtomicU64>,
}

impl Queue {
    pub fn new(name: Option<&str>, capacity: usize, on_drop: Option<OnDrop>) -> Result<Self> {
        if capacity == 0 {
            bail!(InvalidArgument, "capacity is 0, but must be at least 1");
        }
        check_limit("capacity", capacity, MAX_CAPACITY)?;
        let shared = Arc::new(Shared {
            ring: Ring::new(capacity)?,
            is_closed: AtomicBool::new(false),
            has_cores_to_spin: core_count() > 1,
            pushers: Side::new(Role::Push),
            poppers: Side::new(Role::Pop),
            on_drop,
            listing: Listing::new("queue", name),
            dropped: Mutex::new(0),
            refused: OwnLine::default(),
        });
        shared.listing.publish(&shared);
        Ok(Self(shared))
    }

    pub fn push(&self, item: usize, timeout: Timeout) -> Result<()> {
        match self.try_push(item) {
            Ok(()) => Ok(()),
            Err(miss) => self.push_slowly(item, miss, timeout),
        }
    }

    pub fn pop(&self, timeout: Timeout) -> Result<usize> {
        match self.0.try_pop() {
            Ok(item) => Ok(item),
            Err(miss) => self.pop_slowly(miss, timeout),
        }
    }

    /// Drops what is queued now, and returns how many items that was.
    pub fn clear(&self) -> usize {
        self.clone().0.clear(Status::Cancelled)
    }

    pub fn close(&self) {
        let shared = self.0.clone();
        shared.ring.close();
        shared.is_closed.store(true, Relaxed);
        shared.poppers.wake_all();
        shared.pushers.wake_all();
    }

    /// Closes it, before the host's reference is dropped.
    pub fn retire(&self) {
        self.0.listing.withdraw();
        self.close();
    }

    pub fn size(&self) -> usize {
        self.0.ring.size() as usize
    }

    pub fn stats(&self) -> Stats {
        self.0.stats()
    }

    fn try_push(&self, item: usize) -> Result<(), Miss> {
        let claim = self.0.ring.claim()?;
        if self.0.poppers.has_sleepers() {
            self.fill_and_wake(claim, item);
        } else {
            self.0.ring.fill(claim, item);
        }
        Ok(())
    }

    fn fill_and_wake(&self, claim: Claim, item: usize) {
        let shared = self.0.clone();
        shared.ring.fill(claim, item);
        shared.poppers.wake_one();
    }

    fn push_slowly(&self, item: usize, miss: Miss, timeout: Timeout) -> Result<()> {
        let this = self.clone();
        let attempt = || this.try_push(item).map(|()| item);
        match this.0.pushers.wait(&this.0, miss, timeout, &attempt, &attempt) {
            Ok(_) => Ok(()),
            Err(Miss::Closed) => Err(Status::Closed.into()),
            Err(_) => {
                this.0.refused.0.fetch_add(1, Relaxed);
                Err(Status::Full.into())
            }
        }
    }

    fn pop_slowly(&self, miss: Miss, timeout: Timeout) -> Result<usize> {
        let shared = self.0.clone();
        let surely = || shared.try_pop_surely();
        let glance = || if shared.is_closed.load(Relaxed) { surely() } else { shared.try_pop() };
        shared.poppers.wait(&shared, miss, timeout, &glance, &surely).map_err(|miss| {
            if miss == Miss::Closed { Status::Closed } else { Status::Timeout }.into()
        })
    }
}

impl Shared {
    fn try_pop(&self) -> Result<usize, Miss> {
        let item = self.ring.take()?;
        if self.pushers.has_sleepers() {
            self.pushers.wake_one();
        }
        Ok(item)
    }

    fn try_pop_surely(&self) -> Result<usize, Miss> {
        self.try_pop()
            .map_err(|miss| if miss == Miss::Blocked { self.ring.confirm_empty() } else { miss })
    }

    fn clear(&self, reason: Status) -> usize {
        let (end, mut count) = (self.ring.end(), 0);
        while self.ring.head() < end {
            let mut dropped = self.dropped.lock();
            let Ok(item) = insist(&|| self.try_pop_surely()) else { break };
            *dropped += 1;
            drop(dropped);
            count += 1;
            if let Some(on_drop) = &self.on_drop {
                on_drop(item, reason);
            }
        }
        count
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.clear(Status::Closed);
    }
}

#[cfg(all(test, loom))]
mod loom_tests;
#[cfg(all(test, not(loom)))]
mod panic_tests;
