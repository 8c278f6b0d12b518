//! A dispatcher is one model: its queue, its instances, and which of them is offered which work.
//!
//! Work is never assigned ahead of time. An *offer* only wakes a worker or asks the arbiter for
//! pools, and the batch is formed when the worker takes it. Until then its payloads can expire or
//! be cancelled, late arrivals can join, and any other instance can take them.
//!
//! Follow any series of changes with [`Dispatcher::react`], which brings the offers in line.
//!
//! | File | Job |
//! |---|---|
//! | `state` | the [`Dispatcher`] itself, and a caller's side of it: enqueue |
//! | `instances` | the instances, and the lists of those that are idle or have an offer |
//! | `slots`, `streams` | an instance's slots, and moving streams through them |
//! | `offers` | making and retracting offers |
//! | `batches` | a worker's side: taking, handing back and releasing |
//! | `lifecycle` | adding, changing and closing |
//! | `queries` | what the host can ask |

mod batches;
mod instances;
mod lifecycle;
mod offers;
mod queries;
mod slots;
mod state;
mod streams;

pub use batches::Miss;
pub use queries::{InstanceStats, InstanceView, ModelStats, Room};
pub use state::{ArbiterAccess, Dispatcher};
