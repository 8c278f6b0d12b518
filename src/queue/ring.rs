//! The queue's storage: a bounded ring for many producers and consumers, which can be closed.
//!
//! A producer claims a position by raising `tail`, writes the item, and stamps the slot. A consumer
//! reads a stamped slot and then claims it by raising `head`. So each takes one atomic operation,
//! and no producer waits for a consumer that has claimed. crossbeam's `ArrayQueue` would not do:
//! its close could not be one step with its push, and it aborts if it cannot allocate.

use crate::error::Result;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};

/// This bit of `tail` says that the ring is closed. Positions never get this far.
const CLOSED: u64 = 1 << 63;

#[derive(Default)]
#[repr(align(16))]
struct Slot {
    /// The low bits of one more than the item's position. No ring is long enough to confuse them.
    stamp: AtomicU32,
    item: AtomicUsize,
}

#[derive(Default)]
#[repr(align(128))]
struct Producers {
    tail: AtomicU64,
    /// A recent `head`, which saves looking at the consumers' cache line.
    known_head: AtomicU64,
}

#[derive(Default)]
#[repr(align(128))]
struct Consumers {
    head: AtomicU64,
}

pub struct Ring {
    producers: Producers,
    consumers: Consumers,
    /// Their number is a power of two, and at least `capacity`.
    slots: Box<[Slot]>,
    capacity: u64,
}

/// Why an attempt failed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Miss {
    /// The ring is full, or empty.
    Blocked,
    /// Another thread is in the way. That will pass, and nobody will announce it.
    Contended,
    Closed,
}

/// A position that its holder must `fill` without delay.
#[must_use]
pub struct Claim(u64);

impl Ring {
    pub fn new(capacity: usize) -> Result<Self> {
        let (mut slots, count) = (Vec::new(), capacity.next_power_of_two());
        slots.try_reserve_exact(count)?;
        slots.resize_with(count, Slot::default);
        let (producers, consumers) = Default::default();
        Ok(Self { producers, consumers, slots: slots.into(), capacity: capacity as u64 })
    }

    pub fn claim(&self) -> Result<Claim, Miss> {
        let Producers { tail, known_head } = &self.producers;
        // Relaxed: the exchange below checks it.
        let position = tail.load(Relaxed);
        // Acquire, and Release below: pass on the pairing with `take`.
        if position >= known_head.load(Acquire) + self.capacity {
            if position >= CLOSED {
                return Err(Miss::Closed);
            }
            let head = self.head();
            if position >= head + self.capacity {
                return Err(Miss::Blocked);
            }
            known_head.store(head, Release);
        }
        // AcqRel: pairs with `meet_producers`.
        let claimed = tail.compare_exchange(position, position + 1, AcqRel, Relaxed);
        claimed.map(Claim).map_err(|_| Miss::Contended)
    }

    pub fn fill(&self, Claim(position): Claim, item: usize) {
        let slot = self.slot(position);
        // Relaxed: the stamp publishes it. Release: pairs with the Acquire in `take`.
        slot.item.store(item, Relaxed);
        slot.stamp.store((position + 1) as u32, Release);
    }

    /// This leaves the producers' cache line alone, so only `confirm_empty` can confirm `Blocked`.
    pub fn take(&self) -> Result<usize, Miss> {
        let position = self.head();
        let slot = self.slot(position);
        // Acquire: pairs with the Release in `fill`.
        if slot.stamp.load(Acquire).wrapping_sub(position as u32) as i32 <= 0 {
            return Err(Miss::Blocked);
        }
        // Relaxed: if the slot has been reused, `head` has moved and the exchange fails.
        let item = slot.item.load(Relaxed);
        // AcqRel: pairs with `head`, so the slot is read before it is reused, and `meet_consumers`.
        let taken = self.consumers.head.compare_exchange(position, position + 1, AcqRel, Relaxed);
        taken.map(|_| item).map_err(|_| Miss::Contended)
    }

    /// Returns what a `take` that was `Blocked` really met.
    pub fn confirm_empty(&self) -> Miss {
        let (head, tail) = (self.head(), self.tail());
        match tail & !CLOSED {
            end if end > head => Miss::Contended,
            _ if tail >= CLOSED => Miss::Closed,
            _ => Miss::Blocked,
        }
    }

    /// Every later `claim` sees what this thread has written, and this thread sees every earlier
    /// one.
    pub fn meet_producers(&self) {
        self.producers.tail.fetch_add(0, AcqRel);
    }

    /// Does the same for `take`.
    pub fn meet_consumers(&self) {
        self.consumers.head.fetch_add(0, AcqRel);
    }

    pub fn close(&self) {
        // Relaxed: a claim comes either before this in the word's order, or fails.
        self.producers.tail.fetch_or(CLOSED, Relaxed);
    }

    pub fn is_closed(&self) -> bool {
        self.tail() >= CLOSED
    }

    /// How many items have ever been taken.
    pub fn head(&self) -> u64 {
        // Acquire: pairs with the exchange in `take`.
        self.consumers.head.load(Acquire)
    }

    /// How many positions have ever been claimed.
    pub fn end(&self) -> u64 {
        self.tail() & !CLOSED
    }

    pub fn size(&self) -> u64 {
        self.end().saturating_sub(self.head()).min(self.capacity)
    }

    pub fn capacity(&self) -> u64 {
        self.capacity
    }

    /// Makes an unused ring look as if `count` items had passed through it.
    #[cfg(all(test, not(loom)))]
    pub fn skip_to(&self, count: u64) {
        (count - self.slots.len() as u64..count).for_each(|position| self.fill(Claim(position), 0));
        self.producers.tail.store(count, Relaxed);
        self.consumers.head.store(count, Relaxed);
    }

    fn tail(&self) -> u64 {
        // Acquire: pairs with the exchange in `claim`.
        self.producers.tail.load(Acquire)
    }

    fn slot(&self, position: u64) -> &Slot {
        &self.slots[position as usize & (self.slots.len() - 1)]
    }
}
