//! A shared object that many threads can hold at once without sharing a reference count's cache line.

use std::ops::Deref;

use super::{Arc, OwnLine};

const SHARDS: usize = 16;

/// `T` is itself a reference, such as an `Arc`. This is one pointer, so a C handle can be one.
#[derive(Clone)]
pub struct Sharded<T>(Arc<[Arc<OwnLine<T>>; SHARDS]>);

impl<T: Clone> Sharded<T> {
    pub fn new(object: T) -> Self {
        Self(Arc::new(std::array::from_fn(|_| Arc::new(OwnLine(object.clone())))))
    }

    /// Keeps the object alive. Threads with neighbouring keys use different counts.
    pub fn hold(&self, key: u64) -> Arc<OwnLine<T>> {
        self.0[key as usize % SHARDS].clone()
    }
}

impl<T> Deref for Sharded<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0[0].0
    }
}
