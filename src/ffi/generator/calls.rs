//! Calls on a generator
//!
//! A call whose name ends in `_async` is the callback form of the one before it. If it returns
//! WEIR_OK, `done` gets what the blocking form would return, perhaps before the call does. Its
//! `ticket` may be NULL, and is written before `done` runs.

use std::ffi::c_void;
use std::ptr::null_mut;

use super::options::weir_generator;
use super::sequence::{self, weir_sequence};
use super::step::weir_step;
use crate::bail;
use crate::error::Result;
use crate::ffi::library::{close_mode, weir_close_mode, weir_ticket};
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, HostContext, borrow, guard, into_raw, required, status_code};
use crate::generator::{Call, Generator};
use crate::sync::{Instant, Timeout};

/// Completes a submit or a close. weir_last_error() has the message.
pub type weir_generator_done_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, status: weir_status)>;

/// Completes a wait for a step, and owns `step` if `status` is WEIR_OK.
pub type weir_generator_step_fn = Option<
    unsafe extern "C-unwind" fn(context: *mut c_void, status: weir_status, step: *mut weir_step),
>;

/// Queues a sequence, waiting up to `timeout_ns` for room, though not past its own deadline. Calls
/// that wait get room in their order of arrival. A tenant that is below its share of a full queue
/// does not wait, but takes the place of the largest tenant's newest sequence.
/// The sequence may end even before this returns. So `ticket`, which may be NULL, is written first.
/// Returns WEIR_FULL if there was no room in time, WEIR_TOO_LARGE if the prompt could never fit,
/// WEIR_CLOSED, or WEIR_CANCELLED if its ticket was cancelled while it waited.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_submit(
    generator: *mut weir_generator,
    sequence: *const weir_sequence,
    timeout_ns: i64,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, structs and outputs.
    guard(|| unsafe {
        let generator = borrow(generator)?;
        let request = sequence::read(sequence, &generator)?;
        let issued = |issued| support::write_optional(ticket, issued);
        generator.wait(Call::Submit(&request), Timeout(timeout_ns), &issued).map(drop)
    })
}

/// The ticket names the wait, and then the sequence. The sequence may end before `done` runs.
/// Returns WEIR_TOO_LARGE or WEIR_CLOSED itself, if that is known at once.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_submit_async(
    generator: *mut weir_generator,
    sequence: *const weir_sequence,
    timeout_ns: i64,
    done: weir_generator_done_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, structs, callbacks and outputs.
    guard(|| unsafe {
        let generator = borrow(generator)?;
        let request = sequence::read(sequence, &generator)?;
        begin(&generator, Call::Submit(&request), timeout_ns, done, context, ticket)
    })
}

/// Waits up to `timeout_ns` until there is a step, and gives it to the caller, who must release it.
/// Returns WEIR_TIMEOUT, or WEIR_CLOSED once the generator is closed and its last ending has been
/// given. Then `*step` is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_next(
    generator: *mut weir_generator,
    timeout_ns: i64,
    step: *mut *mut weir_step,
) -> weir_status {
    // SAFETY: the header's rules for handles and outputs.
    guard(|| unsafe {
        let out = support::output(step, "step")?.write(null_mut());
        let given = borrow(generator)?.wait(Call::Next, Timeout(timeout_ns), &|_| ())?;
        *out = given.map_or(null_mut(), into_raw);
        Ok(())
    })
}

/// `done` may run inside any call that makes a step possible, so it should only pass the step on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_next_async(
    generator: *mut weir_generator,
    timeout_ns: i64,
    done: weir_generator_step_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, callbacks and outputs.
    guard(|| unsafe {
        let (done, context) = (required(done, "done")?, HostContext::new(context, None));
        let issued = |issued| support::write_optional(ticket, issued);
        borrow(generator)?.wait_async(Call::Next, Timeout(timeout_ns), &issued, move |outcome| {
            let mut step = null_mut();
            let status = status_code(outcome.map(|it| step = it.map_or(null_mut(), into_raw)));
            done(context.pointer(), status, step);
        })
    })
}

