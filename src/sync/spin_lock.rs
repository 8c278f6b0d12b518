//! A lock for a few instructions' work, cheaper than a `Mutex`: unlocking is a plain store.
//!
//! Nobody is woken, so a contender polls. Under loom it is a `Mutex`.

#[cfg(loom)]
pub use super::Mutex as SpinLock;
#[cfg(not(loom))]
pub use polled::SpinLock;

#[cfg(not(loom))]
mod polled {
    use std::cell::UnsafeCell;
    use std::ops::{Deref, DerefMut};

    use crate::sync::atomic::AtomicBool;
    use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
    use crate::sync::back_off;

    /// Skips the shortest pauses, so that the holder can take the lock again while it has the line.
    const FIRST_TRY: u32 = 5;

    pub struct SpinLock<T> {
        locked: AtomicBool,
        value: UnsafeCell<T>,
    }

    // SAFETY: the value is reached only through a guard, and there is one guard at a time.
    unsafe impl<T: Send> Sync for SpinLock<T> {}

    pub struct SpinGuard<'a, T> {
        locked: &'a AtomicBool,
        value: *mut T,
    }

    impl<T> SpinLock<T> {
        pub const fn new(value: T) -> Self {
            Self { locked: AtomicBool::new(false), value: UnsafeCell::new(value) }
        }

        #[inline(always)]
        pub fn lock(&self) -> SpinGuard<'_, T> {
            if !self.try_lock() {
                self.contend();
            }
            SpinGuard { locked: &self.locked, value: self.value.get() }
        }

        #[inline(always)]
        fn try_lock(&self) -> bool {
            // Acquire: pairs with the Release in the guard's drop.
            !self.locked.swap(true, Acquire)
        }

        #[cold]
        fn contend(&self) {
            let mut tries = FIRST_TRY;
            loop {
                back_off(&mut tries);
                // Relaxed: only a hint that trying is worth the holder's cache line.
                if !self.locked.load(Relaxed) && self.try_lock() {
                    return;
                }
            }
        }
    }

    impl<T> Drop for SpinGuard<'_, T> {
        #[inline(always)]
        fn drop(&mut self) {
            // Release: pairs with the Acquire in `try_lock`.
            self.locked.store(false, Release);
        }
    }

    impl<T> Deref for SpinGuard<'_, T> {
        type Target = T;

        #[inline(always)]
        fn deref(&self) -> &T {
            // SAFETY: this guard holds the lock, and the value lives as long as the flag.
            unsafe { &*self.value }
        }
    }

    impl<T> DerefMut for SpinGuard<'_, T> {
        #[inline(always)]
        fn deref_mut(&mut self) -> &mut T {
            // SAFETY: as for `deref`.
            unsafe { &mut *self.value }
        }
    }
}
