//! Handlers: what an interceptor of the host's own type can do

use std::ffi::c_void;

use super::C;
use super::firing::weir_scopes;
use super::graph::{weir_edge, weir_node};
use super::message::weir_message;
use crate::bail;
use crate::error::Result;
use crate::ffi::library::{close_mode, weir_close_mode};
use crate::ffi::status::weir_status;
use crate::ffi::support::{guard, guard_or, required, write};
use crate::interceptor::{Context, NO_ID};

/// The interceptor whose handler is running. Weir owns it, and it is valid only on that thread and
/// during that call.
pub struct weir_interceptor;

/// Handles one message, on a thread of the carrier. The message is the handler's to change, so it
/// can be given a new destination and sent on.
pub type weir_handler_fn = Option<
    unsafe extern "C-unwind" fn(
        state: *mut c_void,
        interceptor: *mut weir_interceptor,
        message: *mut weir_message,
    ) -> weir_status,
>;

/// # Safety
/// `interceptor` is null, or the one that this thread's running handler was given.
unsafe fn reach<'a>(interceptor: *const weir_interceptor) -> Result<&'a mut Context<'a, 'a, C>> {
    // SAFETY: it points at a `Context` that outlives the handler, and Weir does not use it
    // meanwhile.
    let context = unsafe { interceptor.cast::<Context<C>>().cast_mut().as_mut() };
    required(context, "interceptor").and_then(|it| it.family().enter().map(|()| it))
}

/// Sends a message with this interceptor as its source, and takes its body. It never blocks.
/// Returns WEIR_FULL if the destination has no room, WEIR_NOT_FOUND if the destination is unknown,
/// or WEIR_CLOSED if the run is being aborted. A built-in node takes only READY and USELESS, and
/// only along its edges.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_interceptor_send(
    interceptor: *mut weir_interceptor,
    message: *mut weir_message,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let context = reach(interceptor)?;
        weir_message::offer(message, |destination, message| context.send(destination, message))
    })
}

/// Replaces the handler, from the next message on. The state stays.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_interceptor_set_handler(
    interceptor: *mut weir_interceptor,
    handler: weir_handler_fn,
) -> weir_status {
    guard(|| {
        // SAFETY: the header's contract.
        let instance = required(unsafe { reach(interceptor) }?.instance(), "interceptor")?;
        instance.handler = required(handler, "handler")?;
        Ok(())
    })
}

/// Returns the interceptor's id.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_interceptor_id(interceptor: *const weir_interceptor) -> i64 {
    // SAFETY: the header's contract.
    guard_or(NO_ID, || Ok(unsafe { reach(interceptor) }?.id()))
}

/// Fills `node` with its task node, whose strings last as long as the interceptor.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_interceptor_get_node(
    interceptor: *const weir_interceptor,
    node: *mut weir_node,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { write(node, weir_node::of(reach(interceptor)?.node())) })
}

/// Returns how many edges begin or end at the interceptor. The handler keeps their credit itself, so
/// it must send at most `buffer` READY messages along an edge before it has a USELESS back.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_interceptor_edge_count(
    interceptor: *const weir_interceptor,
) -> usize {
    // SAFETY: the header's contract.
    guard_or(0, || Ok(unsafe { reach(interceptor) }?.edges().len()))
}

/// Fills `edge` with one of those edges, which are in the order of their declaration.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_interceptor_get_edge(
    interceptor: *const weir_interceptor,
    index: usize,
    edge: *mut weir_edge,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let edges = reach(interceptor)?.edges();
        let Some(&found) = edges.get(index) else {
            bail!(InvalidArgument, "index is {index}, but there are {} edges", edges.len());
        };
        write(edge, found.into())
    })
}

/// Returns the M that this run was started with.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_interceptor_micro_batches(
    interceptor: *const weir_interceptor,
) -> u64 {
    // SAFETY: the header's contract.
    guard_or(0, || Ok(unsafe { reach(interceptor) }?.micro_batches()))
}

/// Fills `scopes` for one micro-batch of this run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_interceptor_get_scopes(
    interceptor: *const weir_interceptor,
    micro_batch: i64,
    scopes: *mut weir_scopes,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { write(scopes, reach(interceptor)?.scopes(micro_batch).into()) })
}

/// Does what weir_carrier_stop does, to this interceptor's carrier.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_interceptor_stop_carrier(
    interceptor: *mut weir_interceptor,
    mode: weir_close_mode,
) -> weir_status {
    guard(|| {
        // SAFETY: the header's contract.
        unsafe { reach(interceptor) }?.stop(close_mode(mode)?);
        Ok(())
    })
}

/// Returns 1 if the run is draining or being aborted, else 0. Handlers that would keep each other
/// busy for ever must look at this, or a drain never ends.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_interceptor_is_stopping(interceptor: *const weir_interceptor) -> u32 {
    // SAFETY: the header's contract.
    guard_or(1, || Ok(unsafe { reach(interceptor) }?.is_stopping().into()))
}
