//! Every decision of the scheduler, as plain state machines.
//!
//! Events and the time go in. Whom to wake, which payloads have ended and the next deadline come
//! out. A `Dispatcher` is one model: its `Backlog` of payloads, and its instances. The `Arbiter`
//! is shared by all models: it has the `Pools`, and decides whose turn it is.

mod arbiter;
mod arena;
mod backlog;
mod batching;
mod chain;
mod deadlines;
mod dispatcher;
mod entry;
mod lanes;
mod levels;
mod list;
mod pools;

pub use arbiter::Arbiter;
pub use backlog::Taken;
pub use dispatcher::{
    ArbiterAccess, Dispatcher, InstanceId, InstanceStats, Miss, ModelStats, Room,
};
pub use pools::PoolStats;

#[cfg(all(test, not(loom)))]
mod tests;
