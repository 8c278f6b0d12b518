//! Reusable slots for the items of linked lists.
//!
//! Not the `slab` crate: this grows by a quarter, to bound the memory for each payload; it reports
//! a failure to grow; and a freed slot stays readable, which makes a stale ticket harmless.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

use crate::error::Result;
use crate::sync::prefetch_for_write;

pub type Slot = u32;

pub struct Arena<T> {
    items: Vec<T>,
    free: VecDeque<Slot>,
}

impl<T> Default for Arena<T> {
    fn default() -> Self {
        Self { items: Vec::new(), free: VecDeque::new() }
    }
}

impl<T> Arena<T> {
    /// Makes sure that the next `insert`, and any `free`, allocates nothing.
    #[inline]
    pub fn make_room(&mut self) -> Result<()> {
        if self.len() == self.items.capacity() { self.grow() } else { Ok(()) }
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let more = (self.items.len() / 4).max(2);
        self.free.try_reserve_exact(self.items.len() + more)?;
        Ok(self.items.try_reserve_exact(more)?)
    }

    #[inline(always)]
    pub fn insert(&mut self, item: T) -> Slot {
        if let Some(slot) = self.free.pop_front() {
            self[slot] = item;
            // Another core usually had the next one last, and fetching it takes as long as a call.
            if let Some(&next) = self.free.front() {
                prefetch_for_write(&self[next]);
            }
            slot
        } else {
            self.items.push(item);
            (self.items.len() - 1) as Slot
        }
    }

    /// The item stays in place until its slot is reused, which is next, while it is in the cache.
    #[inline]
    pub fn free(&mut self, slot: Slot) {
        self.free.push_front(slot);
    }

    /// These are reused last, so that items which leave in order go on lying in order.
    #[inline]
    pub fn free_all(&mut self, slots: &[Slot]) {
        self.free.extend(slots);
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.items.len() - self.free.len()
    }

    /// Starts to fetch some slots from `first` on.
    #[inline(always)]
    pub fn prefetch(&self, first: Slot, count: usize) {
        self.items.iter().skip(first as usize).take(count).for_each(prefetch_for_write);
    }

    /// Every slot that was ever used, the free ones too.
    pub fn slots(&self) -> std::ops::Range<Slot> {
        0..self.items.len() as Slot
    }
}

impl<T> Index<Slot> for Arena<T> {
    type Output = T;

    #[inline(always)]
    fn index(&self, slot: Slot) -> &T {
        &self.items[slot as usize]
    }
}

impl<T> IndexMut<Slot> for Arena<T> {
    #[inline(always)]
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.items[slot as usize]
    }
}
