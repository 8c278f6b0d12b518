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
pub mod instance_set;
pub mod batch;

use crate::bail;
use crate::error::Result;
use crate::ffi::library::{WEIR_ABORT, WEIR_DRAIN, weir_close_mode};
use crate::scheduler::options::{CloseMode, UNLIMITED};

fn close_mode(mode: weir_close_mode) -> Result<CloseMode> {
    match mode {
        WEIR_DRAIN => Ok(CloseMode::Drain),
        WEIR_ABORT => Ok(CloseMode::Abort),
        _ => bail!(InvalidArgument, "mode is {mode}, but must be WEIR_DRAIN or WEIR_ABORT"),
    }
}

fn or_unlimited(limit: u64) -> u64 {
    if limit == 0 { UNLIMITED } else { limit }
}
