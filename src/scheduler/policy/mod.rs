//! Every decision of the scheduler, as plain state machines.
//!
//! Events and the time go in. Whom to wake, which payloads have ended and the next deadline come
//! out. A `Dispatcher` is one model: its `Backlog` of payloads, and its instances. The `Arbiter`
//! is shared by the models that share pools: it has those `Pools`, and decides whose turn
//! it is.

mod arbiter;
mod backlog;
mod batching;
mod deadlines;
mod dispatcher;
mod entry;
mod lanes;
mod ledger;
mod levels;
mod pools;

pub use arbiter::{Arbiter, ClaimId};
pub use backlog::{Drops, Taken};
pub use dispatcher::{
    ArbiterAccess, Dispatcher, Doing, InstanceId, InstanceStats, Miss, ModelStats, Room,
};
pub use ledger::Ledger;
pub use pools::{Pool, PoolStats};

#[cfg(all(test, not(loom)))]
mod tests;
