//! The coordinator: requests

use std::ffi::{CString, c_char, c_void};

use super::convert::{named, report, somebody, start_wait};
use super::coordinator::weir_coordinator;
use super::round::{WEIR_NO_MEMBER, weir_member_id, weir_round, weir_round_fn};
use crate::barrier::coordinator::{Handler, PhaseOptions, Request};
use crate::error::{Result, Status};
use crate::ffi::library::{weir_destroy_fn, weir_ticket};
use crate::ffi::status::weir_status;
use crate::ffi::support::{HostContext, boolean, borrow, call_host, guard, read, text};
use crate::sized_struct;
use crate::sync::Timeout;

/// Handles a request. It returns WEIR_OK; anything else makes the dispatch WEIR_HOST_ERROR, with
/// the message of weir_fail.
pub type weir_request_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        member: weir_member_id,
        request: *mut c_void,
    ) -> weir_status,
>;

/// How to make a phase, and handle its requests.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_phase_options {
    pub struct_size: u32,
    /// Boolean: whether its requests wait until it is open.
    pub gated: u32,
    /// The name is required.
    pub name: *const c_char,
    /// How many of its handlers may run at once. 0 means no limit.
    pub max_running: usize,
    /// A phase whose handler is NULL takes no requests.
    pub handler: weir_request_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_phase_options, destroy_context);

/// Adds a phase, for as long as the coordinator lasts. It returns WEIR_ALREADY_EXISTS if the name
/// is taken, and WEIR_FULL past 1,024 phases.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_add_phase(
    coordinator: *mut weir_coordinator,
    options: *const weir_phase_options,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let options = read(options)?;
        let context = HostContext::new(options.context, options.destroy_context);
        let (name, is_gated) = (text(options.name, "name")?, boolean(options.gated, "gated")?);
        let handler = options.handler.map(|handler| -> Handler {
            let name = name.to_owned();
            Box::new(move |member, request| {
                let request = std::ptr::with_exposed_provenance_mut(request);
                let member = member.unwrap_or(WEIR_NO_MEMBER);
                call_host(|| handler(context.pointer(), member, request)).map_err(|error| {
                    Status::HostError.with(format!("the handler of {name:?} failed: {error}"))
                })
            })
        });
        let max_running = if options.max_running == 0 { usize::MAX } else { options.max_running };
        let c_name = CString::new(name).unwrap_or_default();
        borrow(coordinator)?
            .add_phase(name, PhaseOptions { name: c_name, handler, max_running, is_gated })
    })
}

/// Blocks until the phase's gate is open and a slot is free, then runs its handler with `request`
/// on this thread. Slots go to the oldest request first. The timeout covers only the wait. The
/// handler has run if, and only if, the status is WEIR_OK or WEIR_HOST_ERROR. `request` stays the
/// caller's.
///
/// `member` may be WEIR_NO_MEMBER. A request that names a finished round gets WEIR_EXPIRED, and a
/// gated one that names the next round waits for it. Requests are not arrivals, so one that is sent
/// twice runs twice.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_dispatch(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
    member: weir_member_id,
    round: u64,
    request: *mut c_void,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        report(result, || {
            Ok(borrow(coordinator)?
                .dispatch(to_request(phase, member, round, request)?, Timeout(timeout_ns)))
        })
    }
}

/// The callback form of weir_coordinator_dispatch. `request` must last until `done`. Once the
/// request has its slot, the handler and then `done` run on one of Weir's threads, so up to
/// `max_running` handlers run at once and no call waits for them. Weir starts such threads as they
/// are needed, up to 1,024.
///
/// There is one exception. If `max_running` is 1 and the thread that made the request also lets it
/// through, the handler runs on that thread. So a host with one thread can keep its handlers there.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_dispatch_async(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
    member: weir_member_id,
    round: u64,
    request: *mut c_void,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        start_wait(timeout_ns, done, context, ticket, |wait, done| {
            borrow(coordinator)?.dispatch_async(
                to_request(phase, member, round, request)?,
                wait,
                done.callback(),
            )
        })
    }
}

/// # Safety
/// `phase` is null, or a C string that lasts for `'a`.
unsafe fn to_request<'a>(
    phase: *const c_char,
    member: weir_member_id,
    round: u64,
    data: *mut c_void,
) -> Result<Request<'a>> {
    // SAFETY: the caller's promise.
    let phase = unsafe { text(phase, "phase") }?;
    Ok(Request {
        phase,
        member: somebody(member),
        round: named(round),
        data: data.expose_provenance(),
    })
}
