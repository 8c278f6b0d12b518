//! Which callback this thread is in, since that limits what its requests may do.

use std::cell::Cell;

/// The kind of host code that this thread is running for an allocator.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Inside {
    Nothing,
    /// A retry or a completion. Others wait for it, so its own requests must not wait.
    Callback,
    /// Nor do they reclaim.
    Reclaim,
}

#[cfg(not(loom))]
thread_local!(static INSIDE: Cell<Inside> = const { Cell::new(Inside::Nothing) });
#[cfg(loom)]
loom::thread_local!(static INSIDE: Cell<Inside> = Cell::new(Inside::Nothing));

impl Inside {
    pub fn current() -> Self {
        INSIDE.with(Cell::get)
    }

    pub fn run<R>(self, body: impl FnOnce() -> R) -> R {
        struct Restore(Inside);
        impl Drop for Restore {
            fn drop(&mut self) {
                INSIDE.with(|inside| inside.set(self.0));
            }
        }
        let _restore = Restore(INSIDE.with(|inside| inside.replace(inside.get().max(self))));
        body()
    }
}
