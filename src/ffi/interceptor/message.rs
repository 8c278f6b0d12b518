//! Messages

use std::ffi::c_void;

use crate::ffi::library::weir_destroy_fn;
use crate::sized_struct;

/// The id of a node that is a source unless it names another type.
pub const WEIR_SOURCE_ID: i64 = -1;
/// The id of a node that is a sink unless it names another type.
pub const WEIR_SINK_ID: i64 = -2;
/// The id of no interceptor. It is the source of WEIR_MESSAGE_START, for example.
pub const WEIR_NO_ID: i64 = -3;

pub type weir_message_type = u32;
/// The plain type of message. It and the host's own types need room in the mailbox. The six control
/// types below are never refused for lack of it.
pub const WEIR_MESSAGE_DATA: weir_message_type = 0;
/// The carrier's first message to every interceptor in every run.
pub const WEIR_MESSAGE_START: weir_message_type = 1;
/// An item for the consumer of an edge. It takes one of the edge's slots.
pub const WEIR_MESSAGE_READY: weir_message_type = 2;
/// The answer to a READY, with the same micro_batch. It gives the slot back.
pub const WEIR_MESSAGE_USELESS: weir_message_type = 3;
/// Weir never sends this type or the next two, and the host's own interceptors give them their
/// meaning. A carrier is stopped by weir_carrier_stop, and not by a message.
pub const WEIR_MESSAGE_STOP: weir_message_type = 4;
/// A control type for the host to use, like WEIR_MESSAGE_STOP.
pub const WEIR_MESSAGE_ERROR: weir_message_type = 5;
/// A control type for the host to use, like WEIR_MESSAGE_STOP.
pub const WEIR_MESSAGE_RESET: weir_message_type = 6;
/// This type and all above it are the host's own.
pub const WEIR_MESSAGE_USER: weir_message_type = 16;

/// The most bytes that a body without `release` can have.
pub const WEIR_INLINE_BYTES: usize = 24;

/// What a message carries. A struct of all zeroes is an empty body. This struct never grows.
///
/// If `release` is NULL, the bytes are copied. Otherwise they are a buffer, which is never copied
/// within a process, and which belongs to the one struct whose `release` is set. A call that takes
/// a body clears that field, and a call that refuses one leaves it as it was.
///
/// A callback that is given a body may keep it, either by sending it on, or by copying the struct
/// and clearing `release` in the original. Otherwise Weir releases the body when the callback
/// returns. Copied bytes last only until then.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_body {
    pub data: *const c_void,
    pub size: usize,
    /// Called once with `context`, on any thread, when the buffer is no longer needed.
    pub release: weir_destroy_fn,
    pub context: *mut c_void,
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_message {
    pub struct_size: u32,
    /// A WEIR_MESSAGE_ constant, or the host's own from WEIR_MESSAGE_USER up.
    pub r#type: weir_message_type,
    /// A send fills this in. A post passes on what the host wrote.
    pub source: i64,
    pub destination: i64,
    pub micro_batch: i64,
    pub body: weir_body,
}
sized_struct!(weir_message, body);

/// Releases a body that the caller owns, and leaves it empty. Takes NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_body_release(body: *mut weir_body) {
    if !body.is_null() {
        // SAFETY: the body is valid, and all zeroes is an empty one; `release` is for its context.
        unsafe {
            let weir_body { release, context, .. } = body.replace(std::mem::zeroed());
            release.inspect(|release| release(context));
        }
    }
}
