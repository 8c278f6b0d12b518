//! Which of an allocator's callbacks this thread is in, since that limits what its requests may do.

use std::cell::Cell;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Inside {
    Nothing,
    /// This is the backend during a retry, or a request's `done`. The thread may have the turn, or
    /// the very memory that it would wait for. So its blocking requests do not wait.
    Callback,
    /// Requests from the reclaim callback neither wait nor reclaim again.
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
