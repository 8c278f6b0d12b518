//! The queue's storage: a bounded ring for many producers and consumers, which can be closed.
//!
//! A producer claims a position by raising `tail`, writes the item, and stamps the slot. A consumer
//! reads a stamped slot and then claims it by raising `head`. So each takes one atomic operation,
//! and no producer waits for a consumer that has claimed. crossbeam's `ArrayQueue` would not do: its
//! close could not be one step with its push, and it aborts if it cannot allocate.

use crate::error::Result;
use crate::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use crate::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use crate::sync::{Scratch, prefetch_for_read, prefetch_for_write};

/// In `tail`. Positions never get this far.
const CLOSED: u64 = 1 << 63;

/// How many slots ahead each side fetches. Otherwise every fourth item would wait for a cache line.
const WRITE_AHEAD: u64 = 32;
/// Consumers fetch the next line, and write to the last. Further on, they would take lines from the
/// producers that are filling them.
const SLOTS_IN_A_LINE: u64 = 4;

/// Slots beyond the capacity let producers fetch lines that consumers have left, even when full.
const SPARE_SLOTS: usize = if cfg!(loom) { 0 } else { 2 * WRITE_AHEAD as usize + 1 };
/// From this capacity on, the memory matters more.
const NO_SPARES_FROM: usize = 1 << 16;

#[derive(Default)]
#[repr(align(16))]
struct Slot {
    /// The low bits of one more than the item's position. No ring is long enough to confuse them.
    stamp: AtomicU32,
    scratch: Scratch,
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
    /// A power of two of them, and at least `capacity`.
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
        let spares = if capacity < NO_SPARES_FROM { SPARE_SLOTS } else { 0 };
        let (mut slots, count) = (Vec::new(), (capacity + spares).next_power_of_two());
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
            // Nobody is waiting for this item, and looking at `head` so often slows the consumers.
            if self.is_large() && head + self.capacity - position < self.capacity / 8 {
                (0..32).for_each(|_| std::hint::spin_loop());
            }
        }
        // Relaxed: only a hint, that no consumer needs the line any more.
        if position + WRITE_AHEAD < known_head.load(Relaxed) + self.slots.len() as u64 {
            prefetch_for_write(&self.slot(position + WRITE_AHEAD).stamp);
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

    /// Leaves the producers' cache line alone, so `Blocked` may be premature: see `confirm_empty`.
    pub fn take(&self) -> Result<usize, Miss> {
        let position = self.head();
        let slot = self.slot(position);
        // Acquire: pairs with the Release in `fill`.
        if slot.stamp.load(Acquire).wrapping_sub(position as u32) as i32 <= 0 {
            return Err(Miss::Blocked);
        }
        // Relaxed: if the slot has been reused, `head` has moved and the exchange fails.
        let item = slot.item.load(Relaxed);
        prefetch_for_read(self.slot(position + SLOTS_IN_A_LINE));
        // AcqRel: pairs with `head`, so the slot is read before it is reused, and `meet_consumers`.
        let taken = self.consumers.head.compare_exchange(position, position + 1, AcqRel, Relaxed);
        self.slot(position.wrapping_sub(SLOTS_IN_A_LINE)).scratch.write();
        taken.map(|_| item).map_err(|_| Miss::Contended)
    }

    /// What a `take` that was `Blocked` really met.
    pub fn confirm_empty(&self) -> Miss {
        let (head, tail) = (self.head(), self.tail());
        match tail & !CLOSED {
            end if end > head => Miss::Contended,
            _ if tail >= CLOSED => Miss::Closed,
            _ => Miss::Blocked,
        }
    }

    /// Every later `claim` sees what this thread has written, and this thread every earlier one.
    pub fn meet_producers(&self) {
        self.producers.tail.fetch_add(0, AcqRel);
    }

    /// The same with `take`.
    pub fn meet_consumers(&self) {
        self.consumers.head.fetch_add(0, AcqRel);
    }

    pub fn close(&self) {
        // Relaxed: a claim comes either before this in the word's order, or fails.
        self.producers.tail.fetch_or(CLOSED, Relaxed);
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

    /// Whether the two sides have room to keep out of each other's cache lines.
    pub fn is_large(&self) -> bool {
        self.capacity > 2 * WRITE_AHEAD
    }

    fn tail(&self) -> u64 {
        // Acquire: pairs with the exchange in `claim`.
        self.producers.tail.load(Acquire)
    }

    fn slot(&self, position: u64) -> &Slot {
        &self.slots[position as usize & (self.slots.len() - 1)]
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    #[test]
    fn items_keep_their_order_where_the_stamps_wrap() {
        let ring = Ring::new(3).unwrap();
        let start = (1 << 32) - 1000;
        for position in start - ring.slots.len() as u64..start {
            ring.fill(Claim(position), 0);
        }
        ring.producers.tail.store(start, Relaxed);
        ring.consumers.head.store(start, Relaxed);
        for item in 1..2000 {
            assert!(ring.take() == Err(Miss::Blocked), "before item {item}");
            ring.fill(ring.claim().ok().unwrap(), item);
            assert!(ring.take() == Ok(item), "item {item}");
        }
    }
}
