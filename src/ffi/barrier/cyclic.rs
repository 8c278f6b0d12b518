//! The barrier
//!
//! A round ends when every member has arrived, or when it passes its time limit. All who wait for
//! it get the same verdict, and the next round starts. A round in which all have arrived is a
//! success even if the barrier is closed at once, so the first thread back may destroy it.

use std::ffi::{c_char, c_void};

use super::convert::{self, named, report, somebody, start_wait};
use super::round::{WEIR_NO_MEMBER, weir_member_id, weir_round, weir_round_fn};
use crate::barrier::{Barrier, Round, Step};
use crate::ffi::library::{weir_destroy_fn, weir_ticket};
use crate::ffi::status::weir_status;
use crate::ffi::support::{
    HostContext, borrow, create, destroy, guard, optional_text, read, write, write_optional,
};
use crate::ffi::values::weir_histogram;
use crate::sync::Timeout;
use crate::{handle, sized_struct};

pub struct weir_barrier;
handle!(weir_barrier, Barrier, "barrier");

/// Runs once for each round in which all arrived, before anybody is released, on the thread whose
/// call completed the round. It sees what members wrote before arriving, and they see what it
/// writes. Two never run at once. It must not wait for its own barrier.
pub type weir_step_fn =
    Option<unsafe extern "C-unwind" fn(context: *mut c_void, round: *const weir_round)>;

/// How to make a barrier.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_barrier_options {
    pub struct_size: u32,
    /// Boolean: whether those who miss the time limit are made to leave.
    pub evict_missing: u32,
    /// Metrics, traces and the state dump show this name. NULL means "barrier".
    pub name: *const c_char,
    /// These are the first members, and more can join. NULL means 0 to member_count - 1.
    pub members: *const weir_member_id,
    pub member_count: usize,
    /// How long a round may last, from its first arrival. 0 means no limit.
    pub round_limit_ns: i64,
    /// The completion step, or NULL.
    pub on_complete: weir_step_fn,
    pub context: *mut c_void,
    pub destroy_context: weir_destroy_fn,
}
sized_struct!(weir_barrier_options, destroy_context);

/// A barrier at one moment, and its counts since creation.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_barrier_stats {
    pub struct_size: u32,
    /// The running round.
    pub round: u64,
    /// The members who count in that round.
    pub members: u64,
    /// The members who count only from a later round.
    pub joiners: u64,
    /// The members who count and have arrived.
    pub arrived: u64,
    /// The time since the round's first arrival. It is 0 before that, and after a close.
    pub open_ns: u64,
    /// Rounds in which all arrived.
    pub completed_rounds: u64,
    /// Rounds that passed their time limit.
    pub overdue_rounds: u64,
    /// Rounds that ended because all had left.
    pub abandoned_rounds: u64,
    /// Who most recently came last, or WEIR_NO_MEMBER.
    pub last_member: weir_member_id,
    /// How long the ended waits lasted, including those that ended at once.
    pub wait_ns: weir_histogram,
}
sized_struct!(weir_barrier_stats, wait_ns);

/// Makes a barrier, which the caller owns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_create(
    options: *const weir_barrier_options,
    barrier: *mut *mut weir_barrier,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let options = read(options)?;
            let context = HostContext::new(options.context, options.destroy_context);
            let members = convert::members(options.members, options.member_count)?;
            let limit =
                convert::limit(options.round_limit_ns, Timeout::FOREVER, options.evict_missing)?;
            let step = options.on_complete.map(|step| -> Step {
                Box::new(move |round: &Round| step(context.pointer(), &convert::view(round)))
            });
            Barrier::new(optional_text(options.name, "name")?, &members, limit, step)
        };
        create(barrier, make, Barrier::retire)
    }
}

/// Ends every wait with WEIR_CLOSED, and refuses arrivals. Those whose round is in its completion
/// step get WEIR_OK once that returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_close(barrier: *mut weir_barrier) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(barrier) }.map(|it| it.close()))
}

/// Closes the barrier and frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_destroy(barrier: *mut weir_barrier) {
    // SAFETY: the header's contract.
    unsafe { destroy(barrier, Barrier::retire) }
}

