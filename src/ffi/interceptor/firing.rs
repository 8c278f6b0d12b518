//! Firings: what the `fire` of a built-in node works on

use std::ffi::{c_char, c_void};

use super::C;
use super::body::OwnedBody;
use super::message::{weir_body, weir_message};
use crate::error::Result;
use crate::ffi::status::{WEIR_OK, weir_status};
use crate::ffi::support::{guard, guard_or, host_error, into_raw, output, required, take, write};
use crate::interceptor::{Firing, NO_ID, Scopes};
use crate::{bail, handle, sized_struct};

/// One firing of a node. Only one thread may use it at a time. It lasts until `fire` returns or, if
/// it came from weir_firing_defer, until weir_firing_finish.
pub struct weir_firing;
handle!(weir_firing, Box<Firing<C>>, "firing");

/// A node's work. It runs on a thread of the carrier, never twice at once for one node.
pub type weir_fire_fn = Option<
    unsafe extern "C-unwind" fn(context: *mut c_void, firing: *mut weir_firing) -> weir_status,
>;

/// The host's own values, as it gave them to the node, the carrier and the run.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_scopes {
    pub struct_size: u32,
    pub device: i32,
    pub root: *mut c_void,
    pub mini_batch: *mut c_void,
    pub micro_batch: *mut c_void,
}
sized_struct!(weir_scopes, micro_batch);

impl From<Scopes> for weir_scopes {
    fn from(Scopes { device, root, mini_batch, micro_batch }: Scopes) -> Self {
        let [root, mini_batch, micro_batch] = [root, mini_batch, micro_batch].map(|it| it as _);
        Self { struct_size: 0, device, root, mini_batch, micro_batch }
    }
}

/// # Safety
/// `firing` is null or live, and no other thread uses it.
unsafe fn reach<'a>(firing: *const weir_firing) -> Result<&'a mut Firing<C>> {
    // SAFETY: both kinds of handle point at a `Firing` that Weir is not using meanwhile.
    let firing = unsafe { firing.cast::<Firing<C>>().cast_mut().as_mut() };
    required(firing, "firing").and_then(|it| it.family().enter().map(|()| it))
}

/// Returns the id of the node that fires.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_firing_id(firing: *const weir_firing) -> i64 {
    // SAFETY: the header's contract.
    guard_or(NO_ID, || Ok(unsafe { reach(firing) }?.id()))
}

/// Returns how often the node has fired before in this run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_firing_number(firing: *const weir_firing) -> u64 {
    // SAFETY: the header's contract.
    guard_or(0, || Ok(unsafe { reach(firing) }?.number()))
}

/// Returns the micro-batch of the first input, or the firing's number if there is none.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_firing_micro_batch(firing: *const weir_firing) -> i64 {
    // SAFETY: the header's contract.
    guard_or(-1, || Ok(unsafe { reach(firing) }?.micro_batch()))
}

/// Returns the number of inputs: one for each input edge, in the order of their declaration. A
/// sink, a cond and a serving source take one item at a time.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_firing_input_count(firing: *const weir_firing) -> usize {
    // SAFETY: the header's contract.
    guard_or(0, || Ok(unsafe { reach(firing) }?.inputs().len()))
}

/// Fills `input`. Its body stays the firing's, so it has no `release`, and lasts until the finish.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_firing_get_input(
    firing: *const weir_firing,
    index: usize,
    input: *mut weir_message,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let firing = reach(firing)?;
        let mut shown = weir_message::of(firing.input(index)?, firing.id());
        (shown.body.release, shown.body.context) = (None, std::ptr::null_mut());
        write(input, shown)
    })
}

/// Fills `scopes` for the firing's micro-batch.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_firing_get_scopes(
    firing: *const weir_firing,
    scopes: *mut weir_scopes,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { write(scopes, reach(firing)?.scopes().into()) })
}

/// Takes the body that goes along every output edge. NULL is an empty one. A buffer is shared among
/// the edges, and not copied. Without this call, the first input's body goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_firing_set_output(
    firing: *mut weir_firing,
    body: *mut weir_body,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { OwnedBody::offer(body, |body| reach(firing)?.set_output(body)) })
}

/// Makes the body of input `index` the output.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_firing_pass_on(
    firing: *mut weir_firing,
    index: usize,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { reach(firing) }?.pass_on(index))
}

/// For a cond's `fire`: sends the item along the loop edge. Without this call it takes the exit.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_firing_repeat(firing: *mut weir_firing) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { reach(firing) }?.repeat())
}

/// Makes a firing asynchronous. The firing moves to `*deferred`, which the caller owns and passes
/// to weir_firing_finish once. Meanwhile it keeps its inputs and slots, and the node fires again as
/// far as its edges allow. Items still go on in order. While a firing is deferred, its run does not
/// end, even by an abort.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_firing_defer(
    firing: *mut weir_firing,
    deferred: *mut *mut weir_firing,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let deferred = output(deferred, "deferred")?;
        deferred.write(into_raw(reach(firing)?.defer()?));
        Ok(())
    })
}

/// Finishes and frees a deferred firing, from any thread, even before `fire` has returned or
/// after the carrier is destroyed. Any `status` but WEIR_OK fails the run, with `message` if that
/// is not NULL. Does not block.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_firing_finish(
    firing: *mut weir_firing,
    status: weir_status,
    message: *const c_char,
) -> weir_status {
    // SAFETY: the header's contract. A deferred firing is the box that `weir_firing_defer` gave.
    guard(|| unsafe {
        if !reach(firing)?.is_deferred() {
            bail!(InvalidState, "only a firing from weir_firing_defer can be finished");
        }
        let result = if status == WEIR_OK { Ok(()) } else { Err(host_error(status, message)) };
        take(firing)?.finish(result);
        Ok(())
    })
}
