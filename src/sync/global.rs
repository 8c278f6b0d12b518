//! Primitives for a `static`. These are never loom's, which cannot outlive one run of a model.

#[cfg(not(loom))]
pub use super::{Mutex, MutexGuard, atomic::AtomicU32};
#[cfg(loom)]
pub use std::sync::{MutexGuard, atomic::AtomicU32};

#[cfg(loom)]
#[derive(Default)]
pub struct Mutex<T>(std::sync::Mutex<T>);

#[cfg(loom)]
impl<T> Mutex<T> {
    pub const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
