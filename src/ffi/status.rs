//! Status codes

use std::ffi::c_char;

use super::support;
use crate::error::Status;

/// The outcome of a call, or the reason why work ended. Later releases may add codes.
pub type weir_status = i32;

/// Success.
pub const WEIR_OK: weir_status = 0;
/// The caller's timeout passed, or the call would have had to wait.
pub const WEIR_TIMEOUT: weir_status = 1;
/// A queue or a mailbox is at its limit.
pub const WEIR_FULL: weir_status = 2;
/// The object, or its parent, is closed.
pub const WEIR_CLOSED: weir_status = 3;
/// The host cancelled the work.
pub const WEIR_CANCELLED: weir_status = 4;
/// The work waited past its own deadline.
pub const WEIR_EXPIRED: weir_status = 5;
/// What the work waited for was removed.
pub const WEIR_REMOVED: weir_status = 6;
/// An argument is NULL, out of range or malformed.
pub const WEIR_INVALID_ARGUMENT: weir_status = 7;
/// The call makes no sense in the object's present state.
pub const WEIR_INVALID_STATE: weir_status = 8;
/// No such name, id or ticket is known.
pub const WEIR_NOT_FOUND: weir_status = 9;
/// The name or id is taken.
pub const WEIR_ALREADY_EXISTS: weir_status = 10;
/// The request could never fit, however long it waited.
pub const WEIR_TOO_LARGE: weir_status = 11;
/// Memory ran out.
pub const WEIR_OUT_OF_MEMORY: weir_status = 12;
/// Every holder of memory is blocked: free yours, and try again.
pub const WEIR_ROLL_BACK: weir_status = 13;
/// Nobody else holds memory: try again with less.
pub const WEIR_SPLIT: weir_status = 14;
/// A round passed its time limit before all members arrived.
pub const WEIR_MEMBERS_MISSING: weir_status = 15;
/// Every member has left.
pub const WEIR_NO_MEMBERS: weir_status = 16;
/// A pipeline can no longer move.
pub const WEIR_STALLED: weir_status = 17;
/// One of the host's callbacks reported a failure.
pub const WEIR_HOST_ERROR: weir_status = 18;
/// The operating system refused something, such as a thread.
pub const WEIR_SYSTEM_ERROR: weir_status = 19;
/// A bug in Weir. The message says where.
pub const WEIR_INTERNAL_ERROR: weir_status = 20;
/// A generator's sequence ended because it had reached its most tokens.
pub const WEIR_MAX_LENGTH: weir_status = 21;

/// Returns the name of a status, such as "WEIR_FULL". The text is static.
#[unsafe(no_mangle)]
pub extern "C" fn weir_status_name(status: weir_status) -> *const c_char {
    match Status::from_code(status) {
        Some(status) => status.name().as_ptr(),
        None if status == WEIR_OK => c"WEIR_OK".as_ptr(),
        None => c"unknown status".as_ptr(),
    }
}

/// Returns the message of this thread's latest call that returned a status; "" if it succeeded.
/// Weir owns the text, which lasts until this thread's next such call.
#[unsafe(no_mangle)]
pub extern "C" fn weir_last_error() -> *const c_char {
    support::last_error()
}

/// For any callback to fail with a message: `return weir_fail(WEIR_NOT_FOUND, "no file");`.
/// It copies the text, unless NULL, to weir_last_error(), and returns `status`; or WEIR_HOST_ERROR
/// if that is WEIR_OK or unknown.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_fail(status: weir_status, message: *const c_char) -> weir_status {
    let status = if status == WEIR_OK { WEIR_HOST_ERROR } else { status };
    // SAFETY: the message is null or a C string.
    support::guard(|| unsafe {
        // An allocator's backend calls this when memory has run out, so a plain text takes none.
        let text = (!message.is_null()).then(|| std::ffi::CStr::from_ptr(message).to_str().ok());
        let plain = Status::from_code(status).zip(text.flatten().filter(|text| !text.is_empty()));
        let inline = plain.and_then(|(status, text)| support::inline_error(status, text));
        Err(inline.unwrap_or_else(|| support::host_error(status, message)))
    })
}
