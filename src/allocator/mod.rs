//! Allocation that waits for memory to come back, so that a burst is a delay and not a failure.
//!
//! A request makes one attempt without a lock (`quick` or `shell`, against the `ledger`). If that
//! fails it reclaims, and then joins the `line` (`wait`). The line is a state machine with no lock
//! or clock. It gives one waiter at a time a turn to try again, shuts a `gate` on newcomers while
//! its head starves, and picks a victim when every holder is blocked (`deadlock`).
//!
//! A waiter is a blocked thread or a `pending` callback; both run the same steps. The line keeps its
//! `waiters` in an `index`, so that each step takes logarithmic time.

#![allow(clippy::result_large_err, reason = "a failure keeps its text off the heap")]

mod account;
mod api;
mod deadlock;
mod dump;
mod failure;
mod faults;
mod gate;
mod index;
mod inside;
mod ledger;
mod line;
mod owner;
mod owners;
mod pending;
mod quick;
mod request;
mod shell;
mod stats;
mod summary;
mod timeline;
mod wait;
mod waiters;

pub use api::{Allocator, Options};
pub use failure::{Failure, Outcome, Reason};
pub use owner::{Owner, OwnerStats};
pub use quick::Missed;
pub use request::{Block, Need, Request};
pub use stats::Stats;

/// Where the memory comes from. No method is called under a lock.
pub trait Backend: Send + Sync + 'static {
    /// Tries once, without waiting for memory. On failure it may say why in `reason`.
    fn allocate(&self, need: Need, reason: &mut Reason) -> Result<Block, Refusal>;

    fn free(&self, block: Block, need: Need);

    fn can_reclaim(&self) -> bool {
        false
    }

    /// Tries to free `wanted` bytes, and returns how many it freed.
    fn reclaim(&self, _wanted: usize) -> usize {
        0
    }
}

/// Why a backend gave no block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refusal {
    OutOfMemory,
    /// Waiting would not help.
    Broken,
}

#[cfg(all(test, not(loom)))]
mod line_tests;
#[cfg(all(test, loom))]
mod loom_tests;
#[cfg(all(test, not(loom)))]
mod panic_tests;
