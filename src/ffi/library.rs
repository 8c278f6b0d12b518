//! The library as a whole

use std::ffi::{c_char, c_void};

use super::status::weir_status;
use crate::bail;
use crate::common::CloseMode;
use crate::error::Result;
use crate::sync::{self, Timeout};

/// As a timeout: do not wait.
pub const WEIR_NO_WAIT: i64 = 0;
/// As a timeout: wait without end.
pub const WEIR_FOREVER: i64 = 9223372036854775807;

/// What closing does with work that was accepted.
pub type weir_close_mode = u32;
/// Let it run.
pub const WEIR_DRAIN: weir_close_mode = 0;
/// Drop whatever has not started.
pub const WEIR_ABORT: weir_close_mode = 1;

pub(super) fn close_mode(mode: weir_close_mode) -> Result<CloseMode> {
    match mode {
        WEIR_DRAIN => Ok(CloseMode::Drain),
        WEIR_ABORT => Ok(CloseMode::Abort),
        _ => bail!(InvalidArgument, "mode is {mode}, but must be WEIR_DRAIN or WEIR_ABORT"),
    }
}

/// Names something that was accepted and waits, for cancelling it. It is never 0, and harmless once
/// that has ended.
pub type weir_ticket = u64;

/// Gives back the host's `data`, which was accepted but will never be delivered, and says why.
pub type weir_drop_fn = Option<
    unsafe extern "C-unwind" fn(context: *mut c_void, data: *mut c_void, reason: weir_status),
>;

/// Frees the context of a callback. It runs on whichever thread lets go of the context last.
pub type weir_destroy_fn = Option<unsafe extern "C-unwind" fn(context: *mut c_void)>;

/// Tells an event loop to dequeue or poll until it gets WEIR_TIMEOUT; only then can this run again.
pub type weir_ready_fn = Option<unsafe extern "C-unwind" fn(context: *mut c_void)>;

/// Returns the version of the loaded library as "major.minor.patch". The text is static.
/// WEIR_VERSION is that of the header.
#[unsafe(no_mangle)]
pub extern "C" fn weir_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

/// Sets about how long any wait in this process may spin and yield before it sleeps; 0 turns that
/// off. Time that it yields to other threads does not count. The default is 100 microseconds. Weir
/// stops spinning by itself wherever it does not pay.
#[unsafe(no_mangle)]
pub extern "C" fn weir_set_spin_limit(limit_ns: i64) {
    sync::set_spin_limit(Timeout(limit_ns));
}
