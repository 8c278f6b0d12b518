//! How a host's callback fails: with a status, and the message that it left with `weir_fail`.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

use super::guard::{last_error, status_code};
use crate::error::{Error, Result, Status};
use crate::ffi::status::{WEIR_OK, weir_status};

/// What the host said of a failure. Its text may be anything, as it must not fail in turn.
///
/// # Safety
/// `message` is null or a C string.
#[cold]
pub unsafe fn host_error(status: weir_status, message: *const c_char) -> Error {
    // SAFETY: the caller's promise.
    let text = (!message.is_null()).then(|| unsafe { CStr::from_ptr(message) }.to_string_lossy());
    let known = Status::from_code(status);
    let text = text.filter(|text| !text.is_empty()).unwrap_or_else(|| match known {
        Some(known) => Cow::from(format!("it returned {}", known.name().to_string_lossy())),
        None => Cow::from(format!("it returned {status}")),
    });
    known.unwrap_or(Status::HostError).with(text)
}

/// Runs a callback that may fail, whose message is never one left over from before.
pub fn call_host(callback: impl FnOnce() -> weir_status) -> Result<()> {
    status_code(Ok(()));
    match callback() {
        WEIR_OK => Ok(()),
        // SAFETY: the last error is a C string until this thread's next call.
        status => Err(unsafe { host_error(status, last_error()) }),
    }
}
