//! Posts and submissions: messages from the host's own threads
//!
//! The posts that wait for one destination get its room in the order in which they came.

use std::ffi::c_void;

use super::body::OwnedBody;
use super::carrier::weir_carrier;
use super::message::{weir_body, weir_body_release, weir_message};
use crate::error::Result;
use crate::ffi::library::weir_ticket;
use crate::ffi::status::weir_status;
use crate::ffi::support::{HostContext, borrow, guard, required, status_code, write_optional};
use crate::interceptor::{Kind, Message, NO_ID};
use crate::sync::Timeout;

/// Gets the outcome of a post or a submission. With WEIR_OK, `micro_batch` is the message's or the
/// item's number, and `body` is empty. Otherwise `body` is the one that was refused, which the
/// callback may keep as weir_body describes.
pub type weir_post_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        status: weir_status,
        micro_batch: i64,
        body: *mut weir_body,
    ),
>;

/// Sends a message to an interceptor of any rank, and takes its body. Blocks while the destination
/// has no room. A carrier without threads makes room only as it runs handlers, so this runs them
/// meanwhile if its thread is the one that last polled or waited. Until any has, and without
/// `on_ready`, that is the thread that started the first run.
///
/// Returns WEIR_FULL if there was no room in time, or WEIR_NOT_FOUND if the destination is unknown.
/// Returns WEIR_CLOSED if there is no run or it is stopping, though a drain still takes control
/// types. If the run has failed, weir_last_error() says why. Returns WEIR_INVALID_STATE if it would
/// have to wait inside one of this carrier's callbacks, whose thread may be the one to make room.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_post(
    carrier: *mut weir_carrier,
    message: *mut weir_message,
    timeout_ns: i64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let carrier = borrow(carrier)?;
        weir_message::offer(message, |to, message| {
            carrier.post(carrier.destination(to, message)?, message, Timeout(timeout_ns))
        })
    })
}

/// The callback form of weir_carrier_post, which a handler may use too. It takes the body if it
/// returns WEIR_OK. A message for another rank, or of a control type, is sent just before `done`. So
/// to keep such messages in order, begin each post only when the one before is done.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_post_async(
    carrier: *mut weir_carrier,
    message: *mut weir_message,
    timeout_ns: i64,
    done: weir_post_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let (carrier, done) = (borrow(carrier)?, completion(done, context)?);
        weir_message::offer(message, |to, message| {
            let (to, issue) = (carrier.destination(to, message)?, |it| write_optional(ticket, it));
            carrier.post_async(to, message, Timeout(timeout_ns), issue, done)
        })
    })
}

/// Gives a serving source of this rank its next item, and takes the body. NULL is an empty body.
/// Blocks until each of the source's edges has a slot for the item, and otherwise behaves as
/// weir_carrier_post does. `*micro_batch`, unless NULL, gets the item's number. Drain the carrier
/// after the last item.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_submit(
    carrier: *mut weir_carrier,
    source: i64,
    body: *mut weir_body,
    timeout_ns: i64,
    micro_batch: *mut i64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let carrier = borrow(carrier)?;
        OwnedBody::offer_in(empty_item(), body, |item| {
            carrier.post(carrier.serving_source(source)?, item, Timeout(timeout_ns))?;
            write_optional(micro_batch, item.micro_batch);
            Ok(())
        })
    })
}

/// The callback form of weir_carrier_submit. It takes the body if it returns WEIR_OK. Items are
/// numbered in the order of the calls, however many wait. A drain refuses those that still wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_carrier_submit_async(
    carrier: *mut weir_carrier,
    source: i64,
    body: *mut weir_body,
    timeout_ns: i64,
    done: weir_post_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let (carrier, done) = (borrow(carrier)?, completion(done, context)?);
        OwnedBody::offer_in(empty_item(), body, |item| {
            let (to, issue) = (carrier.serving_source(source)?, |it| write_optional(ticket, it));
            carrier.post_async(to, item, Timeout(timeout_ns), issue, done)
        })
    })
}

/// Its source gives it its number when it accepts it.
fn empty_item() -> Message<OwnedBody> {
    Message::new(NO_ID, Kind::DATA, -1, OwnedBody::default())
}

/// # Safety
/// `done` may be called once with `context`, on any thread.
unsafe fn completion(
    done: weir_post_fn,
    context: *mut c_void,
) -> Result<impl FnOnce(Result<()>, Message<OwnedBody>) + Send + 'static> {
    // SAFETY: the context has no destructor.
    let (done, context) = (required(done, "done")?, unsafe { HostContext::new(context, None) });
    Ok(move |result, mut message: Message<OwnedBody>| {
        // From here on the buffer belongs to `body`, which the callback may take.
        let mut body = message.body.as_c();
        message.body.disown();
        // SAFETY: the caller's promise, and `body` is valid before and after the callback.
        unsafe {
            done(context.pointer(), status_code(result), message.micro_batch, &mut body);
            weir_body_release(&mut body);
        }
    })
}
