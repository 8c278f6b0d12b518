//! The coordinator: variables
//!
//! The owner publishes a value and waits for its readers. Each member waits for the value, reads it
//! and marks it read. Then the owner withdraws it. Weir never reads through the host's pointers.

use std::ffi::{c_char, c_void};
use std::ptr;

use super::convert::{Value, named};
use super::coordinator::weir_coordinator;
use super::round::weir_member_id;
use crate::barrier::AsyncWait;
use crate::barrier::coordinator::Published;
use crate::error::{Result, Status};
use crate::ffi::library::{weir_destroy_fn, weir_ticket};
use crate::ffi::status::weir_status;
use crate::ffi::support::{
    HostContext, borrow, guard, optional_text, read, required, status_code, text, write,
    write_optional,
};
use crate::sized_struct;
use crate::sync::Timeout;

/// What to publish.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_variable_options {
    pub struct_size: u32,
    /// The name is required.
    pub name: *const c_char,
    /// The phase that serves it, or NULL.
    pub phase: *const c_char,
    pub data: *mut c_void,
    pub size: usize,
    pub context: *mut c_void,
    /// This runs once the variable is withdrawn, or the coordinator destroyed, and no
    /// weir_variable_fn is still looking at it.
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_variable_options, destroy_context);

/// A published variable. It is all zero if the call failed. The host's pointers stay valid for as
/// long as the host keeps them so, which is usually until it has waited for the readers.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_variable {
    pub struct_size: u32,
    /// It rises with each publication on this coordinator, from 1.
    pub version: u64,
    /// This is NULL if it has no phase. The text lasts as long as the coordinator.
    pub phase: *const c_char,
    pub data: *mut c_void,
    pub size: usize,
    pub context: *mut c_void,
}
sized_struct!(weir_variable, context);

/// Completes a wait for a variable. `variable` is never NULL, and lasts for the call; until that
/// returns, the variable's `destroy_context` does not run.
pub type weir_variable_fn = Option<
    unsafe extern "C-unwind" fn(
        context: *mut c_void,
        status: weir_status,
        variable: *const weir_variable,
    ),
>;

/// Publishes a variable, and ends the waits for it. `version` may be NULL. It returns
/// WEIR_ALREADY_EXISTS if the name is published, and WEIR_FULL past 65,536 variables.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_publish(
    coordinator: *mut weir_coordinator,
    options: *const weir_variable_options,
    version: *mut u64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let options = read(options)?;
        let context = HostContext::new(options.context, options.destroy_context);
        let (name, phase) = (text(options.name, "name")?, optional_text(options.phase, "phase")?);
        let value = Value { data: options.data.expose_provenance(), size: options.size, context };
        borrow(coordinator)?
            .publish(name, phase, value)
            .map(|number| write_optional(version, number))
    })
}

/// Fills `variable`. It returns WEIR_NOT_FOUND if the name is not published.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_get_variable(
    coordinator: *const weir_coordinator,
    name: *const c_char,
    variable: *mut weir_variable,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let coordinator = borrow(coordinator)?;
        give(variable, text(name, "name").and_then(|name| coordinator.lookup(name)))
    })
}

/// Blocks until `name` is published with a version above `after_version`, and fills `variable`.
/// Pass the version last read, or 0. It gives WEIR_REMOVED if that was withdrawn before this thread
/// woke.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_variable(
    coordinator: *mut weir_coordinator,
    name: *const c_char,
    after_version: u64,
    timeout_ns: i64,
    variable: *mut weir_variable,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        // Finds a bad struct_size before the wait.
        write(variable, view(&Err(Status::NotFound.into())))?;
        give(
            variable,
            borrow(coordinator)?.wait_variable(
                text(name, "name")?,
                after_version,
                Timeout(timeout_ns),
            ),
        )
    })
}

/// The callback form of weir_coordinator_wait_variable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_variable_async(
    coordinator: *mut weir_coordinator,
    name: *const c_char,
    after_version: u64,
    timeout_ns: i64,
    done: weir_variable_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let (done, context) = (required(done, "done")?, HostContext::new(context, None));
        let tell = move |found: Published<Value>| {
            let status = status_code(found.as_ref().map(drop).map_err(Clone::clone));
            done(context.pointer(), status, &view(&found));
        };
        let wait =
            AsyncWait { timeout: Timeout(timeout_ns), issued: &|id| write_optional(ticket, id) };
        borrow(coordinator)?.wait_variable_async(text(name, "name")?, after_version, wait, tell)
    })
}

/// Records that a member has read a variable. With `version` 0 a second mark gives
/// WEIR_INVALID_STATE. A mark that names its version can be repeated, and never counts for a later
/// one. An absent name gives WEIR_NOT_FOUND, and creates nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_mark_read(
    coordinator: *mut weir_coordinator,
    name: *const c_char,
    member: weir_member_id,
    version: u64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(coordinator)?.mark_read(text(name, "name")?, member, named(version)) })
}

/// Withdraws a variable, whose name can then be published again. Waits for its readers end with
/// WEIR_REMOVED. Waits for a later version go on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_withdraw(
    coordinator: *mut weir_coordinator,
    name: *const c_char,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(coordinator)?.withdraw(Some(text(name, "name")?)) })
}

/// Withdraws every variable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_withdraw_all(
    coordinator: *mut weir_coordinator,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(coordinator)?.withdraw(None) })
}

fn view(found: &Published<Value>) -> weir_variable {
    let found = found.as_ref().ok();
    let phase = found.and_then(|it| it.phase.as_ref());
    weir_variable {
        struct_size: size_of::<weir_variable>() as u32,
        version: found.map_or(0, |it| it.version),
        phase: phase.map_or(ptr::null(), |phase| phase.name.as_ptr()),
        data: ptr::with_exposed_provenance_mut(found.map_or(0, |it| it.value.data)),
        size: found.map_or(0, |it| it.value.size),
        context: found.map_or(ptr::null_mut(), |it| it.value.context.pointer()),
    }
}

/// # Safety
/// `out` is null, or a writable sized struct.
unsafe fn give(out: *mut weir_variable, found: Published<Value>) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe { write(out, view(&found)) }.and(found.map(drop))
}
