//! The lock. It is the standard library's, without poisoning: a panic under it must not strand
//! those who wait for it.
//!
//! It is not parking_lot's, which keeps its sleepers in one table for the whole process. A thread's
//! first sleep there allocates, and aborts if the heap has run out. And a `fork` can catch that
//! table locked, which would hang the child on locks that it has made itself.

use std::cell::UnsafeCell;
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

/// The lock comes first, so that it shares a cache line with the first fields of the value.
#[derive(Debug, Default)]
#[repr(C)]
pub struct Mutex<T> {
    raw: RawMutex,
    value: UnsafeCell<T>,
}

// SAFETY: only the thread that holds the lock can reach the value.
unsafe impl<T: Send> Sync for Mutex<T> {}

pub struct MutexGuard<'a, T> {
    value: &'a UnsafeCell<T>,
    _raw: RawGuard<'a>,
}

/// A lock apart from its value, so that a fork can hold locks of all types in one list.
#[derive(Debug, Default)]
pub struct RawMutex(base::Mutex<()>);

pub(super) type RawGuard<'a> = base::MutexGuard<'a, ()>;

impl<T> Mutex<T> {
    #[cfg(not(loom))]
    pub const fn new(value: T) -> Self {
        Self { raw: RawMutex(base::Mutex::new(())), value: UnsafeCell::new(value) }
    }

    #[cfg(loom)]
    pub fn new(value: T) -> Self {
        Self { raw: RawMutex::default(), value: UnsafeCell::new(value) }
    }

    pub fn lock(&self) -> MutexGuard<'_, T> {
        let raw = self.raw.try_lock().unwrap_or_else(|| self.raw.lock_contended());
        tsan::acquire(&self.value);
        MutexGuard { value: &self.value, _raw: raw }
    }

    pub fn raw(&self) -> &RawMutex {
        &self.raw
    }
}

impl RawMutex {
    /// Sleeps at once if the lock is taken.
    pub(super) fn lock(&self) -> RawGuard<'_> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Loom need not explore the tries, since each is the same as a lock that comes later.
    pub(super) fn try_lock(&self) -> Option<RawGuard<'_>> {
        match (!cfg!(loom)).then(|| self.0.try_lock())? {
            Ok(guard) => Some(guard),
            Err(TryLockError::Poisoned(poisoned)) => Some(poisoned.into_inner()),
            Err(TryLockError::WouldBlock) => None,
        }
    }

    #[cold]
    fn lock_contended(&self) -> RawGuard<'_> {
        let mut tries = 0;
        while tries < TRIES_BEFORE_SLEEPING && !cfg!(loom) {
            back_off(&mut tries);
            if let Some(guard) = self.try_lock() {
                return guard;
            }
        }
        self.lock()
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    /// The fields, and so the lock, are released after this.
    fn drop(&mut self) {
        tsan::release(self.value);
    }
}

impl<T> Deref for MutexGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: this guard holds the lock.
        unsafe { &*self.value.get() }
    }
}

impl<T> DerefMut for MutexGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as above.
        unsafe { &mut *self.value.get() }
    }
}
