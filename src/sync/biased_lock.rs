//! A lock that one favoured thread enters with plain stores, and that others take at a high price.
//!
//! While it is biased, the favoured thread raises a flag and checks that the bias still stands.
//! Another thread takes the ordinary lock, revokes the bias, and waits for the flag to fall. A
//! lopsided fence makes sure that one of them sees the other. The bias stays off, and the lock an
//! ordinary one, until the favoured thread asks for it again.

use std::cell::UnsafeCell;
use std::ops::{Deref, DerefMut};

use super::atomic::AtomicBool;
use super::atomic::Ordering::{Acquire, Relaxed, Release};
use super::lopsided::{has_lopsided_fence, heavy_fence, light_fence};
use super::{Arc, SpinLock, back_off, tsan};

/// The two flags lie apart, or the load of one would wait for the store to the other.
#[repr(C)]
pub struct BiasedLock<T> {
    /// Written under `ordinary`.
    is_biased: AtomicBool,
    /// ThreadSanitizer would not see the order that the bias gives, so under it there is none.
    can_bias: bool,
    ordinary: SpinLock<()>,
    value: UnsafeCell<T>,
    is_inside: AtomicBool,
}

// SAFETY: the value is reached only through a guard, and there is one guard at a time.
unsafe impl<T: Send> Sync for BiasedLock<T> {}

/// The one handle that can use the bias.
pub struct Favoured<T>(Arc<BiasedLock<T>>);

struct Guard<T, Proof> {
    value: *mut T,
    _proof: Proof,
}

struct Inside<'a>(&'a AtomicBool);

impl<T> BiasedLock<T> {
    /// If it is biased, this interrupts every running thread of the process.
    pub fn lock(&self) -> impl DerefMut<Target = T> {
        let guard = self.lock_ordinary();
        // Relaxed, on both: the lock orders the writers, and the fence the favoured reader.
        if self.is_biased.load(Relaxed) {
            self.is_biased.store(false, Relaxed);
            // Pairs with the light fence in `try_enter`.
            heavy_fence();
            let mut tries = 0;
            // Acquire: pairs with the Release in the drop of `Inside`.
            while self.is_inside.load(Acquire) {
                back_off(&mut tries);
            }
        }
        guard
    }

    fn lock_ordinary(&self) -> impl DerefMut<Target = T> {
        Guard { value: self.value.get(), _proof: self.ordinary.lock() }
    }
}

impl<T> Favoured<T> {
    /// The first call in a process can take milliseconds.
    pub fn new(value: T) -> Self {
        Self(Arc::new(BiasedLock {
            is_biased: AtomicBool::new(false),
            is_inside: AtomicBool::new(false),
            can_bias: !tsan::is_active() && has_lopsided_fence(),
            ordinary: SpinLock::new(()),
            value: UnsafeCell::new(value),
        }))
    }

    pub fn share(&self) -> Arc<BiasedLock<T>> {
        self.0.clone()
    }

    /// `None` unless it is biased.
    pub fn try_enter(&mut self) -> Option<impl DerefMut<Target = T>> {
        let lock = &*self.0;
        // Relaxed, on both: the fence orders them, and the bias was given under the ordinary lock.
        lock.is_inside.0.store(true, Relaxed);
        let guard = Guard { value: lock.value.get(), _proof: Inside(&lock.is_inside) };
        // Pairs with the heavy fence in `BiasedLock::lock`.
        light_fence();
        if lock.is_biased.0.load(Relaxed) { Some(guard) } else { None }
    }

    /// Takes the ordinary lock, and leaves the bias as it is.
    pub fn lock(&mut self) -> impl DerefMut<Target = T> {
        self.0.lock_ordinary()
    }

    pub fn lock_and_bias(&mut self, is_wanted: bool) -> impl DerefMut<Target = T> {
        let guard = self.0.lock_ordinary();
        // Relaxed: the lock orders it.
        self.0.is_biased.store(is_wanted && self.0.can_bias, Relaxed);
        guard
    }
}

impl Drop for Inside<'_> {
    fn drop(&mut self) {
        // Release: pairs with the Acquire in `BiasedLock::lock`.
        self.0.0.store(false, Release);
    }
}

impl<T, Proof> Deref for Guard<T, Proof> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: a guard is handed out only with the lock, which its proof borrows and holds.
        unsafe { &*self.value }
    }
}

impl<T, Proof> DerefMut for Guard<T, Proof> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`.
        unsafe { &mut *self.value }
    }
}

#[cfg(all(test, loom))]
mod loom_tests {
    use loom::cell::Cell;
    use loom::thread;

    use super::Favoured;

    #[test]
    fn favoured_thread_and_another_exclude_each_other() {
        loom::model(|| {
            let add_one = |count: &Cell<u32>| count.set(count.get() + 1);
            let mut favoured = Favoured::new(Cell::new(0));
            let shared = favoured.share();
            drop(favoured.lock_and_bias(true));
            let other = thread::spawn(move || {
                if favoured.try_enter().map(|count| add_one(&count)).is_none() {
                    add_one(&favoured.lock());
                }
            });
            add_one(&shared.lock());
            other.join().unwrap();
            assert_eq!(shared.lock().get(), 2);
        });
    }
}
