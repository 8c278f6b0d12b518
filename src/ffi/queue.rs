//! The blocking queue
//!
//! Bounded, first in first out, for any number of producers and consumers. An item is any pointer-
//! sized value, NULL too. An accepted item ends exactly once: popped, or given to `on_drop`. No
//! order is promised among blocked callers. Whoever has popped the last item may destroy the queue
//! before that item's push has returned.

use std::ffi::c_void;
use std::ptr::with_exposed_provenance_mut;

use crate::ffi::library::weir_destroy_fn;
use crate::ffi::status::weir_status;
use crate::ffi::support::{
    HostContext, borrow, create, destroy, guard, guard_or, output, read, write_optional,
};
use crate::queue::{OnDrop, Queue};
use crate::sync::Timeout;
use crate::{handle, sized_struct};

pub struct weir_queue;
handle!(weir_queue, Queue, "queue");

/// Takes an item that will never be popped. It runs on the thread that clears the queue, or on the
/// last to leave a destroyed one.
pub type weir_queue_drop_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, item: *mut c_void)>;

/// How to make a queue.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_queue_options {
    pub struct_size: u32,
    /// From 1 to 16,777,216. Room for it, up to 32 bytes each, is allocated at once.
    pub capacity: u32,
    /// May be NULL.
    pub on_drop: weir_queue_drop_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_queue_options, destroy_context);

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
                Box::new(move |item| on_drop(context.pointer(), with_exposed_provenance_mut(item)))
            });
            Queue::new(options.capacity as usize, on_drop)
        };
        create(queue, make, Queue::close)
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
    unsafe { destroy(queue, Queue::close) }
}

/// Adds an item, blocking while the queue is full. WEIR_FULL if the timeout is 0 or less, else
/// WEIR_TIMEOUT; or WEIR_CLOSED. An item that is refused stays the caller's.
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

/// Returns the capacity; 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_capacity(queue: *const weir_queue) -> usize {
    // SAFETY: the header's contract.
    unsafe { guard_or(0, || Ok(borrow(queue)?.capacity())) }
}
