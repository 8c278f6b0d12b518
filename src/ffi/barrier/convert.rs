//! The conversions that the barrier, the coordinator and the monitor share.

use std::cell::Cell;
use std::ffi::c_void;

use super::round::{WEIR_NO_MEMBER, WEIR_THIS_ROUND, weir_round, weir_round_fn};
use crate::barrier::{AsyncWait, Limit, MAX_MEMBERS, MemberId, Round, Verdict};
use crate::error::{Result, check_limit};
use crate::ffi::library::weir_ticket;
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, HostContext, guard, status_code};
use crate::sync::{PerThread, Timeout};

/// Owns the list of the missing that each thread was last given.
static LENT: PerThread<Cell<Option<Round>>> = PerThread::new();

/// What a host publishes.
pub struct Value {
    pub data: usize,
    pub size: usize,
    pub context: HostContext,
}

pub fn named(number: u64) -> Option<u64> {
    (number != WEIR_THIS_ROUND).then_some(number)
}

pub fn somebody(member: MemberId) -> Option<MemberId> {
    (member != WEIR_NO_MEMBER).then_some(member)
}

pub fn limit(limit_ns: i64, default: Timeout, evict_missing: u32) -> Result<Limit> {
    if limit_ns < 0 {
        crate::bail!(InvalidArgument, "round_limit_ns is {limit_ns}, but must not be negative");
    }
    let time = if limit_ns == 0 { default } else { Timeout(limit_ns) };
    Ok(Limit { time, evicts: support::boolean(evict_missing, "evict_missing")? })
}

/// The listed ids, or 0 to `count - 1` if there is no list.
///
/// # Safety
/// `ids` is null, or has `count` items.
pub unsafe fn members(ids: *const MemberId, count: usize) -> Result<Vec<MemberId>> {
    check_limit("member_count", count, MAX_MEMBERS)?;
    if ids.is_null() {
        return Ok((0..count as MemberId).collect());
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { support::array(ids, count, MAX_MEMBERS, "members") }?.to_vec())
}

pub fn view(round: &Round) -> weir_round {
    let missing = round.missing();
    weir_round {
        struct_size: size_of::<weir_round>() as u32,
        membership_changed: round.membership_changed.into(),
        number: round.number,
        member_count: round.member_count,
        missing: if missing.is_empty() { std::ptr::null() } else { missing.as_ptr() },
        missing_count: missing.len(),
        unlisted_count: round.unlisted,
    }
}

/// The body of a blocking wait. `body` must let go of the object before it returns, since the
/// host's destructors may run then, and may wait for something too.
///
/// # Safety
/// `result` is null or a writable sized struct.
pub unsafe fn report(
    result: *mut weir_round,
    body: impl FnOnce() -> Result<Verdict>,
) -> weir_status {
    guard(|| {
        // Finds a bad struct_size before anything has changed.
        // SAFETY: the caller's promise, here and below.
        unsafe { fill(result, &Round::default()) }?;
        let Verdict { outcome, mut round } = body()?;
        if round.missing.is_some() && LENT.with(|it| it.set(Some(round.clone()))).is_none() {
            // Without memory the thread has nowhere to keep the list.
            round.missing = None;
        }
        // SAFETY: as above.
        unsafe { fill(result, &round) }.and(outcome)
    })
}

/// # Safety
/// As for `report`.
unsafe fn fill(result: *mut weir_round, round: &Round) -> Result<()> {
    // SAFETY: the caller's promise covers the size field, and then a struct of that size.
    unsafe {
        if result.is_null() || result.cast::<u32>().read() as usize == size_of::<weir_round>() {
            support::write_optional(result, view(round));
            return Ok(());
        }
        support::write(result, view(round))
    }
}

/// The body of a callback form. `body` gets the wait, and a function that calls `done`.
///
/// # Safety
/// `done` may be called once with `context` on any thread; `ticket` is null or writable.
pub unsafe fn start_wait(
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
    body: impl FnOnce(AsyncWait, Done) -> Result<()>,
) -> weir_status {
    // SAFETY: the caller's promises.
    guard(|| unsafe {
        let done = Done(support::required(done, "done")?, HostContext::new(context, None));
        let issued = &|id| support::write_optional(ticket, id);
        body(AsyncWait { timeout: Timeout(timeout_ns), issued }, done)
    })
}

/// A host's callback for one wait, and its context.
pub struct Done(
    unsafe extern "C-unwind" fn(*mut c_void, weir_status, *const weir_round),
    HostContext,
);

impl Done {
    pub fn callback(self) -> impl FnOnce(Verdict) + Send {
        // SAFETY: this was promised to `start_wait`, and the round outlives the call.
        move |Verdict { outcome, round }| unsafe {
            self.0(self.1.pointer(), status_code(outcome), &view(&round));
        }
    }
}
