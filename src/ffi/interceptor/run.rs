//! Runs
//!
//! Interceptors work only during a run. A graph with built-in nodes is a pipeline, whose run ends
//! when nothing is left to do. It is then complete, or else it has stalled. Any other run lasts
//! until it is stopped.

use std::ffi::c_void;
use std::ptr::null;

use super::carrier::weir_carrier;
use crate::error::check_limit;
use crate::ffi::library::{close_mode, weir_close_mode, weir_destroy_fn, weir_ticket};
use crate::ffi::status::{WEIR_OK, weir_status};
use crate::ffi::support::{
    HostContext, array, borrow, guard, read, required, status_code, write, write_optional,
};
use crate::interceptor::{Failure, NO_ID, Outcome, RunOptions, try_collect};
use crate::sized_struct;
use crate::sync::Timeout;

/// How a run ended.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_run_result {
    pub struct_size: u32,
    /// WEIR_OK if the run was complete or drained. WEIR_HOST_ERROR if a handler, a firing or a
    /// transport failed. WEIR_STALLED if it could no longer move. WEIR_CANCELLED after an abort.
    /// WEIR_CLOSED if some rank's carrier was closed. WEIR_INVALID_STATE if the ranks differ in
    /// their graphs or options.
    pub status: weir_status,
    /// What the failing callback returned. If none failed, this is the same as `status`.
    pub cause: weir_status,
    /// The rank where it failed.
    pub rank: u32,
    /// The interceptor that failed, or WEIR_NO_ID.
    pub id: i64,
    /// The micro-batch at which it failed, or -1.
    pub micro_batch: i64,
}
sized_struct!(weir_run_result, micro_batch);

/// Called once for each micro-batch that has reached this rank, on any thread. That happens as soon
/// as no node of any rank can use the micro-batch any more, or else as the run ends.
pub type weir_release_scope_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, micro_batch: i64, scope: *mut c_void)>;

/// Gets a run's outcome, which lasts for the call. weir_last_error() has the message.
pub type weir_run_end_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, result: *const weir_run_result)>;

/// Gets what weir_carrier_wait would have returned. `result` lasts for the call. It is NULL if the
/// wait itself has failed, which tells a cancelled wait from a cancelled run.
pub type weir_run_wait_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        status: weir_status,
        result: *const weir_run_result,
    ),
>;

/// All ranks must give the same micro_batches, and either all or none give a release_scope.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_run_options {
    pub struct_size: u32,
    /// M, for the nodes that have no `firings` of their own. With 0, sinks and serving sources have
    /// no limit, and other sources emit nothing.
    pub micro_batches: u64,
    pub mini_batch_scope: *mut c_void,
    /// Micro-batch i has the scope at i modulo the count, which is at most 2^24.
    pub micro_batch_scopes: *const *mut c_void,
    pub micro_batch_scope_count: usize,
    pub release_scope: weir_release_scope_fn,
    /// The run's last callback, which runs exactly once if the run starts, usually on a thread of the
    /// carrier. The run is over by then, so a wait may have returned, and the next run may start.
    pub on_end: weir_run_end_fn,
    /// All three callbacks get this.
    pub context: *mut c_void,
    /// Runs after `on_end`, or at once if the run does not start.
    pub destroy_context: weir_destroy_fn,
    /// Runs once, before `on_end`, if the run's status is not going to be WEIR_OK. It runs as soon as
    /// this rank knows that, on the thread that found out, while handlers may still be running. A run
    /// cannot end while a `fire` is blocked, and a feeder that is blocked in a read makes no call
    /// that could fail. This is the place to wake them.
    pub on_failure: weir_run_end_fn,
}
sized_struct!(weir_run_options, on_failure);

const MAX_SCOPES: usize = 1 << 24;

pub struct Observer {
    pub(super) release_scope: weir_release_scope_fn,
    pub(super) on_failure: weir_run_end_fn,
    pub(super) on_end: weir_run_end_fn,
    /// This does not own the context, because workers keep a run's options past its end.
    pub(super) context: HostContext,
    pub(super) destroy_context: weir_destroy_fn,
}

impl Observer {
    pub(super) fn tell(&self, callback: weir_run_end_fn, outcome: &Outcome) {
        if let Some(callback) = callback {
            status_code(outcome.clone().map_err(|failure| failure.error));
            // SAFETY: the host's function with its own context, and the result lasts for the call.
            unsafe { callback(self.context.pointer(), &weir_run_result::of(outcome)) }
        }
    }
}

