//! The lock. It is the standard library's, without poisoning: a panic under it must not strand
//! those who wait for it.
//!
//! It is not parking_lot's, which keeps its sleepers in one table for the whole process. A thread's
//! first sleep there allocates, and aborts if the heap has run out. And a `fork` can catch that
//! table locked, which would hang the child on locks that it has made itself.

use std::ops::{Deref, DerefMut};
use std::sync::{PoisonError, TryLockError};

#[cfg(loom)]
use loom::sync as base;
#[cfg(not(loom))]
use std::sync as base;

use super::{back_off, tsan};

/// A lock is held for far less time than it takes to sleep and be woken. So a thread that finds it
/// taken first tries this many times, with growing pauses.
const TRIES_BEFORE_SLEEPING: u32 = 12;

#[derive(Debug, Default)]
pub struct Mutex<T>(base::Mutex<T>);

pub struct MutexGuard<'a, T>(base::MutexGuard<'a, T>);

impl<T> Mutex<T> {
    #[cfg(not(loom))]
    pub const fn new(value: T) -> Self {
        Self(base::Mutex::new(value))
    }

    #[cfg(loom)]
    pub fn new(value: T) -> Self {
        Self(base::Mutex::new(value))
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        let guard = self.try_lock().unwrap_or_else(|| self.lock_contended());
        tsan::acquire::<T>(&*guard);
        MutexGuard(guard)
    }

    /// Loom need not explore the tries, since each is the same as a lock that comes later.
    fn try_lock(&self) -> Option<base::MutexGuard<'_, T>> {
        match (!cfg!(loom)).then(|| self.0.try_lock())? {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    #[cold]
    fn lock_contended(&self) -> base::MutexGuard<'_, T> {
        let mut tries = 0;
        while tries < TRIES_BEFORE_SLEEPING && !cfg!(loom) {
            back_off(&mut tries);
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    /// The field, and so the lock, is released after this.
    fn drop(&mut self) {
        tsan::release::<T>(&*self.0);
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.0
    }
}
