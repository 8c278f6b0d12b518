//! The payload scheduler: queues, batching, resource pools, priorities, streams, tenants and
//! deadlines.
//!
//! A host enqueues payloads on a [`Model`], and its workers dequeue them as a [`Batch`] from an
//! [`Instance`] or a [`Selector`]. Every accepted payload ends exactly once, in a released batch or
//! in the model's drop callback.
//!
//! `policy` makes every decision, and has no lock, clock or callback. The other files are the shell
//! that adds those. Each call is one `transaction`: it locks the model, asks the policy, unlocks,
//! and only then wakes workers and runs callbacks. If the policy asks for pools, the scheduler's
//! arbiter is locked too, after the model. A selector's lock comes last of all.
//!
//! Every wait has a form that ends in a callback. A call runs such a callback only if its own thread
//! began the wait, and leaves the others to Weir's threads, so a slow one holds up nobody else.
//!
//! Each file imports only from those above it:
//!
//! | File | Job |
//! |---|---|
//! | `options` | what a host can set, and the limits on it |
//! | `policy/` | the decisions |
//! | `dequeues` | how a dequeue waits, on a thread or by a callback |
//! | `waker` | how an instance's worker is woken |
//! | `state` | what the handles point to |
//! | `report/` | metrics, the dump and the trace |
//! | `waiters` | the calls that wait for room in the queue, or for a close |
//! | `outcomes` | running the host's callbacks for payloads that have ended |
//! | `transaction` | the one way to change a model or the arbiter |
//! | `closing`, `worker` | the steps of a close, and of a dequeue and a release |
//! | `root`, `model`, `batch`, `instance`, `selector` | the handles |

pub mod options;
mod policy;

mod dequeues;
mod waker;
mod state;
mod report;
mod waiters;
mod outcomes;
mod transaction;
mod closing;
mod worker;

mod root;
mod model;
mod batch;
mod instance;
mod selector;

pub use batch::Batch;
pub use instance::Instance;
pub use model::Model;
pub use policy::{InstanceStats, ModelStats, Notice, PoolStats, Room};
pub use root::Scheduler;
pub use selector::Selector;
pub use state::Callbacks;

#[cfg(test)]
mod tests;