impl weir_run_result {
    pub(super) fn of(outcome: &Outcome) -> Self {
        let struct_size = size_of::<Self>() as u32;
        let (status, cause, rank, id, micro_batch) = match *outcome {
            Ok(()) => (WEIR_OK, WEIR_OK, 0, NO_ID, -1),
            Err(Failure { ref error, cause, rank, id, micro_batch }) => {
                (error.status as weir_status, cause as weir_status, rank, id, micro_batch)
            }
        };
        Self { struct_size, status, cause, rank, id, micro_batch }
    }
}

/// Starts a run, without blocking. Each rank starts it for itself, in any order.
/// Returns WEIR_INVALID_STATE if the last run has not ended on this rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_start(
    carrier: *mut weir_carrier,
    options: *const weir_run_options,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let options = read(options)?;
        let weir_run_options { release_scope, on_failure, on_end, destroy_context, .. } = options;
        let unless_started = HostContext::new(options.context, destroy_context);
        check_limit("micro_batches", options.micro_batches, i64::MAX as u64)?;
        let (scopes, count) = (options.micro_batch_scopes, options.micro_batch_scope_count);
        let scopes = array(scopes, count, MAX_SCOPES, "micro_batch_scopes")?;
        let context = HostContext::new(options.context, None);
        borrow(carrier)?.start(RunOptions {
            micro_batches: options.micro_batches,
            mini_batch_scope: options.mini_batch_scope as usize,
            micro_batch_scopes: try_collect(scopes.iter().map(|&scope| scope as usize))?,
            releases_scopes: release_scope.is_some(),
            observer: Observer { release_scope, on_failure, on_end, context, destroy_context },
        })?;
        std::mem::forget(unless_started);
        Ok(())
    })
}

/// Blocks until the latest run has ended, which may have happened already, and returns its status.
/// By then this rank has released every body and scope that it held. weir_last_error() has a failed
/// callback's message, or says which edge each node of a stalled run waits on. `result`, unless
/// NULL, is filled in too, but not if the wait itself fails, as with WEIR_TIMEOUT.
///
/// Without threads, the caller runs the handlers meanwhile. After the first, it begins none once
/// the timeout has passed. With WEIR_NO_WAIT it does as much as one weir_carrier_poll.
///
/// Closing this carrier fails the wait itself, at once, with WEIR_CLOSED. Handlers may still be
/// running then, and bodies and scopes may still be held, until `on_end` is called.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_wait(
    carrier: *mut weir_carrier,
    timeout_ns: i64,
    result: *mut weir_run_result,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let outcome = borrow(carrier)?.wait(Timeout(timeout_ns))?;
        if !result.is_null() {
            write(result, weir_run_result::of(&outcome))?;
        }
        outcome.map_err(|failure| failure.error)
    })
}

/// The callback form of weir_carrier_wait. Call it after weir_carrier_stop to wait for a drain. It
/// runs no handlers, so a carrier without threads must be polled meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_wait_async(
    carrier: *mut weir_carrier,
    timeout_ns: i64,
    done: weir_run_wait_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract. The result outlives the call that is given it.
    guard(|| unsafe {
        let (done, context) = (required(done, "done")?, HostContext::new(context, None));
        let issue = |issued| write_optional(ticket, issued);
        borrow(carrier)?.wait_async(Timeout(timeout_ns), issue, move |ended| {
            let result = ended.as_ref().ok().map(weir_run_result::of);
            let status = status_code(ended.and_then(|it| it.map_err(|failure| failure.error)));
            done(context.pointer(), status, result.as_ref().map_or(null(), |it| it));
        })
    })
}

/// Stops the run on every rank. It does not block, and does nothing if there is no run. The carrier
/// can be started again once the run has ended.
///
/// With WEIR_DRAIN, posts and submissions are refused, and sources emit no more. What is in flight
/// is handled, with all that it sends, and then the run ends with WEIR_OK.
///
/// With WEIR_ABORT, what is in flight is released, even during a drain. The run ends with
/// WEIR_CANCELLED once the running handlers and the deferred firings have finished.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_stop(
    carrier: *mut weir_carrier,
    mode: weir_close_mode,
) -> weir_status {
    guard(|| {
        // SAFETY: the header's contract.
        unsafe { borrow(carrier) }?.stop(close_mode(mode)?);
        Ok(())
    })
}
