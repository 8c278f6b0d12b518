//! Batches
//!
//! A batch may move between threads, but only one at a time may use it.

use std::ffi::c_void;
use std::mem::ManuallyDrop;

use super::handles::weir_batch;
use super::instance::give_batch;
use super::payload::{self, host_pointer, weir_operation, weir_payload};
use crate::error::Result;
use crate::ffi::library::weir_ticket;
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, borrow, guard, guard_or};
use crate::scheduler::{Batch, Instance};
use crate::sized_struct;
use crate::sync::Timeout;

/// What a batch's payloads have in common, and what they add up to.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_batch_info {
    pub struct_size: u32,
    pub operation: weir_operation,
    pub rows: u64,
    pub cost: u64,
    pub key: u64,
    /// The `data` in the options of its instance.
    pub instance_data: *mut c_void,
    /// Boolean: its model has an on_complete, which will get these payloads.
    pub completes_in_order: u32,
    pub reserved: u32,
}
sized_struct!(weir_batch_info, reserved);

/// Returns the number of payloads, or 0 if `batch` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_batch_count(batch: *const weir_batch) -> usize {
    // SAFETY: the header's rules for handles.
    guard_or(0, || Ok(unsafe { borrow(batch) }?.contents().data.len()))
}

/// Returns each payload's `data`, in queue order, or NULL if `batch` is. The batch owns the
/// array, which lasts until a hand-back or the release.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_batch_data(batch: *const weir_batch) -> *const *mut c_void {
    // SAFETY: the header's rules for handles.
    guard_or(std::ptr::null(), || Ok(unsafe { borrow(batch) }?.contents().data.as_ptr().cast()))
}

/// Fills `info`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_batch_get_info(
    batch: *const weir_batch,
    info: *mut weir_batch_info,
) -> weir_status {
    // SAFETY: the header's rules for handles and structs.
    guard(|| unsafe {
        let batch = borrow(batch)?;
        let contents = batch.contents();
        let filled = weir_batch_info {
            struct_size: 0,
            operation: contents.operation as weir_operation,
            rows: contents.rows,
            cost: contents.cost,
            key: contents.key,
            instance_data: host_pointer(batch.instance_data()?),
            completes_in_order: batch.completes_in_order()?.into(),
            reserved: 0,
        };
        support::write(info, filled)
    })
}

/// Fills `payload` with the one at `index`, its defaults filled in. `ticket` may be NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_batch_get_payload(
    batch: *const weir_batch,
    index: usize,
    payload: *mut weir_payload,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, structs and outputs.
    guard(|| unsafe {
        let batch = borrow(batch)?;
        let (found, its_ticket) = batch.payload(index)?;
        let instance = Instance(batch.instance()?.clone());
        let pin = batch.contents().pin.filter(|_| found.chunk.stream == 0);
        let pin = pin.map_or(std::ptr::null_mut(), |_| support::as_raw(&instance));
        support::write(payload, payload::describe(&found, pin))?;
        support::write_optional(ticket, its_ticket);
        Ok(())
    })
}

/// Returns 1 if the payload at `index`, or its stream, was cancelled since the batch started. It
/// returns 0 otherwise, and for a bad argument. This is cheap enough for an inner loop: until a
/// running payload is cancelled, it only reads one counter. The payload still ends with its batch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_batch_is_cancelled(batch: *mut weir_batch, index: usize) -> u32 {
    // SAFETY: the header's rules for handles.
    guard_or(0, || unsafe { borrow(batch) }?.is_cancelled(index).map(u32::from))
}

/// Returns the payloads at `indices`, which must rise, to the head of their queue, with their age
/// and ticket. They do not count against the queue's limits, and their time in the batch does not
/// count against their timeouts. The batch keeps the rest, and must still be released. `costs` is
/// NULL, or has a new cost for each, where 0 keeps the old one.
/// A hand-back is all or nothing: after an error, every payload is still in the batch.
/// Returns WEIR_TOO_LARGE if a new cost could never fit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_batch_hand_back(
    batch: *mut weir_batch,
    indices: *const usize,
    costs: *const u64,
    count: usize,
) -> weir_status {
    // SAFETY: the header's rules for handles and arrays.
    guard(|| unsafe {
        let mut batch = borrow(batch)?;
        let limit = batch.contents().data.len();
        let indices = support::array(indices, count, limit, "indices")?;
        let costs = support::array(costs, if costs.is_null() { 0 } else { count }, limit, "costs")?;
        batch.hand_back(indices, costs)
    })
}

/// Ends the batch's payloads, frees its instance and pools, and frees the handle. It takes NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_batch_release(batch: *mut weir_batch) {
    // SAFETY: the header's rules for handles.
    guard_or((), || unsafe { take_leased(batch) }.map(Batch::release));
}

/// Releases `batch` and dequeues from its instance or selector, which costs less than two calls.
/// Returns what that dequeue would. Only after WEIR_INVALID_ARGUMENT is `batch` still held.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_batch_release_and_dequeue(
    batch: *mut weir_batch,
    timeout_ns: i64,
    next: *mut *mut weir_batch,
) -> weir_status {
    // SAFETY: the header's rules for handles and outputs.
    unsafe {
        give_batch(next, "next", || take_leased(batch)?.release_and_dequeue(Timeout(timeout_ns)))
    }
}

/// A released batch's storage is its model's again, so a second release must not take it.
unsafe fn take_leased(batch: *mut weir_batch) -> Result<Batch> {
    // SAFETY: the header's rules for handles.
    let batch = unsafe { borrow(batch) }?;
    batch.instance()?;
    Ok(ManuallyDrop::into_inner(batch))
}
