//! A lock that does not poison: a panic under it must not strand those who wait for it.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

#[cfg(loom)]
use loom::sync as base;
#[cfg(not(loom))]
use parking_lot as base;

use super::tsan;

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
        let guard = self.0.lock();
        #[cfg(loom)]
        let guard = guard.unwrap();
        tsan::acquire::<T>(&*guard);
        MutexGuard(ManuallyDrop::new(guard))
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
