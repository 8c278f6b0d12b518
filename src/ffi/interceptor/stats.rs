//! The statistics of a carrier and its interceptors
//!
//! Every message is counted, and every call is timed. A handler's time includes what Weir does
//! between two of its calls, which is well under a microsecond.

use super::carrier::weir_carrier;
use crate::ffi::status::weir_status;
use crate::ffi::support::{borrow, guard, write};
use crate::ffi::values::weir_histogram;
use crate::interceptor::{CarrierStats, InterceptorStats};
use crate::sized_struct;

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_carrier_stats {
    pub struct_size: u32,
    /// Boolean: a run has started and not ended.
    pub running: u32,
    /// Runs that have ended with WEIR_OK, WEIR_STALLED, WEIR_CANCELLED, WEIR_CLOSED, or otherwise.
    pub completed_runs: u64,
    pub stalled_runs: u64,
    pub cancelled_runs: u64,
    pub closed_runs: u64,
    pub failed_runs: u64,
    /// Threads that are running handlers or other callbacks now, including a caller that does.
    pub busy_threads: u64,
    /// Posts and submits that wait for room, in either form.
    pub waiters: u64,
    /// Firings that have been deferred and not yet finished.
    pub deferred_firings: u64,
    /// The sums of weir_interceptor_stats over this rank.
    pub messages: u64,
    pub handled: u64,
    /// The time of each call of a handler, or of a node's `fire`. For a deferred firing, that is the
    /// time until `fire` returned.
    pub handler_ns: weir_histogram,
}
sized_struct!(weir_carrier_stats, handler_ns);

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_interceptor_stats {
    pub struct_size: u32,
    /// Messages of every type that are accepted and not yet handled.
    pub messages: u64,
    /// Messages handled, in all runs.
    pub handled: u64,
    /// The time in all calls of its handler or its `fire` that have returned.
    pub busy_ns: u64,
}
sized_struct!(weir_interceptor_stats, busy_ns);

/// Fills `stats`. It takes time in proportion to the nodes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_get_stats(
    carrier: *const weir_carrier,
    stats: *mut weir_carrier_stats,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let CarrierStats {
            is_running,
            runs,
            busy_threads,
            waiters,
            deferred_firings,
            all,
            handler_time,
        } = borrow(carrier)?.stats();
        let filled = weir_carrier_stats {
            struct_size: 0,
            running: is_running.into(),
            completed_runs: runs.complete,
            stalled_runs: runs.stalled,
            cancelled_runs: runs.cancelled,
            closed_runs: runs.closed,
            failed_runs: runs.failed,
            busy_threads,
            waiters,
            deferred_firings,
            messages: all.messages,
            handled: all.handled,
            handler_ns: (&handler_time).into(),
        };
        write(stats, filled)
    })
}

/// Fills `stats` for one interceptor. Returns WEIR_NOT_FOUND unless it is on this rank.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_get_interceptor_stats(
    carrier: *const weir_carrier,
    id: i64,
    stats: *mut weir_interceptor_stats,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let InterceptorStats { messages, handled, busy_ns } =
            borrow(carrier)?.interceptor_stats(id)?;
        write(stats, weir_interceptor_stats { struct_size: 0, messages, handled, busy_ns })
    })
}
