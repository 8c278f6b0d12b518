//! Reusable slots for the items of linked lists.
//!
//! This differs from the `slab` crate in three ways. It grows by a quarter, which bounds the memory
//! for each item. It reports a failure to grow. And a freed slot stays readable, so that a stale
//! ticket can be looked up and found to be stale.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut, Range};

use crate::error::Result;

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
    /// An arena that allocates nothing more while it holds at most `capacity` items.
    pub fn with_capacity(capacity: usize) -> Result<Self> {
        let mut arena = Self::default();
        arena.items.try_reserve_exact(capacity)?;
        arena.free.try_reserve_exact(capacity)?;
        Ok(arena)
    }

    /// Makes sure that the next `insert`, and any `free`, allocates nothing.
    pub fn make_room(&mut self) -> Result<()> {
        if self.len() == self.items.capacity() { self.grow() } else { Ok(()) }
    }

    /// Makes room for `more` items beyond the slots that have been used.
    pub fn reserve(&mut self, more: usize) -> Result<()> {
        self.free.try_reserve_exact(self.items.len() + more)?;
        Ok(self.items.try_reserve_exact(more)?)
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        self.reserve((self.items.len() / 4).max(2))
    }

    /// For a table that lies beside another arena: fills the first `slots` slots with defaults.
    pub fn cover(&mut self, slots: usize) -> Result<()>
    where
        T: Default,
    {
        if let Some(more @ 1..) = slots.checked_sub(self.items.len()) {
            self.items.try_reserve_exact(more.max(slots / 4))?;
            self.items.resize_with(self.items.capacity(), T::default);
        }
        Ok(())
    }

    pub fn insert(&mut self, item: T) -> Slot {
        if let Some(slot) = self.free.pop_front() {
            self[slot] = item;
            slot
        } else {
            self.items.push(item);
            (self.items.len() - 1) as Slot
        }
    }

    /// Frees a slot. It is the next to be reused, since it is likely to be in the cache.
    pub fn free(&mut self, slot: Slot) {
        self.free.push_front(slot);
    }

    /// Frees slots that are reused last, so that the items of a queue stay in order in memory.
    pub fn free_all(&mut self, slots: &[Slot]) {
        self.free.extend(slots);
    }

    /// The item in a slot that may never have been used.
    pub fn get(&self, slot: Slot) -> Option<&T> {
        self.items.get(slot as usize)
    }

    pub fn len(&self) -> usize {
        self.items.len() - self.free.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Every slot that was ever used, the free ones too.
    pub fn slots(&self) -> Range<Slot> {
        0..self.items.len() as Slot
    }
}

impl<T> Index<Slot> for Arena<T> {
    type Output = T;

    fn index(&self, slot: Slot) -> &T {
        &self.items[slot as usize]
    }
}

impl<T> IndexMut<Slot> for Arena<T> {
    fn index_mut(&mut self, slot: Slot) -> &mut T {
        &mut self.items[slot as usize]
    }
}
