//! A bounded, blocking queue of pointer-sized items, for many producers and consumers.
//!
//! Items leave in the order in which they entered; no order is promised among blocked callers. A
//! consumer that is told "closed" has seen every accepted item. A push touches nothing after its
//! item is visible, unless it holds a reference, so whoever pops that item may destroy the queue.

mod ring;

use crate::bail;
use crate::error::{Result, Status, check_limit};
use crate::sync::atomic::Ordering::Relaxed;
use crate::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sync::{Arc, Event, OwnLine, Patience, Spin, Timeout, back_off};
use ring::{Miss, Ring};

pub const MAX_CAPACITY: usize = 1 << 24;

/// Gets each item that is cleared, or still queued at the end.
pub type OnDrop = Box<dyn Fn(usize) + Send + Sync>;

#[derive(Clone)]
pub struct Queue(Arc<Shared>);

struct Shared {
    ring: Ring,
    /// Only spares a consumer its spinning. The ring knows for sure.
    is_closed: AtomicBool,
    pushers: Side,
    poppers: Side,
    on_drop: Option<OnDrop>,
}

/// Those who wait for room, or for an item.
#[derive(Default)]
struct Side {
    /// Relaxed throughout: a sleeper raises it and then meets the other side in the ring. That
    /// spares every push and pop the fence that notifying takes.
    sleepers: AtomicUsize,
    event: Event,
    patience: OwnLine<Patience>,
}

impl Queue {
    pub fn new(capacity: usize, on_drop: Option<OnDrop>) -> Result<Self> {
        if capacity == 0 {
            bail!(InvalidArgument, "capacity is 0, but must be at least 1");
        }
        check_limit("capacity", capacity, MAX_CAPACITY)?;
        let (is_closed, pushers, poppers) = Default::default();
        Ok(Self(Arc::new(Shared {
            ring: Ring::new(capacity)?,
            is_closed,
            pushers,
            poppers,
            on_drop,
        })))
    }

    #[inline(always)]
    pub fn push(&self, item: usize, timeout: Timeout) -> Result<()> {
        self.try_push(item).or_else(|miss| self.clone().push_slowly(item, miss, timeout))
    }

    #[inline(always)]
    pub fn pop(&self, timeout: Timeout) -> Result<usize> {
        self.0.try_pop().or_else(|miss| self.clone().pop_slowly(miss, timeout))
    }

    /// Drops what is queued now, and returns how many items that was.
    pub fn clear(&self) -> usize {
        self.clone().0.clear()
    }

    pub fn close(&self) {
        let shared = self.0.clone();
        shared.ring.close();
        shared.is_closed.store(true, Relaxed);
        shared.poppers.event.notify_all();
        shared.pushers.event.notify_all();
    }

    pub fn size(&self) -> usize {
        let ring = &self.0.ring;
        ring.end().saturating_sub(ring.head()).min(ring.capacity()) as usize
    }

    pub fn capacity(&self) -> usize {
        self.0.ring.capacity() as usize
    }

    #[inline(always)]
    fn try_push(&self, item: usize) -> Result<(), Miss> {
        let claim = self.0.ring.claim()?;
        if self.0.poppers.sleepers.load(Relaxed) == 0 {
            self.0.ring.fill(claim, item);
        } else {
            let shared = self.0.clone();
            shared.ring.fill(claim, item);
            shared.poppers.event.notify_one();
        }
        Ok(())
    }

    #[inline(never)]
    fn push_slowly(self, item: usize, miss: Miss, timeout: Timeout) -> Result<()> {
        let (side, attempt) = (&self.0.pushers, || self.try_push(item));
        let refusal = if timeout.waits() { Status::Timeout } else { Status::Full };
        let outcome =
            side.wait(&self.0.ring, miss, timeout, attempt, attempt, Ring::meet_consumers);
        outcome.map_err(|miss| if miss == Miss::Closed { Status::Closed } else { refusal }.into())
    }

    #[inline(never)]
    fn pop_slowly(self, miss: Miss, timeout: Timeout) -> Result<usize> {
        let shared = &*self.0;
        let surely = || shared.try_pop_surely();
        let glance = || if shared.is_closed.load(Relaxed) { surely() } else { shared.try_pop() };
        let outcome =
            shared.poppers.wait(&shared.ring, miss, timeout, glance, surely, Ring::meet_producers);
        outcome.map_err(|miss| {
            if miss == Miss::Closed { Status::Closed } else { Status::Timeout }.into()
        })
    }
}

impl Shared {
    #[inline(always)]
    fn try_pop(&self) -> Result<usize, Miss> {
        let item = self.ring.take()?;
        if self.pushers.sleepers.load(Relaxed) != 0 {
            self.pushers.event.notify_one();
        }
        Ok(item)
    }

    fn try_pop_surely(&self) -> Result<usize, Miss> {
        self.try_pop()
            .map_err(|miss| if miss == Miss::Blocked { self.ring.confirm_empty() } else { miss })
    }

    fn clear(&self) -> usize {
        let (end, mut count) = (self.ring.end(), 0);
        while self.ring.head() < end {
            let Ok(item) = insist(|| self.try_pop_surely()) else { break };
            count += 1;
            if let Some(on_drop) = &self.on_drop {
                on_drop(item);
            }
        }
        count
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        self.clear();
    }
}

impl Side {
    /// Goes on after `miss`. Only `surely` need be right when it says `Blocked`.
    fn wait<T>(
        &self,
        ring: &Ring,
        miss: Miss,
        timeout: Timeout,
        glance: impl Fn() -> Result<T, Miss>,
        surely: impl Fn() -> Result<T, Miss>,
        meet_other_side: fn(&Ring),
    ) -> Result<T, Miss> {
        if miss == Miss::Closed || !timeout.waits() {
            return insist(surely);
        }
        let (deadline, mut outcome) = (timeout.deadline(), Err(miss));
        let ready = &mut || {
            outcome = glance();
            matches!(outcome, Ok(_) | Err(Miss::Closed))
        };
        let spin = if ring.is_large() { Spin::LAZY } else { Spin::FADING };
        // A rival on another core does this thread's work as well, so the core is better given away.
        if miss == Miss::Blocked && self.patience.0.spin(spin, ready) {
            return outcome;
        }
        let head = ring.head();
        if self.patience.0.give_way(deadline, ready, || ring.head() > head + ring.capacity()) {
            return outcome;
        }
        self.sleepers.fetch_add(1, Relaxed);
        meet_other_side(ring);
        self.event.sleep_until(deadline, &mut || {
            outcome = insist(&surely);
            !matches!(outcome, Err(Miss::Blocked))
        });
        self.sleepers.fetch_sub(1, Relaxed);
        outcome
    }
}

/// Repeats `attempt` until nobody is in its way.
fn insist<T>(attempt: impl Fn() -> Result<T, Miss>) -> Result<T, Miss> {
    let mut tries = 0;
    loop {
        match attempt() {
            Err(Miss::Contended) => back_off(&mut tries),
            outcome => return outcome,
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests;
