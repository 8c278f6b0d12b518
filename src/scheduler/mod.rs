//! Payload scheduling: queues, batching, resource pools and priorities.
//!
//! `policy` decides everything, and has no lock, clock or callback. The other files are the shell
//! that adds those. Each model has a lock, and so has each `group` of models that share pools. A
//! call is a `transaction`, or in the commonest case a `shortcut`.
//!
//! The `directory` of pools is locked first, then a group, then a model. A thread that has a model
//! only ever tries the group's lock, so an enqueue never waits for another model's granting.

pub mod options;
mod policy;

mod batch;
mod directory;
mod group;
mod instance;
mod selector;
mod model;
mod observe;
mod outcomes;
mod pace;
mod port;
mod registry;
mod shortcut;
mod transaction;

pub use batch::Batch;
pub use instance::Instance;
pub use model::{Callbacks, Model};
pub use policy::{InstanceStats, ModelStats, PoolStats, Room};
pub use registry::Scheduler;
pub use selector::Selector;

#[cfg(test)]
mod fixture;
#[cfg(all(test, not(loom)))]
mod panic_tests;

#[cfg(all(test, loom))]
mod loom_tests;
