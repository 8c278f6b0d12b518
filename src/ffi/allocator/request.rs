//! Requests with an urgency or a callback

use std::ffi::c_void;
use std::ptr::{null_mut, with_exposed_provenance_mut};

use super::backend::Host;
use super::blocks::timeout;
use super::lifecycle::weir_allocator;
use super::outcome::{error, pointer};
use super::owner::weir_owner;
use crate::allocator::{Allocator, Need, Owner, Request};
use crate::error::Result;
use crate::ffi::library::weir_ticket;
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, boolean, borrow, guard, required, status_code};
use crate::sized_struct;

/// Any request for memory. What it gets goes back through its owner if it has one, and otherwise
/// through the allocator.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_memory_request {
    pub struct_size: u32,
    /// A higher urgency is served first. Default: the owner's, or 0.
    pub urgency: i32,
    /// A boolean. If it is set, this is a reservation, which has no block and no alignment.
    pub reserve_only: u32,
    pub size: usize,
    pub alignment: usize,
    pub owner: *mut weir_owner,
}
sized_struct!(weir_memory_request, owner);

/// Gets the outcome of a request, and owns `block` if that is WEIR_OK. weir_last_error() has the
/// message.
pub type weir_memory_fn = Option<
    unsafe extern "C-unwind" fn(context: *mut c_void, status: weir_status, block: *mut c_void),
>;

/// Makes a request, and blocks for up to `timeout_ns`. `block` may be NULL for a reservation.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_request(
    allocator: *mut weir_allocator,
    request: *const weir_memory_request,
    timeout_ns: i64,
    block: *mut *mut c_void,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        support::write_optional(block, null_mut());
        with_request(allocator, request, |allocator, request| {
            if request.need.is_block() {
                support::output(block, "block")?;
            }
            let given = pointer(allocator.acquire(request, timeout(timeout_ns)))?;
            support::write_optional(block, given);
            Ok(())
        })
    })
}

/// Makes a request without waiting for memory. The first attempt, and reclaiming, happen on this
/// thread. If the request fails without having waited, the call returns that status. Otherwise it
/// returns WEIR_OK, and `done` runs exactly once:
///   - on this thread, before the call returns, if the memory is there;
///   - on a thread that cancels the request, closes its owner or allocator, or lowers the limit;
///   - or else on one of Weir's threads, where several requests' callbacks can run at once.
///
/// `ticket` may be NULL. It is set before `done` can run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_request_async(
    allocator: *mut weir_allocator,
    request: *const weir_memory_request,
    timeout_ns: i64,
    done: weir_memory_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract, which covers calling `done` with its context on any thread.
    guard(|| unsafe {
        support::write_optional(ticket, 0);
        let (done, context) = (required(done, "done")?, context.expose_provenance());
        let done = move |outcome| {
            let mut block = null_mut();
            let status = status_code(pointer(outcome).map(|given| block = given));
            done(with_exposed_provenance_mut(context), status, block);
        };
        with_request(allocator, request, |allocator, request| {
            let accepted = |id| support::write_optional(ticket, id);
            let outcome = allocator.acquire_later(request, timeout(timeout_ns), accepted, done);
            outcome.map_err(|failure| error(&failure))
        })
    })
}

/// Cancels a request of weir_allocator_request_async. On WEIR_OK, its callback gets WEIR_CANCELLED.
/// That happens during this call, unless another thread is making the request's attempt or this
/// thread is in a callback, which must finish first. WEIR_NOT_FOUND means that it has ended already.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_allocator_cancel(
    allocator: *mut weir_allocator,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(allocator) }?.cancel(ticket))
}

/// # Safety
/// As the header asks of the two pointers.
unsafe fn with_request(
    allocator: *mut weir_allocator,
    request: *const weir_memory_request,
    body: impl FnOnce(&Allocator<Host>, Request) -> Result<()>,
) -> Result<()> {
    required((!request.is_null()).then_some(()), "request")?;
    // SAFETY: the caller's promise.
    let (allocator, given) = unsafe { (borrow(allocator)?, support::read(request)?) };
    let need = match boolean(given.reserve_only, "reserve_only")? {
        true => Need::reservation(given.size),
        false => Need::block(given.size, given.alignment)?,
    };
    // SAFETY: the caller's promise.
    let owner = (!given.owner.is_null()).then(|| unsafe { borrow(given.owner) }).transpose()?;
    // A callback may destroy the handle.
    let owner = owner.map(|owner| Owner::clone(&owner));
    let request = match &owner {
        Some(owner) => owner.request(&allocator, need)?,
        None => Request::new(need),
    };
    body(&allocator, request.with_urgency(given.urgency))
}
