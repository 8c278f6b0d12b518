//! A value that is made at its first use, by whichever thread comes first.

use std::sync as base;

use super::tsan;

/// The standard library's, but ThreadSanitizer hears that each use comes after the making.
pub struct OnceLock<T>(base::OnceLock<T>);

impl<T> OnceLock<T> {
    #[allow(clippy::new_without_default, reason = "nothing derives it")]
    pub const fn new() -> Self {
        Self(base::OnceLock::new())
    }

    pub fn get(&self) -> Option<&T> {
        self.0.get().inspect(|_| tsan::acquire(self))
    }

    pub fn get_or_init(&self, make: impl FnOnce() -> T) -> &T {
        let value = self.0.get_or_init(|| {
            let value = make();
            tsan::release(self);
            value
        });
        tsan::acquire(self);
        value
    }
}
