//! The conversions that the barrier, the coordinator and the monitor share.

use std::cell::Cell;
use std::ffi::c_void;

use super::round::{WEIR_NO_MEMBER, WEIR_THIS_ROUND, weir_round, weir_round_fn, weir_wait_id};
use crate::barrier::{Callback, Limit, MAX_MEMBERS, MemberId, Round, Verdict};
use crate::error::{Result, check_limit};
use crate::ffi::status::weir_status;
use crate::ffi::support::{self, Handle, HostContext, guard, status_code};
use crate::sync::Timeout;

thread_local! {
    /// Owns the list of the missing that this thread was last given.
    static LENT: Cell<Option<Round>> = const { Cell::new(None) };
}

/// What a host publishes.
pub struct Value {
    pub data: usize,
    pub size: usize,
    pub context: HostContext,
}

#[inline]
pub fn named(number: u64) -> Option<u64> {
    (number != WEIR_THIS_ROUND).then_some(number)
}

#[inline]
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

/// The listed ids, or 0 to `count - 1` if there is no list. `role` starts the fields' names.
///
/// # Safety
/// `ids` is null, or has `count` items.
pub unsafe fn members(ids: *const MemberId, count: usize, role: &str) -> Result<Vec<MemberId>> {
    check_limit(&format!("{role}_count"), count, MAX_MEMBERS)?;
    if ids.is_null() {
        return Ok((0..count as MemberId).collect());
    }
    // SAFETY: the caller's promise.
    Ok(unsafe { support::array(ids, count, MAX_MEMBERS, role) }?.to_vec())
}

#[inline]
pub fn view(round: &Round) -> weir_round {
    let missing = round.missing();
    weir_round {
        struct_size: size_of::<weir_round>() as u32,
        membership_changed: round.membership_changed.into(),
        number: round.number,
        member_count: round.member_count,
        missing: if missing.is_empty() { std::ptr::null() } else { missing.as_ptr() },
        missing_count: missing.len(),
    }
}

/// The body of a function on a handle. It holds a reference, since any call here may release a
/// thread, or run a callback, that destroys the handle.
///
/// # Safety
/// `handle` is null or live.
#[inline(always)]
pub unsafe fn call<H: Handle<Object: Clone>>(
    handle: *const H,
    body: impl FnOnce(&H::Object) -> Result<()>,
) -> weir_status {
    // SAFETY: the caller's promise.
    guard(|| body(&H::Object::clone(&*unsafe { support::borrow(handle) }?)))
}

/// The body of a function that gives a number, which the host may decline.
///
/// # Safety
/// As for `call`, and `out` is null or writable.
pub unsafe fn call_for_number<H: Handle<Object: Clone>>(
    handle: *const H,
    out: *mut u64,
    body: impl FnOnce(&H::Object) -> Result<u64>,
) -> weir_status {
    // SAFETY: the caller's promise.
    unsafe {
        call(handle, |object| body(object).map(|number| support::write_optional(out, number)))
    }
}

/// The body of a blocking wait.
///
/// # Safety
/// As for `call`, and `result` is null or a writable sized struct.
#[inline(always)]
pub unsafe fn wait<H: Handle<Object: Clone>>(
    handle: *const H,
    result: *mut weir_round,
    body: impl FnOnce(&H::Object) -> Result<Verdict>,
) -> weir_status {
    // SAFETY: the caller's promise.
    unsafe { report(result, || body(&H::Object::clone(&*support::borrow(handle)?))) }
}

/// The same for a `body` that holds the object by itself. It must let go before it returns, since
/// the host's destructors may run then, and may wait for something too.
///
/// # Safety
/// `result` is null or a writable sized struct.
#[inline(always)]
pub unsafe fn report(
    result: *mut weir_round,
    body: impl FnOnce() -> Result<Verdict>,
) -> weir_status {
    let fill = |round: &Round| match result.is_null() {
        true => Ok(()),
        // SAFETY: the caller's promise.
        false => unsafe { support::write(result, view(round)) },
    };
    guard(|| {
        // Finds a bad struct_size before anything has changed.
        fill(&Round::default())?;
        let Verdict { outcome, mut round } = body()?;
        if round.missing.is_some() && LENT.try_with(|it| it.set(Some(round.clone()))).is_err() {
            // A thread that is running its destructors has nowhere to keep the list.
            round.missing = None;
        }
        fill(&round).and(outcome)
    })
}

/// The last four arguments of a callback form.
pub struct Completion(pub i64, pub weir_round_fn, pub *mut c_void, pub *mut weir_wait_id);

/// The body of a callback form.
///
/// # Safety
/// As for `call`. `done` may be called once with `context` on any thread; `wait` is null or writable.
pub unsafe fn wait_async<H: Handle<Object: Clone>>(
    handle: *const H,
    Completion(timeout_ns, done, context, wait): Completion,
    body: impl FnOnce(&H::Object, Callback) -> Result<()>,
) -> weir_status {
    // SAFETY: the caller's promises; the round outlives the call that is given it.
    unsafe {
        call(handle, |object| {
            let (done, context) =
                (support::required(done, "done")?, HostContext::new(context, None));
            let done = Box::new(move |Verdict { outcome, round }| {
                done(context.pointer(), status_code(outcome), &view(&round));
            });
            let issued = &|id| support::write_optional(wait, id);
            body(object, Callback { timeout: Timeout(timeout_ns), issued, done })
        })
    }
}
