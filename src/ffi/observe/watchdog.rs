//! A watchdog

use std::ffi::{c_char, c_void};

use super::export::{state_format, weir_state_format};
use crate::ffi::library::weir_destroy_fn;
use crate::ffi::status::weir_status;
use crate::ffi::support::{HostContext, create, destroy, read, required};
use crate::ffi::values::Terminated;
use crate::observe::watchdog::{Stall, Watchdog};
use crate::sync::Timeout;
use crate::{handle, sized_struct};

const DEFAULT_THRESHOLD: Timeout = Timeout(10_000_000_000);

pub struct weir_watchdog;
handle!(weir_watchdog, Box<Watchdog>, "watchdog");

/// What has lasted too long. Later releases may add to these.
pub type weir_stall_kind = u32;
/// A batch that a worker has not released, or that waits for a pool.
pub const WEIR_STALL_BATCH: weir_stall_kind = 0;
/// A round for which some members have arrived.
pub const WEIR_STALL_ROUND: weir_stall_kind = 1;
/// A request that waits for memory.
pub const WEIR_STALL_ALLOCATION: weir_stall_kind = 2;
/// An interceptor's handler that has not returned.
pub const WEIR_STALL_HANDLER: weir_stall_kind = 3;

/// The oldest of what has passed its threshold since the watchdog last looked.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_stall {
    pub struct_size: u32,
    pub kind: weir_stall_kind,
    pub age_ns: i64,
    /// One line about it.
    pub message: *const c_char,
    /// The state of the whole process.
    pub dump: *const c_char,
}
sized_struct!(weir_stall, dump);

/// Runs on the watchdog's own thread, once for each stall. `stall` lasts for the call.
pub type weir_stall_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, stall: *const weir_stall)>;

/// How to make a watchdog.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_watchdog_options {
    pub struct_size: u32,
    /// Of the dump.
    pub format: weir_state_format,
    /// How long is too long; 10 seconds by default. It looks four times in the shortest threshold.
    pub threshold_ns: i64,
    /// Each of these four replaces `threshold_ns` for one kind of stall. WEIR_FOREVER ignores it.
    pub batch_threshold_ns: i64,
    pub round_threshold_ns: i64,
    pub allocation_threshold_ns: i64,
    pub handler_threshold_ns: i64,
    /// Required.
    pub on_stall: weir_stall_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_watchdog_options, destroy_context);

/// Starts a watchdog, which the caller owns, and its thread. `on_stall` may run before this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_watchdog_create(
    options: *const weir_watchdog_options,
    watchdog: *mut *mut weir_watchdog,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let options = read(options)?;
            let context = HostContext::new(options.context, options.destroy_context);
            let on_stall = required(options.on_stall, "on_stall")?;
            let common = Timeout(options.threshold_ns).or(DEFAULT_THRESHOLD);
            let thresholds = [
                options.batch_threshold_ns,
                options.round_threshold_ns,
                options.allocation_threshold_ns,
                options.handler_threshold_ns,
            ];
            let report = move |Stall { activity, age, line, dump }| {
                let (line, dump) = (Terminated::new(line), Terminated::new(dump));
                let stall = weir_stall {
                    struct_size: size_of::<weir_stall>() as u32,
                    kind: activity as weir_stall_kind,
                    age_ns: age as i64,
                    message: line.as_ptr(),
                    dump: dump.as_ptr(),
                };
                on_stall(context.pointer(), &stall);
            };
            let thresholds = thresholds.map(|own| Timeout(own).or(common));
            Watchdog::start(thresholds, state_format(options.format)?, Box::new(report))
                .map(Box::new)
        };
        create(watchdog, make, |_| ())
    }
}

/// Stops the watchdog and frees it. It waits for a running `on_stall`, unless it is itself called
/// from a watchdog's or a logger's callback.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_watchdog_destroy(watchdog: *mut weir_watchdog) {
    // SAFETY: the header's contract.
    unsafe { destroy(watchdog, |_| ()) }
}