/// Adds a member. It counts from `*first_round`: the running round if nobody has arrived in it,
/// else the next. It may arrive at once either way. `first_round` may be NULL. An id that is taken
/// gives WEIR_ALREADY_EXISTS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_join(
    barrier: *mut weir_barrier,
    member: weir_member_id,
    first_round: *mut u64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        borrow(barrier)?.join(member).map(|number| write_optional(first_round, number))
    })
}

/// Removes a member, and withdraws its arrival. This may complete the round. Any thread may do it,
/// so it also evicts. Leaving twice gives WEIR_NOT_FOUND, and changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_leave(
    barrier: *mut weir_barrier,
    member: weir_member_id,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(barrier)?.leave(member) })
}

/// Records an arrival without waiting. `*arrived_in`, unless NULL, is the round to wait for.
/// It returns WEIR_INVALID_STATE if the member has arrived already, or if `round` is neither
/// finished nor the one that the member is due in.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_arrive(
    barrier: *mut weir_barrier,
    member: weir_member_id,
    round: u64,
    arrived_in: *mut u64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        borrow(barrier)?
            .arrive(member, named(round))
            .map(|number| write_optional(arrived_in, number))
    })
}

/// Blocks until `round` has ended. A member names the round in which it arrived. WEIR_NO_MEMBER may
/// wait for any round, or WEIR_THIS_ROUND.
///
/// It returns WEIR_MEMBERS_MISSING if the round passed its limit, and WEIR_NO_MEMBERS if all have
/// left. A finished round answers at once. After 256 later rounds that failed or changed members it
/// is forgotten, and gives WEIR_EXPIRED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_wait(
    barrier: *mut weir_barrier,
    member: weir_member_id,
    round: u64,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        report(result, || {
            Ok(borrow(barrier)?.wait(somebody(member), named(round), Timeout(timeout_ns)))
        })
    }
}

/// The callback form of weir_barrier_wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_wait_async(
    barrier: *mut weir_barrier,
    member: weir_member_id,
    round: u64,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        start_wait(timeout_ns, done, context, ticket, |wait, done| {
            borrow(barrier)?.wait_async(somebody(member), named(round), wait, done.callback())
        })
    }
}

/// Does weir_barrier_arrive and weir_barrier_wait in one call. After WEIR_TIMEOUT the arrival
/// stands. To wait on, call again with `result->number` as the round.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_arrive_and_wait(
    barrier: *mut weir_barrier,
    member: weir_member_id,
    round: u64,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        report(result, || {
            Ok(borrow(barrier)?.arrive_and_wait(member, named(round), Timeout(timeout_ns)))
        })
    }
}

/// The callback form of weir_barrier_arrive_and_wait. If the call fails, no arrival is recorded.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_arrive_and_wait_async(
    barrier: *mut weir_barrier,
    member: weir_member_id,
    round: u64,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        start_wait(timeout_ns, done, context, ticket, |wait, done| {
            borrow(barrier)?.arrive_and_wait_async(member, named(round), wait, done.callback())
        })
    }
}

/// Ends a callback wait with WEIR_CANCELLED. It returns WEIR_NOT_FOUND if the wait has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_cancel(
    barrier: *mut weir_barrier,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(barrier)?.cancel(ticket) })
}

/// Fills `stats`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_barrier_get_stats(
    barrier: *const weir_barrier,
    stats: *mut weir_barrier_stats,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let now = borrow(barrier)?.stats();
        write(
            stats,
            weir_barrier_stats {
                struct_size: 0,
                round: now.round,
                members: now.members as u64,
                joiners: now.joiners as u64,
                arrived: now.arrived as u64,
                open_ns: now.open_ns,
                completed_rounds: now.outcomes.completed,
                overdue_rounds: now.outcomes.overdue,
                abandoned_rounds: now.outcomes.abandoned,
                last_member: now.last_member.unwrap_or(WEIR_NO_MEMBER),
                wait_ns: (&now.all_wait_times()).into(),
            },
        )
    })
}
