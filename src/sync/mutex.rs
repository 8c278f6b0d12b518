//! A lock that does not poison: a panic under it must not strand those who wait for it.

#[cfg(not(loom))]
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

#[cfg(loom)]
use loom::sync as base;
#[cfg(not(loom))]
use parking_lot as base;

use super::tsan;

/// Most locks are free again by then, so most threads never need the memory.
#[cfg(not(loom))]
const TRIES_BEFORE_REGISTERING: u32 = 16;

#[derive(Debug, Default)]
pub struct Mutex<T>(base::Mutex<T>);

pub struct MutexGuard<'a, T>(ManuallyDrop<base::MutexGuard<'a, T>>);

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
        #[cfg(loom)]
        let guard = self.0.lock().unwrap();
        #[cfg(not(loom))]
        let guard = self.0.try_lock().unwrap_or_else(|| self.lock_contended());
        tsan::acquire::<T>(&*guard);
        MutexGuard(ManuallyDrop::new(guard))
    }

    /// A thread's first sleep on any lock registers it with parking_lot, which aborts the process
    /// if the heap has run out. So a thread sleeps only once it has been registered safely.
    #[cfg(not(loom))]
    #[cold]
    fn lock_contended(&self) -> base::MutexGuard<'_, T> {
        thread_local!(static IS_REGISTERED: Cell<bool> = const { Cell::new(false) });
        let mut tries = 0;
        while !IS_REGISTERED.get() {
            super::back_off(&mut tries);
            if let Some(guard) = self.0.try_lock() {
                return guard;
            }
            if tries >= TRIES_BEFORE_REGISTERING && super::check_heap().is_ok() {
                // A sleep that ends at once is the only way to register.
                base::Condvar::new().wait_for(&mut base::Mutex::new(()).lock(), Default::default());
                IS_REGISTERED.set(true);
            }
        }
        self.0.lock()
    }

    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        let guard = self.0.try_lock();
        #[cfg(loom)]
        let guard = guard.ok();
        guard.inspect(|guard| tsan::acquire::<T>(&**guard)).map(ManuallyDrop::new).map(MutexGuard)
    }
}

impl<T> Drop for MutexGuard<'_, T> {
    fn drop(&mut self) {
        tsan::release::<T>(&**self.0);
        // SAFETY: the field is dropped once, here, and not used again.
        unsafe { ManuallyDrop::drop(&mut self.0) }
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
