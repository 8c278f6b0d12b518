//! A bounded, blocking queue of pointer-sized items, for many producers and consumers.
//!
//! A lock-free ring, with an event for each side to wait on. Items leave in the order in which
//! they entered; no order is promised among blocked callers.
//!
//! Pushes under way are counted, and `close` lets them finish before it tells the consumers. So a
//! consumer that is told "closed" has seen every accepted item, and one that has popped the last
//! item may destroy the queue before its producer has returned.

use crate::bail;
use crate::error::{Result, Status, check_limit};
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicBool, AtomicUsize};
use crate::sync::{Arc, ArrayQueue, Event, Instant, Timeout};

pub const MAX_CAPACITY: usize = 1 << 24;

const CLOSING: usize = 1;
const ONE_PUSH: usize = 2;

/// Gets each item that is cleared, or still queued at the end.
pub type OnDrop = Box<dyn Fn(usize) + Send + Sync>;

#[derive(Clone)]
pub struct Queue(Arc<Shared>);

#[derive(Default)]
#[repr(align(128))]
struct OwnLine<T>(T);

struct Shared {
    ring: ArrayQueue<usize>,
    /// `CLOSING`, plus `ONE_PUSH` for each push under way.
    pushes: OwnLine<AtomicUsize>,
    /// Set once no push can succeed any more.
    is_closed: AtomicBool,
    has_item: OwnLine<Event>,
    has_room: OwnLine<Event>,
    pushes_ended: Event,
    on_drop: Option<OnDrop>,
}

impl Queue {
    pub fn new(capacity: usize, on_drop: Option<OnDrop>) -> Result<Self> {
        if capacity == 0 {
            bail!(InvalidArgument, "capacity is 0, but must be at least 1");
        }
        check_limit("capacity", capacity, MAX_CAPACITY)?;
        // The ring would abort the process if it found no memory, so ask first.
        Vec::<[usize; 2]>::new().try_reserve_exact(capacity)?;
        Ok(Self(Arc::new(Shared {
            ring: ArrayQueue::new(capacity),
            pushes: OwnLine::default(),
            is_closed: AtomicBool::new(false),
            has_item: OwnLine::default(),
            has_room: OwnLine::default(),
            pushes_ended: Event::default(),
            on_drop,
        })))
    }

    #[inline]
    pub fn push(&self, item: usize, timeout: Timeout) -> Result<()> {
        match self.try_push(item) {
            Some(result) => result,
            None if timeout.waits() => {
                let this = self.clone();
                wait(&this.0.has_room.0, timeout, || this.try_push(item))
            }
            None => Err(Status::Full.into()),
        }
    }

    #[inline]
    pub fn pop(&self, timeout: Timeout) -> Result<usize> {
        match self.try_pop() {
            Some(result) => result,
            None if timeout.waits() => {
                let this = self.clone();
                wait(&this.0.has_item.0, timeout, || this.try_pop())
            }
            None => Err(Status::Timeout.into()),
        }
    }

    /// Drops what is queued now, and returns how many items that was.
    pub fn clear(&self) -> usize {
        let this = self.clone();
        let items = (0..this.size()).map_while(|_| this.take());
        items.map(|item| this.0.drop_item(item)).count()
    }

    pub fn close(&self) {
        let this = self.clone();
        let shared = &*this.0;
        // Relaxed: a push either comes before this in the counter's order, or sees it.
        shared.pushes.0.fetch_or(CLOSING, Relaxed);
        // Acquire: pairs with the Release in `end_push`.
        shared.pushes_ended.wait_until(Instant::NEVER, || shared.pushes.0.load(Acquire) == CLOSING);
        // Release: pairs with the Acquire in `try_pop`.
        shared.is_closed.store(true, Release);
        shared.has_item.0.notify_all();
        shared.has_room.0.notify_all();
    }

    pub fn size(&self) -> usize {
        self.0.ring.len()
    }

    pub fn capacity(&self) -> usize {
        self.0.ring.capacity()
    }

    /// `None` if the queue is full.
    #[inline(always)]
    fn try_push(&self, item: usize) -> Option<Result<()>> {
        let shared = &*self.0;
        let begin = |pushes| (pushes & CLOSING == 0).then_some(pushes + ONE_PUSH);
        // Acquire: keeps the push after the count has risen.
        if shared.pushes.0.fetch_update(Acquire, Relaxed, begin).is_err() {
            return Some(Err(Status::Closed.into()));
        }
        let is_queued = shared.ring.push(item).is_ok();
        if is_queued {
            shared.has_item.0.notify_one();
        }
        self.end_push();
        is_queued.then_some(Ok(()))
    }

    /// Once the count has fallen, the queue may be gone.
    #[inline(always)]
    fn end_push(&self) {
        let end = |pushes| (pushes & CLOSING == 0).then(|| pushes - ONE_PUSH);
        // Release: pairs with the Acquire in `close`.
        if self.0.pushes.0.fetch_update(Release, Relaxed, end).is_err() {
            let this = self.clone();
            // AcqRel: the same, and keeps the clone before it.
            this.0.pushes.0.fetch_sub(ONE_PUSH, AcqRel);
            this.0.pushes_ended.notify_all();
        }
    }

    /// `None` if the queue is empty and open.
    #[inline(always)]
    fn try_pop(&self) -> Option<Result<usize>> {
        // Acquire: pairs with the Release in `close`, so that `take` sees every accepted item.
        let was_closed = self.0.is_closed.load(Acquire);
        self.take().map(Ok).or_else(|| was_closed.then(|| Err(Status::Closed.into())))
    }

    #[inline(always)]
    fn take(&self) -> Option<usize> {
        self.0.ring.pop().inspect(|_| self.0.has_room.0.notify_one())
    }
}

#[inline(never)]
fn wait<T>(
    event: &Event,
    timeout: Timeout,
    mut attempt: impl FnMut() -> Option<Result<T>>,
) -> Result<T> {
    let mut result = None;
    event.wait_until(timeout.deadline(), || {
        result = attempt();
        result.is_some()
    });
    result.unwrap_or_else(|| Err(Status::Timeout.into()))
}

impl Shared {
    fn drop_item(&self, item: usize) {
        if let Some(on_drop) = &self.on_drop {
            on_drop(item);
        }
    }
}

impl Drop for Shared {
    fn drop(&mut self) {
        while let Some(item) = self.ring.pop() {
            self.drop_item(item);
        }
    }
}

#[cfg(all(test, loom))]
mod loom_tests;
