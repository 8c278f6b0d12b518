//! The coordinator: requests

use std::ffi::{CString, c_char, c_void};

use super::convert::{self, Completion, named, somebody, wait_async};
use super::coordinator::weir_coordinator;
use super::round::{WEIR_NO_MEMBER, weir_member_id, weir_round, weir_round_fn, weir_wait_id};
use crate::barrier::coordinator::{Condition, Coordinator, Handler, Kind, Request};
use crate::error::Result;
use crate::ffi::library::weir_destroy_fn;
use crate::ffi::status::{WEIR_OK, weir_status};
use crate::ffi::support::{HostContext, boolean, borrow, guard, read, text};
use crate::sync::Timeout;
use crate::{bail, sized_struct};

/// Handles a request. It returns WEIR_OK; anything else makes the dispatch WEIR_HOST_ERROR.
pub type weir_request_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        client: weir_member_id,
        request: *mut c_void,
    ) -> weir_status,
>;

/// A kind of request, which is also a phase.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_request_kind {
    pub struct_size: u32,
    /// Whether its requests wait until its phase is open.
    pub gated: u32,
    /// Required.
    pub name: *const c_char,
    /// How many of its handlers may run at once. 0 means no limit.
    pub max_running: usize,
    /// NULL for a phase that takes no requests.
    pub handler: weir_request_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_request_kind, destroy_context);

/// Registers a kind, for as long as the coordinator lasts. WEIR_ALREADY_EXISTS if the name is
/// taken, and WEIR_FULL past 1,024 kinds.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_register(
    coordinator: *mut weir_coordinator,
    kind: *const weir_request_kind,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let kind = read(kind)?;
        let context = HostContext::new(kind.context, kind.destroy_context);
        let coordinator = Coordinator::clone(&*borrow(coordinator)?);
        let (name, is_gated) = (text(kind.name, "name")?, boolean(kind.gated, "gated")?);
        let handler = kind.handler.map(|handler| -> Handler {
            let name = name.to_owned();
            Box::new(move |client, request| {
                let request = std::ptr::with_exposed_provenance_mut(request);
                match handler(context.pointer(), client.unwrap_or(WEIR_NO_MEMBER), request) {
                    WEIR_OK => Ok(()),
                    code => bail!(HostError, "the handler of {name:?} returned {code}"),
                }
            })
        });
        let max_running = if kind.max_running == 0 { usize::MAX } else { kind.max_running };
        let c_name = CString::new(name).unwrap_or_default();
        coordinator.register(name, Kind { name: c_name, handler, max_running, is_gated })
    })
}

/// Blocks until the kind's gate is open and a slot is free, then runs its handler with `request` on
/// this thread. Slots go to the oldest request first. The timeout covers only the wait. The handler
/// has run if, and only if, the status is WEIR_OK or WEIR_HOST_ERROR. `request` stays the caller's.
///
/// `client` may be WEIR_NO_MEMBER. A request that names a finished round is WEIR_EXPIRED; a gated
/// one that names the next waits for it. Requests are not arrivals: one that is sent twice runs
/// twice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_dispatch(
    coordinator: *mut weir_coordinator,
    kind: *const c_char,
    client: weir_member_id,
    round: u64,
    request: *mut c_void,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        convert::wait(coordinator, result, |it| {
            Ok(it.dispatch(to_request(kind, client, round, request)?, Timeout(timeout_ns)))
        })
    }
}

/// The callback form of weir_coordinator_dispatch. The handler runs just before `done`, on the
/// thread that lets the request through: this one, the one that opens the phase, or one whose
/// handler frees a slot. `request` must last until `done`.
///
/// A thread that lets callback requests through runs their handlers, and then those that were
/// waiting for their slots. Under a steady stream for a kind with `max_running` that has no bound,
/// and holds up `dispatch` and `open` too. Give slow handlers to a pool that calls the blocking form.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_dispatch_async(
    coordinator: *mut weir_coordinator,
    kind: *const c_char,
    client: weir_member_id,
    round: u64,
    request: *mut c_void,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    wait: *mut weir_wait_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        wait_async(coordinator, Completion(timeout_ns, done, context, wait), |it, callback| {
            it.dispatch_async(to_request(kind, client, round, request)?, callback)
        })
    }
}

/// Blocks until no handler of `kind` is running, and no request that passed its gate is left.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_idle(
    coordinator: *mut weir_coordinator,
    kind: *const c_char,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        convert::wait(coordinator, result, |it| {
            Ok(it.wait(Condition::Idle(text(kind, "kind")?), Timeout(timeout_ns)))
        })
    }
}

/// The callback form of weir_coordinator_wait_idle.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_idle_async(
    coordinator: *mut weir_coordinator,
    kind: *const c_char,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    wait: *mut weir_wait_id,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        wait_async(coordinator, Completion(timeout_ns, done, context, wait), |it, callback| {
            it.wait_async(Condition::Idle(text(kind, "kind")?), callback)
        })
    }
}

/// # Safety
/// `kind` is null, or a C string that lasts for `'a`.
unsafe fn to_request<'a>(
    kind: *const c_char,
    client: weir_member_id,
    round: u64,
    data: *mut c_void,
) -> Result<Request<'a>> {
    // SAFETY: the caller's promise.
    let kind = unsafe { text(kind, "kind") }?;
    Ok(Request {
        kind,
        client: somebody(client),
        round: named(round),
        data: data.expose_provenance(),
    })
}