/// Ends a sequence, or the wait of an `_async` call, with WEIR_CANCELLED. A sequence that has never
/// been in a step goes to on_drop before this returns. Any other gets no more work, and its memory
/// is free once no step has it. Returns WEIR_NOT_FOUND if it has ended or was cancelled before.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_cancel(
    generator: *mut weir_generator,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(generator) }?.cancel(ticket))
}

/// Gives a sequence no more work until it is resumed, for a client that reads slowly. It keeps its
/// memory only until another sequence needs that, and expires after pause_timeout_ns. A second pause
/// changes nothing. Returns WEIR_NOT_FOUND if it has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_pause(
    generator: *mut weir_generator,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(generator) }?.set_paused(ticket, true))
}

/// Undoes any number of pauses. Returns WEIR_NOT_FOUND if the sequence has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_resume(
    generator: *mut weir_generator,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(generator) }?.set_paused(ticket, false))
}

/// Sets a tenant's share of the tokens served and of a full queue, up to 1,000,000. It also holds
/// for the sequences that the tenant has now. A weight of 0 or 1 is the default, and takes no memory.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_set_tenant_weight(
    generator: *mut weir_generator,
    tenant: u64,
    weight: u32,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(generator) }?.set_tenant_weight(tenant, weight))
}

/// Forgets every cached prefix, as new weights require. Running sequences keep their memory, but
/// share none of it from now on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_clear_cache(generator: *mut weir_generator) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe { borrow(generator) }?.clear_cache())
}

/// Moves the host's clock, which starts at 0 and cannot go back. What is due by then expires.
/// Returns WEIR_INVALID_STATE unless the generator was made with host_clock.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_set_time(
    generator: *mut weir_generator,
    now_ns: i64,
) -> weir_status {
    guard(|| {
        let Ok(now) = now_ns.try_into() else {
            bail!(InvalidArgument, "now_ns is {now_ns}, but must not be negative");
        };
        // SAFETY: the header's rules for handles.
        unsafe { borrow(generator) }?.set_time(Instant(now))
    })
}

/// Refuses new sequences. Those that were accepted run to their ends (WEIR_DRAIN), for which a
/// paused one must be resumed or expire. Or they all end with WEIR_CLOSED (WEIR_ABORT). In both cases
/// the engine must go on taking steps until it gets WEIR_CLOSED. Waits up to `timeout_ns` until every
/// step is released and every on_drop has returned, so neither of those can wait for this.
/// Returns WEIR_TIMEOUT if that is not so yet; the closing goes on, and may be changed to an abort.
/// Returns WEIR_CLOSED if the generator is destroyed first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_close(
    generator: *mut weir_generator,
    mode: weir_close_mode,
    timeout_ns: i64,
) -> weir_status {
    // SAFETY: the header's rules for handles.
    guard(|| unsafe {
        let call = Call::Close(close_mode(mode)?);
        borrow(generator)?.wait(call, Timeout(timeout_ns), &|_| ()).map(drop)
    })
}

/// Cancelling the ticket ends only the wait, and the closing goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_generator_close_async(
    generator: *mut weir_generator,
    mode: weir_close_mode,
    timeout_ns: i64,
    done: weir_generator_done_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's rules for handles, callbacks and outputs.
    guard(|| unsafe {
        let call = Call::Close(close_mode(mode)?);
        begin(&*borrow(generator)?, call, timeout_ns, done, context, ticket)
    })
}

/// # Safety
/// The header's rules for callbacks and outputs hold.
unsafe fn begin(
    generator: &Generator,
    call: Call<'_>,
    timeout_ns: i64,
    done: weir_generator_done_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> Result<()> {
    // SAFETY: the caller's promise.
    unsafe {
        let (done, context) = (required(done, "done")?, HostContext::new(context, None));
        let issued = |issued| support::write_optional(ticket, issued);
        generator.wait_async(call, Timeout(timeout_ns), &issued, move |outcome| {
            done(context.pointer(), status_code(outcome.map(drop)));
        })
    }
}
