//! A lock for holds that are nearly always short, but may be long or much wanted.
//!
//! It is cheaper than a `Mutex`, since unlocking is a plain store and wakes nobody. A contender spins
//! for as long as a usual hold lasts. After that it queues at a turnstile, so that one thread polls
//! and all others sleep. Under loom it is a `Mutex`.

#[cfg(loom)]
pub use super::{Mutex as SpinLock, MutexGuard as SpinGuard};
#[cfg(not(loom))]
pub use polled::{SpinGuard, SpinLock};

#[cfg(not(loom))]
mod polled {
    use std::cell::UnsafeCell;
    use std::hint::spin_loop;
    use std::ops::{Deref, DerefMut};

    use crate::sync::atomic::AtomicBool;
    use crate::sync::atomic::Ordering::{Acquire, Relaxed, Release};
    use crate::sync::{Mutex, back_off};

    /// Each look takes the line from the holder, so they are about 100 ns apart, for 2 µs in all.
    const LOOKS: u32 = 20;
    const PAUSES: u32 = 4;
    const PAUSES_IN_STREAM: u32 = 64;
    /// Where `back_off` has stopped spinning.
    const FIRST_YIELD: u32 = 8;

    #[repr(C)]
    pub struct SpinLock<T> {
        locked: AtomicBool,
        turnstile: Mutex<()>,
        value: UnsafeCell<T>,
    }

    // SAFETY: the value is reached only through a guard, and there is one guard at a time.
    unsafe impl<T: Send> Sync for SpinLock<T> {}

    /// The marker keeps it on its thread, as `Sync` above assumes.
    pub struct SpinGuard<'a, T>(&'a SpinLock<T>, std::marker::PhantomData<*mut T>);

    impl<T> SpinLock<T> {
        pub const fn new(value: T) -> Self {
            let (locked, turnstile) = (AtomicBool::new(false), Mutex::new(()));
            Self { locked, turnstile, value: UnsafeCell::new(value) }
        }

        pub fn lock(&self) -> SpinGuard<'_, T> {
            if !try_lock(&self.locked) {
                contend(&self.locked, &self.turnstile);
            }
            SpinGuard(self, std::marker::PhantomData)
        }

        /// For one of several threads that each take it again and again. A contender first stays
        /// away for a while, so that the holder has many turns before the line changes cores.
        pub fn lock_in_stream(&self) -> SpinGuard<'_, T> {
            if !try_lock(&self.locked) {
                (0..PAUSES_IN_STREAM).for_each(|_| spin_loop());
                contend(&self.locked, &self.turnstile);
            }
            SpinGuard(self, std::marker::PhantomData)
        }
    }

    fn try_lock(locked: &AtomicBool) -> bool {
        // Acquire: pairs with the Release in the guard's drop.
        !locked.swap(true, Acquire)
    }

    #[cold]
    fn contend(locked: &AtomicBool, turnstile: &Mutex<()>) {
        // Relaxed: only a hint that trying is worth the holder's cache line.
        let look = || !locked.load(Relaxed) && try_lock(locked);
        for _ in 0..LOOKS {
            (0..PAUSES).for_each(|_| spin_loop());
            if look() {
                return;
            }
        }
        let (_turn, mut tries) = (turnstile.lock(), FIRST_YIELD);
        while !look() {
            back_off(&mut tries);
        }
    }

    impl<T> SpinGuard<'_, T> {
        /// A drop that is sure to be inlined.
        pub fn unlock(self) {
            std::mem::ManuallyDrop::new(self).open();
        }

        fn open(&self) {
            // Release: pairs with the Acquire in `try_lock`.
            self.0.locked.store(false, Release);
        }
    }

    impl<T> Drop for SpinGuard<'_, T> {
        fn drop(&mut self) {
            self.open();
        }
    }

    impl<T> Deref for SpinGuard<'_, T> {
        type Target = T;

        fn deref(&self) -> &T {
            // SAFETY: this guard holds the lock.
            unsafe { &*self.0.value.get() }
        }
    }

    impl<T> DerefMut for SpinGuard<'_, T> {
        fn deref_mut(&mut self) -> &mut T {
            // SAFETY: as for `deref`.
            unsafe { &mut *self.0.value.get() }
        }
    }
}

#[cfg(loom)]
impl<T> SpinLock<T> {
    pub fn lock_in_stream(&self) -> SpinGuard<'_, T> {
        self.lock()
    }
}

#[cfg(loom)]
impl<T> SpinGuard<'_, T> {
    pub fn unlock(self) {}
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::SpinLock;

    #[test]
    fn long_holds_exclude_a_crowd_and_let_all_through() {
        let count = SpinLock::new(0);
        std::thread::scope(|scope| {
            for _ in 0..8 {
                scope.spawn(|| {
                    for _ in 0..50 {
                        let mut count = count.lock();
                        let seen = *count;
                        std::thread::sleep(std::time::Duration::from_micros(20));
                        *count = seen + 1;
                    }
                });
            }
        });
        assert_eq!(*count.lock(), 400);
    }
}
