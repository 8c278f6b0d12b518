//! Selectors
//!
//! A selector is for a worker that serves several instances, or for an event loop. An instance joins
//! one when it is created. The members share the selector's workers by their priorities.

use std::ffi::c_void;

use super::handles::{weir_batch, weir_scheduler, weir_selector};
use super::instance::give_batch;
use crate::ffi::library::{weir_destroy_fn, weir_ready_fn};
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, HostContext, borrow, guard};
use crate::scheduler::Selector;
use crate::sized_struct;
use crate::sync::Timeout;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_selector_options {
    pub struct_size: u32,
    /// This tells an event loop that a dequeue may succeed. It runs inside any call on the scheduler
    /// or its children, or on one of Weir's threads. If it is set, the members take their turns at
    /// the pools even while nobody is in dequeue.
    pub on_ready: weir_ready_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_selector_options, destroy_context);

/// Creates an empty selector, which the caller owns.
/// Returns WEIR_CLOSED if the scheduler is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_selector_create(
    scheduler: *mut weir_scheduler,
    options: *const weir_selector_options,
    selector: *mut *mut weir_selector,
) -> weir_status {
    // SAFETY: the header's rules for handles, structs, callbacks and outputs.
    unsafe {
        let make = || {
            let it = support::read(options)?;
            let context = HostContext::new(it.context, it.destroy_context);
            let on_ready = it.on_ready.map(|call| Box::new(move || call(context.pointer())) as _);
            Selector::new(&*borrow(scheduler)?, on_ready)
        };
        support::create(selector, make, Selector::close)
    }
}

/// Does what weir_instance_dequeue does, for whichever member can start. weir_batch_get_info says
/// which one that was.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_selector_dequeue(
    selector: *mut weir_selector,
    timeout_ns: i64,
    batch: *mut *mut weir_batch,
) -> weir_status {
    // SAFETY: the header's rules for handles and outputs.
    unsafe { give_batch(batch, "batch", || borrow(selector)?.dequeue(Timeout(timeout_ns))) }
}

/// Ends every dequeue with WEIR_CLOSED, and closes the members with WEIR_ABORT. It does not wait.
/// No worker hears of the ends of the members' streams, so close the members first if one must.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_selector_close(selector: *mut weir_selector) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(selector) }.map(|selector| selector.close()))
}

/// Closes, and frees the handle. The context is destroyed when the last member is gone too.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_selector_destroy(selector: *mut weir_selector) {
    // SAFETY: the header's rules for handles.
    unsafe { support::destroy(selector, Selector::close) }
}
