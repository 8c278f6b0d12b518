//! A bounded lock-free queue. Loom cannot see inside crossbeam's, so there it is a locked deque.

#[cfg(not(loom))]
use crossbeam_queue::ArrayQueue as Ring;

use super::tsan;

pub struct ArrayQueue<T>(Ring<T>);

impl<T> ArrayQueue<T> {
    /// `capacity` must not be 0.
    pub fn new(capacity: usize) -> Self {
        Self(Ring::new(capacity))
    }

    /// Gives the item back if the queue is full.
    pub fn push(&self, item: T) -> Result<(), T> {
        tsan::release(self);
        self.0.push(item)
    }

    pub fn pop(&self) -> Option<T> {
        self.0.pop().inspect(|_| tsan::acquire(self))
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.len() == 0
    }

    pub fn capacity(&self) -> usize {
        self.0.capacity()
    }
}

#[cfg(loom)]
struct Ring<T> {
    items: super::Mutex<std::collections::VecDeque<T>>,
    capacity: usize,
}

#[cfg(loom)]
impl<T> Ring<T> {
    fn new(capacity: usize) -> Self {
        Self { items: super::Mutex::default(), capacity }
    }

    fn push(&self, item: T) -> Result<(), T> {
        let mut items = self.items.lock();
        if items.len() == self.capacity {
            return Err(item);
        }
        items.push_back(item);
        Ok(())
    }

    fn pop(&self) -> Option<T> {
        self.items.lock().pop_front()
    }

    fn len(&self) -> usize {
        self.items.lock().len()
    }

    fn capacity(&self) -> usize {
        self.capacity
    }
}
