//! The standard atomics, reporting their orderings to ThreadSanitizer.
//!
//! A bare [`fence`] is not reported: publish the host's data with `Release` and `Acquire`.

#[cfg(loom)]
use loom::sync::atomic as base;
#[cfg(not(loom))]
use std::sync::atomic as base;

use super::tsan;
use Ordering::{AcqRel, Acquire, Release, SeqCst};
pub use base::{Ordering, fence};

#[inline(always)]
fn reported<A, R>(atomic: &A, order: Ordering, operation: impl FnOnce(&A) -> R) -> R {
    if matches!(order, Release | AcqRel | SeqCst) {
        tsan::release(atomic);
    }
    let result = operation(atomic);
    if matches!(order, Acquire | AcqRel | SeqCst) {
        tsan::acquire(atomic);
    }
    result
}

macro_rules! atomic {
    ($name:ident, $value:ty, $($update:ident),*) => {
        #[derive(Debug, Default)]
        #[repr(transparent)]
        pub struct $name(pub(super) base::$name);

        impl $name {
            #[cfg(not(loom))]
            pub const fn new(value: $value) -> Self {
                Self(base::$name::new(value))
            }

            #[cfg(loom)]
            pub fn new(value: $value) -> Self {
                Self(base::$name::new(value))
            }

            #[inline(always)]
            pub fn load(&self, order: Ordering) -> $value {
                let value = self.0.load(order);
                if matches!(order, Acquire | SeqCst) {
                    tsan::acquire(self);
                }
                value
            }

            #[inline(always)]
            pub fn store(&self, value: $value, order: Ordering) {
                if matches!(order, Release | SeqCst) {
                    tsan::release(self);
                }
                self.0.store(value, order);
            }

            #[inline(always)]
            pub fn compare_exchange(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                reported(&self.0, success, |it| it.compare_exchange(current, new, success, failure))
            }

            #[inline(always)]
            pub fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                reported(&self.0, set, |it| it.fetch_update(set, fetch, update))
            }

            $(
                #[inline(always)]
                pub fn $update(&self, value: $value, order: Ordering) -> $value {
                    reported(&self.0, order, |it| it.$update(value, order))
                }
            )*
        }
    };
    ($($name:ident: $value:ty),*) => {
        $(atomic!(
            $name, $value, swap, fetch_or, fetch_and, fetch_add, fetch_sub, fetch_max, fetch_min
        );)*
    };
}

atomic!(AtomicBool, bool, swap, fetch_or, fetch_and);
atomic!(AtomicU8: u8, AtomicU32: u32, AtomicI32: i32, AtomicU64: u64, AtomicI64: i64);
atomic!(AtomicUsize: usize);
