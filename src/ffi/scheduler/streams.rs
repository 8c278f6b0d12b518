//! Streams
//!
//! A stream is a series of payloads between which a model keeps state, such as the chunks of one
//! client's speech. At its first payload it takes a slot, on the instance that has the most free
//! ones, and it keeps that slot to its end. If no slot is free, it waits in a backlog. Its payloads
//! run in order and one at a time, in batches with those of the instance's other streams.
//!
//! Once a worker has had a payload of a stream, it hears of that stream's end exactly once, and
//! before the slot is used again. It gets either the stream's last payload, or a notice: a batch of
//! WEIR_OPERATION_END_STREAM, which has no payloads and must be released like any other.

use std::ffi::c_char;

use super::handles::{weir_batch, weir_model};
use crate::error::Status;
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, borrow, guard};
use crate::scheduler::Notice;
use crate::scheduler::options::Operation;
use crate::sized_struct;

/// Why a stream has ended without a last payload.
pub type weir_stream_reason = u32;
/// Nothing of it waited or ran for stream_idle_timeout_ns.
pub const WEIR_STREAM_IDLE: weir_stream_reason = 1;
/// The host called weir_model_cancel_stream.
pub const WEIR_STREAM_CANCELLED: weir_stream_reason = 2;
/// Another first payload came with its id. The payloads that it had by then have run.
pub const WEIR_STREAM_RESTARTED: weir_stream_reason = 3;
/// One of its payloads was dropped, or cancelled while it ran. The earlier ones have run. The later
/// ones would have run on the wrong state, so they were dropped with WEIR_INVALID_STATE.
pub const WEIR_STREAM_BROKEN: weir_stream_reason = 4;
/// Its instance, its model or the scheduler was aborted.
pub const WEIR_STREAM_CLOSED: weir_stream_reason = 5;

/// Returns the name of a reason, such as "WEIR_STREAM_IDLE". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn weir_stream_reason_name(reason: weir_stream_reason) -> *const c_char {
    let name = match reason {
        WEIR_STREAM_IDLE => c"WEIR_STREAM_IDLE",
        WEIR_STREAM_CANCELLED => c"WEIR_STREAM_CANCELLED",
        WEIR_STREAM_RESTARTED => c"WEIR_STREAM_RESTARTED",
        WEIR_STREAM_BROKEN => c"WEIR_STREAM_BROKEN",
        WEIR_STREAM_CLOSED => c"WEIR_STREAM_CLOSED",
        _ => c"unknown reason",
    };
    name.as_ptr()
}

/// What a notice says.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_stream_end {
    pub struct_size: u32,
    pub reason: weir_stream_reason,
    pub stream: u64,
    /// This stays the stream's until the notice is released.
    pub slot: usize,
}
sized_struct!(weir_stream_end, slot);

/// Fills `end`. Returns WEIR_INVALID_STATE if the batch is not of WEIR_OPERATION_END_STREAM.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_batch_get_stream_end(
    batch: *const weir_batch,
    end: *mut weir_stream_end,
) -> weir_status {
    // SAFETY: the header's rules for handles and structs.
    guard(|| unsafe {
        let batch = borrow(batch)?;
        if batch.contents().operation != Operation::EndStream {
            return Err(Status::InvalidState.because(c"the batch is not the end of a stream"));
        }
        let Notice { id: stream, slot, reason, .. } = batch.contents().notice;
        let (reason, slot) = (reason as weir_stream_reason, slot as usize);
        support::write(end, weir_stream_end { struct_size: 0, reason, stream, slot })
    })
}

/// Ends a stream, as when its client has gone. on_drop gets its waiting payloads, with
/// WEIR_CANCELLED, before this returns. One that a worker has is cancelled as by weir_model_cancel.
/// Returns WEIR_NOT_FOUND if the model knows no such stream.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_cancel_stream(
    model: *mut weir_model,
    stream: u64,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(model) }?.cancel_stream(stream))
}
