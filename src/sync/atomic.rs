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

fn before<A>(atomic: &A, order: Ordering) {
    if matches!(order, Release | AcqRel | SeqCst) {
        tsan::release(atomic);
    }
}

fn after<A, R>(atomic: &A, order: Ordering, result: R) -> R {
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

            pub fn load(&self, order: Ordering) -> $value {
                after(self, order, self.0.load(order))
            }

            pub fn store(&self, value: $value, order: Ordering) {
                before(self, order);
                self.0.store(value, order);
            }

            pub fn compare_exchange(
                &self,
                current: $value,
                new: $value,
                success: Ordering,
                failure: Ordering,
            ) -> Result<$value, $value> {
                before(self, success);
                after(self, success, self.0.compare_exchange(current, new, success, failure))
            }

            pub fn fetch_update(
                &self,
                set: Ordering,
                fetch: Ordering,
                update: impl FnMut($value) -> Option<$value>,
            ) -> Result<$value, $value> {
                before(self, set);
                after(self, set, self.0.fetch_update(set, fetch, update))
            }

            $(
                pub fn $update(&self, value: $value, order: Ordering) -> $value {
                    before(self, order);
                    after(self, order, self.0.$update(value, order))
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
