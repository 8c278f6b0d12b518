//! A bounded queue of pointer-sized items, for many producers and consumers.
//!
//! Items pass through a lock-free ring. A caller that finds the ring full or empty spins for a
//! moment. Then it joins a list of waiters under a lock, as a callback wait does at once. While
//! that list is not empty, each push and pop takes the lock afterwards, and makes the waiters'
//! pushes and pops for them. So a queue on which nobody sleeps takes no lock and makes no system
//! call.
//!
//! The queue promises this:
//!
//! - Items leave in the order in which they entered, and each accepted item ends exactly once.
//! - Waiters are served oldest first, although a caller that has not had to wait may pass them.
//! - A consumer that is told "closed" has seen every accepted item.
//! - A push touches nothing after its item is visible, unless it holds a reference. So whoever pops
//!   that item may destroy the queue.
//!
//! | File | Job |
//! |---|---|
//! | `shell` | the handle, the lock and the alarm |
//! | `ring` | the items |
//! | `policy` | the waiters, and who is served next |
//! | `report` | statistics, metrics, the state dump and the trace |

mod policy;
mod report;
mod ring;
mod shell;

pub use policy::Operation;
pub use report::Stats;
pub use shell::{OnDrop, Queue};

#[cfg(test)]
mod tests;
