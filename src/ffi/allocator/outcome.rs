// How outcomes go out, for all the calls that ask for memory.

use std::ffi::c_void;
use std::fmt::Write;
use std::ptr::null_mut;

use arrayvec::ArrayString;

use super::backend::to_pointer;
use crate::allocator::{Failure, Outcome};
use crate::error::{Error, Result};
use crate::ffi::status::weir_status;
use crate::ffi::support::{guard, inline_error, output};

/// The whole body of a function that gives a block. `*block` is NULL on failure.
///
/// # Safety
/// `block` is null or writable.
pub unsafe fn give_block(
    block: *mut *mut c_void,
    acquire: impl FnOnce() -> Result<*mut c_void>,
) -> weir_status {
    guard(|| {
        // SAFETY: the caller's promise.
        let block = unsafe { output(block, "block") }?.write(null_mut());
        *block = acquire()?;
        Ok(())
    })
}

/// The error must become this thread's last before the thread calls this again.
pub fn pointer(outcome: Outcome) -> Result<*mut c_void> {
    match outcome {
        Ok(block) => Ok(to_pointer(block)),
        Err(ref failure) => Err(error(failure)),
    }
}

/// Writes a failure's message for `weir_last_error` without the heap, which may have run out.
#[cold]
pub fn error(failure: &Failure) -> Error {
    // This has room for the longest text of the backend's, the figures and the holders' names.
    let mut message = ArrayString::<767>::new();
    let inline = write!(message, "{failure}").ok().and(inline_error(failure.status(), &message));
    inline.unwrap_or(failure.status().into())
}
