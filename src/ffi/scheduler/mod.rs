//! The scheduler
//!
//! Request threads enqueue payloads on a model. Workers dequeue batches for one of the model's
//! instances, run them, and release them. The threads are the host's. Instances that need the same
//! pool take turns, by priority.
//!
//! A refused payload stays the caller's. An accepted one ends exactly once: in a batch that is
//! released, or in the model's on_drop. Until a worker has it in hand, it can expire, can be
//! cancelled, and counts against the queue limits.

pub mod handles;
pub mod pools;
pub mod payload;
pub mod model_options;
pub mod model;
pub mod instance;
pub mod selector;
pub mod batch;
pub mod streams;
pub mod waits;

use crate::scheduler::options::UNLIMITED;

fn or_unlimited(limit: u64) -> u64 {
    if limit == 0 { UNLIMITED } else { limit }
}
