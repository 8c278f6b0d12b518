//! The blocking queue
//!
//! Bounded, first in first out, for any number of producers and consumers. An item is any pointer-
//! sized value, NULL too. An accepted item ends exactly once: popped, or given to `on_drop`. No
//! order is promised among blocked callers. Whoever has popped the last item may destroy the queue
//! before that item's push has returned.

use std::ffi::{c_char, c_void};
use std::ptr::with_exposed_provenance_mut;

use crate::ffi::library::{weir_destroy_fn, weir_drop_fn};
use crate::ffi::status::weir_status;
use crate::ffi::support::{
    HostContext, borrow, create, destroy, guard, guard_or, optional_text, output, read, write,
    write_optional,
};
use crate::ffi::values::weir_histogram;
use crate::queue::{OnDrop, Queue};
use crate::sync::Timeout;
use crate::{handle, sized_struct};

/// A bounded queue.
pub struct weir_queue;
handle!(weir_queue, Queue, "queue");

/// How to make a queue.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_queue_options {
    pub struct_size: u32,
    /// From 1 to 16,777,216. Room for it, up to 32 bytes each and 2 KiB more, is allocated at once.
    pub capacity: u32,
    /// For metrics, traces and the state dump. Default: "queue".
    pub name: *const c_char,
    /// Takes each item that will never be popped: with WEIR_CANCELLED on the thread that clears the
    /// queue, or with WEIR_CLOSED on the last to leave a destroyed one. May be NULL.
    pub on_drop: weir_drop_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_queue_options, destroy_context);

/// A queue's figures.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_queue_stats {
    pub struct_size: u32,
    /// Queued now.
    pub items: u64,
    pub capacity: u64,
    /// Callers that sleep now. One that has only just begun to wait is not counted yet.
    pub blocked_pushers: u64,
    pub blocked_poppers: u64,
    /// The rest are totals since creation. Items that were accepted, popped, and cleared.
    pub pushed: u64,
    pub popped: u64,
    pub dropped: u64,
    /// Pushes that ended with WEIR_FULL.
    pub refused: u64,
    /// For how long callers slept, of those who did.
    pub push_wait_ns: weir_histogram,
    pub pop_wait_ns: weir_histogram,
}
sized_struct!(weir_queue_stats, pop_wait_ns);

/// Makes a queue, which the caller owns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_create(
    options: *const weir_queue_options,
    queue: *mut *mut weir_queue,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let options = read(options)?;
            let context = HostContext::new(options.context, options.destroy_context);
            let on_drop = options.on_drop.map(|on_drop| -> OnDrop {
                Box::new(move |item, reason| {
                    on_drop(
                        context.pointer(),
                        with_exposed_provenance_mut(item),
                        reason as weir_status,
                    )
                })
            });
            Queue::new(optional_text(options.name, "name")?, options.capacity as usize, on_drop)
        };
        create(queue, make, Queue::retire)
    }
}

/// Refuses further pushes, blocked ones too. What is queued can still be popped; after that, pops
/// get WEIR_CLOSED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_close(queue: *mut weir_queue) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { guard(|| borrow(queue).map(|it| it.close())) }
}

/// Closes the queue, gives what is left in it to `on_drop`, and frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_destroy(queue: *mut weir_queue) {
    // SAFETY: the header's contract.
    unsafe { destroy(queue, Queue::retire) }
}

/// Adds an item, blocking while the queue is full. WEIR_FULL if it finds no room in time, or
/// WEIR_CLOSED. An item that is refused stays the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_push(
    queue: *mut weir_queue,
    item: *mut c_void,
    timeout_ns: i64,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { guard(|| borrow(queue)?.push(item.expose_provenance(), Timeout(timeout_ns))) }
}

/// Takes the oldest item, blocking while the queue is empty. WEIR_TIMEOUT, or WEIR_CLOSED once it
/// is both closed and empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_pop(
    queue: *mut weir_queue,
    timeout_ns: i64,
    item: *mut *mut c_void,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        guard(|| {
            let item = output(item, "item")?;
            item.write(with_exposed_provenance_mut(borrow(queue)?.pop(Timeout(timeout_ns))?));
            Ok(())
        })
    }
}

/// Gives the oldest items to `on_drop`, as many as were queued when it began, and wakes blocked
/// pushers. `*count`, unless NULL, is how many.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_clear(
    queue: *mut weir_queue,
    count: *mut usize,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { guard(|| borrow(queue).map(|it| write_optional(count, it.clear()))) }
}

/// Returns how many items are queued; 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_size(queue: *const weir_queue) -> usize {
    // SAFETY: the header's contract.
    unsafe { guard_or(0, || Ok(borrow(queue)?.size())) }
}

/// Fills `stats`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_get_stats(
    queue: *const weir_queue,
    stats: *mut weir_queue_stats,
) -> weir_status {
    guard(|| {
        // SAFETY: the header's contract.
        let now = unsafe { borrow(queue) }?.stats();
        let filled = weir_queue_stats {
            struct_size: 0,
            items: now.items,
            capacity: now.capacity,
            blocked_pushers: now.pushers.sleepers,
            blocked_poppers: now.poppers.sleepers,
            pushed: now.pushed,
            popped: now.popped,
            dropped: now.dropped,
            refused: now.refused,
            push_wait_ns: (&now.pushers.sleeps).into(),
            pop_wait_ns: (&now.poppers.sleeps).into(),
        };
        // SAFETY: the header's contract.
        unsafe { write(stats, filled) }
    })
}
