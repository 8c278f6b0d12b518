//! The scheduler's waits, as callbacks
//!
//! Each function here starts the same wait as the one without `_async`, and holds no thread. If it
//! returns WEIR_OK, `done` runs exactly once, perhaps before the function returns. It gets the status
//! that the blocking form would return, and weir_last_error() has the message.
//!
//! If the thread that started a wait also makes the call that ends it, `done` runs in that call.
//! Otherwise it runs on one of Weir's threads. So a slow `done` holds up no other thread's call, and
//! no timeout. Callbacks that end together run one after another, so pass a batch on to whatever
//! runs it. Those that a callback causes on its own thread run once it returns, or blocks in Weir.
//!
//! `*ticket`, unless NULL, names the wait, and is written before `done` can run. The `cancel` of the
//! same object ends that wait with WEIR_CANCELLED, or returns WEIR_NOT_FOUND if `done` has run or is
//! about to. Neither a cancel nor a timeout stops a close. A close does not wait for any `done`.

use std::ffi::c_void;

use super::handles::{weir_batch, weir_instance, weir_model, weir_scheduler, weir_selector};
use super::payload::{self, weir_payload};
use crate::error::Result;
use crate::ffi::library::{close_mode, weir_close_mode, weir_ticket};
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, HostContext, borrow, guard, required, status_code};
use crate::scheduler::Batch;
use crate::sync::Timeout;

/// Completes an enqueue. With WEIR_OK, `ticket` is that of the payload, which may have ended by now.
/// With any other status it is 0, and the payload is the host's again.
pub type weir_enqueue_fn = Option<
    unsafe extern "C-unwind" fn(context: *mut c_void, status: weir_status, ticket: weir_ticket),
>;

/// Completes a dequeue. With WEIR_OK, the host must release `batch`. Otherwise that is NULL.
pub type weir_dequeue_fn = Option<
    unsafe extern "C-unwind" fn(context: *mut c_void, status: weir_status, batch: *mut weir_batch),
>;

/// Completes a close.
pub type weir_close_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, status: weir_status)>;

/// Enqueues of both forms get room in one order of arrival. A refusal that is known at once and
/// that no wait could cure, such as WEIR_TOO_LARGE or WEIR_CLOSED, is returned by this call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_enqueue_async(
    model: *mut weir_model,
    payload: *const weir_payload,
    timeout_ns: i64,
    done: weir_enqueue_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, structs, callbacks and outputs.
    guard(|| unsafe {
        let (model, (payload, pin)) = (borrow(model)?, payload::read_required(payload)?);
        let (done, context) = (required(done, "done")?, HostContext::new(context, None));
        let tell = move |outcome: Result<weir_ticket>| {
            let accepted = *outcome.as_ref().unwrap_or(&0);
            done(context.pointer(), status_code(outcome.map(drop)), accepted);
        };
        let request = (&payload, pin.as_ref().map(|it| &it.0));
        model.enqueue_async(request, Timeout(timeout_ns), issue(ticket), tell)
    })
}

/// Several such waits on one instance get its batches oldest first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_instance_dequeue_async(
    instance: *mut weir_instance,
    timeout_ns: i64,
    done: weir_dequeue_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, callbacks and outputs.
    guard(|| unsafe {
        borrow(instance)?.dequeue_async(
            Timeout(timeout_ns),
            issue(ticket),
            dequeued(done, context)?,
        )
    })
}

/// Several such waits on one selector get its batches oldest first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_selector_dequeue_async(
    selector: *mut weir_selector,
    timeout_ns: i64,
    done: weir_dequeue_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, callbacks and outputs.
    guard(|| unsafe {
        borrow(selector)?.dequeue_async(
            Timeout(timeout_ns),
            issue(ticket),
            dequeued(done, context)?,
        )
    })
}

/// on_drop runs on one of Weir's threads for what this call drops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_instance_close_async(
    instance: *mut weir_instance,
    mode: weir_close_mode,
    timeout_ns: i64,
    done: weir_close_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, callbacks and outputs.
    guard(|| unsafe {
        let (instance, mode) = (borrow(instance)?, close_mode(mode)?);
        instance.close_async(mode, Timeout(timeout_ns), issue(ticket), closed(done, context)?)
    })
}

/// on_drop runs on one of Weir's threads for what this call drops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_model_close_async(
    model: *mut weir_model,
    mode: weir_close_mode,
    timeout_ns: i64,
    done: weir_close_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, callbacks and outputs.
    guard(|| unsafe {
        let (model, mode) = (borrow(model)?, close_mode(mode)?);
        model.close_async(mode, Timeout(timeout_ns), issue(ticket), closed(done, context)?)
    })
}

/// on_drop runs on one of Weir's threads for what this call drops.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scheduler_close_async(
    scheduler: *mut weir_scheduler,
    mode: weir_close_mode,
    timeout_ns: i64,
    done: weir_close_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, callbacks and outputs.
    guard(|| unsafe {
        let (scheduler, mode) = (borrow(scheduler)?, close_mode(mode)?);
        scheduler.close_async(mode, Timeout(timeout_ns), issue(ticket), closed(done, context)?)
    })
}

/// Ends the wait of a dequeue or a close. weir_model_cancel ends a model's waits.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_instance_cancel(
    instance: *mut weir_instance,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(instance) }?.cancel(ticket))
}

/// Ends the wait of a dequeue.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_selector_cancel(
    selector: *mut weir_selector,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(selector) }?.cancel(ticket))
}

/// Ends the wait of a close.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_scheduler_cancel(
    scheduler: *mut weir_scheduler,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(scheduler) }?.cancel(ticket))
}

/// # Safety
/// `ticket` is null or writable, for as long as the result lives.
unsafe fn issue(ticket: *mut weir_ticket) -> impl FnOnce(weir_ticket) {
    // SAFETY: the caller's promise.
    move |issued| unsafe { support::write_optional(ticket, issued) }
}

/// # Safety
/// `done` may be called once with `context`, on any thread.
unsafe fn dequeued(
    done: weir_dequeue_fn,
    context: *mut c_void,
) -> Result<impl FnOnce(Result<Batch>) + Send> {
    // SAFETY: the caller's promise.
    unsafe {
        let (done, context) = (required(done, "done")?, HostContext::new(context, None));
        Ok(move |outcome: Result<Batch>| {
            let mut batch = std::ptr::null_mut();
            let status = status_code(outcome.map(|given| batch = support::into_raw(given)));
            done(context.pointer(), status, batch);
        })
    }
}

/// # Safety
/// As for `dequeued`.
unsafe fn closed(
    done: weir_close_fn,
    context: *mut c_void,
) -> Result<impl FnOnce(Result<()>) + Send> {
    // SAFETY: the caller's promise.
    unsafe {
        let (done, context) = (required(done, "done")?, HostContext::new(context, None));
        Ok(move |outcome| done(context.pointer(), status_code(outcome)))
    }
}
