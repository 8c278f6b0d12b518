//! The generator
//!
//! It schedules a language model's tokens and its KV cache. Request threads submit sequences. The
//! engine's thread takes a step, runs it as one forward pass, answers with the tokens that it
//! sampled, and releases it. Weights, tensors, sampling and tokenising stay the engine's.
//!
//! A refused sequence stays the caller's. An accepted one ends exactly once. If it has been in a
//! step, it ends in the endings of a later step, so the engine frees its state on its own thread.
//! Otherwise it ends in on_drop. A full cache ends nothing.

pub mod options;
pub mod sequence;
pub mod step;
pub mod calls;
pub mod stats;

use std::ffi::c_void;

use super::status::{WEIR_OK, weir_status};
use crate::error::Status;

fn host_pointer(data: usize) -> *mut c_void {
    std::ptr::with_exposed_provenance_mut(data)
}

fn reason_code(reason: Option<Status>) -> weir_status {
    reason.map_or(WEIR_OK, |status| status as weir_status)
}
