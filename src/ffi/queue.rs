//! The blocking queue
//!
//! The queue is bounded and first in, first out, for any number of producers and consumers. An item
//! is any pointer-sized value, NULL too. An accepted item ends exactly once: it is popped, or given
//! to `on_drop`. Whoever has popped the last item may destroy the queue before that item's push has
//! returned.
//!
//! Sleeping threads and callback waits are served oldest first, although a blocking call that need
//! not sleep may pass them. Each side can have 1,048,576 waits, and the next is WEIR_FULL. The
//! callback forms follow the same rules as those of the barriers.

use std::ffi::{c_char, c_void};
use std::ptr::with_exposed_provenance_mut;

use crate::error::Result;
use crate::ffi::library::{weir_destroy_fn, weir_drop_fn, weir_ticket};
use crate::ffi::status::weir_status;
use crate::ffi::support::{
    HostContext, borrow, create, destroy, guard, guard_or, optional_text, output, read, required,
    status_code, write, write_optional,
};
use crate::ffi::values::weir_histogram;
use crate::queue::{OnDrop, Operation, Queue};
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
    /// From 1 to 16,777,216. Creation allocates up to 32 bytes for each item that fits.
    pub capacity: u32,
    /// Metrics, traces and the state dump show this name. NULL means "queue".
    pub name: *const c_char,
    /// Takes each item that will never be popped. It gets WEIR_CANCELLED on the thread that clears
    /// the queue, or WEIR_CLOSED on the last thread to leave a destroyed one. It may be NULL.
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
    /// The items that are queued now.
    pub items: u64,
    pub capacity: u64,
    /// The threads that sleep now, and the callbacks that wait. A thread that spins is not counted.
    pub blocked_pushers: u64,
    pub blocked_poppers: u64,
    /// The rest are totals since creation. These count the items accepted, popped and cleared.
    pub pushed: u64,
    pub popped: u64,
    pub dropped: u64,
    /// The pushes that found no room in time.
    pub refused: u64,
    /// How long threads slept and callbacks waited. A call that did neither is not counted.
    pub push_wait_ns: weir_histogram,
    pub pop_wait_ns: weir_histogram,
}
sized_struct!(weir_queue_stats, pop_wait_ns);

/// Completes a push or a pop with what its blocking form would give. `item` is now the callback's:
/// it is the item that a pop has taken, or that a push could not add. Otherwise it is NULL.
pub type weir_item_fn = Option<
    unsafe extern "C-unwind" fn(context: *mut c_void, status: weir_status, item: *mut c_void),
>;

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

/// Adds an item, and blocks while the queue is full. It returns WEIR_FULL if it finds no room in
/// time, and WEIR_CLOSED after a close. An item that is refused stays the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_push(
    queue: *mut weir_queue,
    item: *mut c_void,
    timeout_ns: i64,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { guard(|| borrow(queue)?.push(item.expose_provenance(), Timeout(timeout_ns))) }
}

/// The callback form of weir_queue_push. Such pushes add their items in the order of the calls. If
/// the call itself fails, the item stays the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_push_async(
    queue: *mut weir_queue,
    item: *mut c_void,
    timeout_ns: i64,
    done: weir_item_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    let push = Operation::Push(item.expose_provenance());
    // SAFETY: the header's contract.
    unsafe { begin(queue, push, timeout_ns, done, context, ticket) }
}

/// Takes the oldest item, and blocks while the queue is empty. It returns WEIR_TIMEOUT if no item
/// comes in time, and WEIR_CLOSED once the queue is both closed and empty.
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

/// The callback form of weir_queue_pop.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_pop_async(
    queue: *mut weir_queue,
    timeout_ns: i64,
    done: weir_item_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { begin(queue, Operation::Pop, timeout_ns, done, context, ticket) }
}

/// Ends a callback wait with WEIR_CANCELLED, so that it neither adds nor takes an item. It returns
/// WEIR_NOT_FOUND if the wait has ended already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_queue_cancel(
    queue: *mut weir_queue,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { guard(|| borrow(queue)?.cancel(ticket)) }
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

/// Returns how many items are queued, or 0 if `queue` is NULL.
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
        let [pushers, poppers] = &now.sides;
        let filled = weir_queue_stats {
            struct_size: 0,
            items: now.items,
            capacity: now.capacity,
            blocked_pushers: pushers.blocked,
            blocked_poppers: poppers.blocked,
            pushed: now.pushed,
            popped: now.popped,
            dropped: now.dropped,
            refused: now.refused,
            push_wait_ns: (&pushers.wait_times).into(),
            pop_wait_ns: (&poppers.wait_times).into(),
        };
        // SAFETY: the header's contract.
        unsafe { write(stats, filled) }
    })
}

/// The body of both callback forms.
///
/// # Safety
/// The arguments are those of the C function, and keep the header's contract.
unsafe fn begin(
    queue: *mut weir_queue,
    operation: Operation,
    timeout_ns: i64,
    done: weir_item_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the caller's promise.
    guard(|| unsafe {
        let (done, context) = (required(done, "done")?, HostContext::new(context, None));
        let tell = move |outcome: Result<usize>| {
            let item = match (operation, &outcome) {
                (Operation::Pop, &Ok(item)) | (Operation::Push(item), Err(_)) => item,
                _ => 0,
            };
            done(
                context.pointer(),
                status_code(outcome.map(drop)),
                with_exposed_provenance_mut(item),
            );
        };
        borrow(queue)?.begin(operation, Timeout(timeout_ns), |id| write_optional(ticket, id), tell)
    })
}
