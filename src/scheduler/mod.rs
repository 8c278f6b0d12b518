//! Payload scheduling: queues, batching, resource pools and priorities.
//!
//! `policy` decides everything, and has no lock, clock or callback. The other files are the shell
//! that adds those, one for each handle. Locks nest in one order: a model's, then the arbiter's.
//! Models whose instances need no pool never take the second.

pub mod options;
mod policy;

mod batch;
mod instance;
mod selector;
mod model;
mod registry;
mod transaction;

pub use batch::Batch;
pub use instance::Instance;
pub use model::{Callbacks, Model};
pub use policy::{InstanceStats, ModelStats, PoolStats, Room};
pub use registry::Scheduler;
pub use selector::Selector;

#[cfg(all(test, loom))]
mod loom_tests;
