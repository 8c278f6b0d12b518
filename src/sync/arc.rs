//! Shared ownership whose last drop ThreadSanitizer sees as coming after all the others.

use std::mem::{self, ManuallyDrop};
use std::ops::Deref;
use std::sync as base;

use super::{global, tsan};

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
}

impl<T> Drop for Arc<T> {
    fn drop(&mut self) {
        // SAFETY: the field is taken once, here, and not used again.
        let strong = unsafe { ManuallyDrop::take(&mut self.0) };
        if tsan::is_active() {
            drop_reported(strong);
        }
    }
}

impl<T> Clone for Arc<T> {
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
        if tsan::is_active() && !self.0.ptr_eq(&base::Weak::new()) {
            let weak = mem::take(&mut self.0);
            drop_weak_reported(weak);
        }
    }
}

/// Lets the two functions below serve every type with one copy of their code.
trait Anything {}

impl<T> Anything for T {}

/// Keeps the memory until the value is gone, so that it is always a weak reference that frees it.
#[cold]
fn drop_reported(strong: base::Arc<dyn Anything + '_>) {
    let memory = base::Arc::downgrade(&strong);
    tsan::release(memory.as_ptr().cast::<()>());
    drop(strong);
    drop_weak_reported(memory);
}

#[cold]
fn drop_weak_reported(weak: base::Weak<dyn Anything + '_>) {
    // Makes the report and the decrement one step, so that whoever frees has seen all reports.
    static ONE_AT_A_TIME: global::Mutex<()> = global::Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock_unreported();
    tsan::release(weak.as_ptr().cast::<()>());
    tsan::acquire(weak.as_ptr().cast::<()>());
    drop(weak);
}
