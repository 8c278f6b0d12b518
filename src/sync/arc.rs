//! Shared ownership whose last drop ThreadSanitizer sees as coming after all the others.

use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::sync as base;

use super::tsan;

/// Pointer-sized and never null, so a C handle can be one.
#[repr(transparent)]
pub struct Arc<T>(ManuallyDrop<base::Arc<Tracked<T>>>);

pub struct Weak<T>(base::Weak<Tracked<T>>);

struct Tracked<T>(T);

impl<T> Drop for Tracked<T> {
    fn drop(&mut self) {
        tsan::acquire(self);
    }
}

impl<T> Arc<T> {
    pub fn new(value: T) -> Self {
        Self(ManuallyDrop::new(base::Arc::new(Tracked(value))))
    }

    pub fn new_cyclic(make: impl FnOnce(Weak<T>) -> T) -> Self {
        Self(ManuallyDrop::new(base::Arc::new_cyclic(|weak| Tracked(make(Weak(weak.clone()))))))
    }

    pub fn downgrade(this: &Self) -> Weak<T> {
        Weak(base::Arc::downgrade(&this.0))
    }

    pub fn ptr_eq(this: &Self, other: &Self) -> bool {
        base::Arc::ptr_eq(&this.0, &other.0)
    }

    /// Keeps the memory until the value is gone, so that it is always a `Weak` that frees it.
    #[cold]
    fn drop_reported(strong: base::Arc<Tracked<T>>) {
        let _memory = Weak(base::Arc::downgrade(&strong));
        tsan::release(base::Arc::as_ptr(&strong));
        drop(strong);
    }
}

impl<T> Drop for Arc<T> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the field is taken once, here, and not used again.
        let strong = unsafe { ManuallyDrop::take(&mut self.0) };
        if tsan::is_active() {
            Self::drop_reported(strong);
        }
    }
}

impl<T> Clone for Arc<T> {
    #[inline]
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T: Default> Default for Arc<T> {
    fn default() -> Self {
        Self::new(T::default())
    }
}

impl<T> Deref for Arc<T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        let Tracked(value) = &**self.0;
        value
    }
}

impl<T> Weak<T> {
    pub fn upgrade(&self) -> Option<Arc<T>> {
        let strong = self.0.upgrade()?;
        Some(Arc(ManuallyDrop::new(strong)))
    }
}

impl<T> Clone for Weak<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<T> Default for Weak<T> {
    fn default() -> Self {
        Self(base::Weak::new())
    }
}

impl<T> Drop for Weak<T> {
    fn drop(&mut self) {
        // Makes the report and the decrement one step, so that whoever frees has seen all reports.
        static ONE_AT_A_TIME: base::Mutex<()> = base::Mutex::new(());
        if tsan::is_active() && !self.0.ptr_eq(&base::Weak::new()) {
            let _turn = ONE_AT_A_TIME.lock();
            tsan::release(self.0.as_ptr());
            tsan::acquire(self.0.as_ptr());
            drop(mem::take(&mut self.0));
        }
    }
}
