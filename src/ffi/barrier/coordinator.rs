//! The coordinator: phases
//!
//! A coordinator is the server's side of a parameter server, without a transport. It has named
//! phases, of which at most one is open. An unknown name gives WEIR_NOT_FOUND.
//!
//! In each round the server opens "send", waits for its arrivals and updates. Then it opens "get",
//! waits for its arrivals and starts the next round. A member dispatches a request to "send" and
//! arrives in it, and then does the same with "get".

use std::ffi::{c_char, c_void};

use super::convert::{self, Value, named, report, start_wait};
use super::round::{WEIR_NO_MEMBER, weir_member_id, weir_round, weir_round_fn};
use crate::barrier::coordinator::{Coordinator, Until};
use crate::error::Result;
use crate::ffi::library::weir_ticket;
use crate::ffi::status::weir_status;
use crate::ffi::support::{
    borrow, create, destroy, guard, optional_text, output, read, text, write, write_optional,
};
use crate::ffi::values::weir_histogram;
use crate::sync::Timeout;
use crate::{bail, handle, sized_struct};

pub struct weir_coordinator;
handle!(weir_coordinator, Coordinator<Value>, "coordinator");

/// How to make a coordinator.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_coordinator_options {
    pub struct_size: u32,
    /// Metrics, traces and the state dump show this name. NULL means "coordinator".
    pub name: *const c_char,
    /// These are the first members, and more can join. NULL means 0 to member_count - 1.
    pub members: *const weir_member_id,
    pub member_count: usize,
}
sized_struct!(weir_coordinator_options, member_count);

/// A coordinator at one moment, and its counts since creation.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_coordinator_stats {
    pub struct_size: u32,
    /// Waits of every sort that have not ended.
    pub waiters: u64,
    /// The running round.
    pub round: u64,
    /// The members who count in that round.
    pub members: u64,
    /// The members who count only from a later round.
    pub joiners: u64,
    /// The members who count and have arrived in the open phase.
    pub arrived: u64,
    /// The time since the round's first arrival. It is 0 before that, and after a close.
    pub open_ns: u64,
    /// Rounds in which all arrived in each phase that anybody arrived in.
    pub completed_rounds: u64,
    /// Rounds that ended otherwise.
    pub abandoned_rounds: u64,
    /// Who most recently came last, or WEIR_NO_MEMBER.
    pub last_member: weir_member_id,
    /// How long the ended waits lasted, including those that ended at once.
    pub wait_ns: weir_histogram,
    /// The variables that are published.
    pub variables: u64,
    pub running_handlers: u64,
    pub failed_handlers: u64,
    /// How long the handlers ran that have returned.
    pub handler_ns: weir_histogram,
}
sized_struct!(weir_coordinator_stats, handler_ns);

/// What weir_coordinator_wait waits for.
pub type weir_until = u32;
/// The phase is open.
pub const WEIR_UNTIL_OPEN: weir_until = 0;
/// Every member has arrived in the phase. WEIR_TIMEOUT names the missing. The wait gives
/// WEIR_NO_MEMBERS if nobody counts in this round, even if joiners wait for the next.
pub const WEIR_UNTIL_ARRIVED: weir_until = 1;
/// None of the phase's handlers is running, and no request that passed its gate is left.
pub const WEIR_UNTIL_IDLE: weir_until = 2;
/// Every member has marked the variable read. It fails as WEIR_UNTIL_ARRIVED does. It also gives
/// WEIR_NOT_FOUND if the variable is not published, and WEIR_REMOVED if it is withdrawn meanwhile.
pub const WEIR_UNTIL_READ: weir_until = 3;

/// Makes a coordinator, which the caller owns. No phase is open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_create(
    options: *const weir_coordinator_options,
    coordinator: *mut *mut weir_coordinator,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let options = read(options)?;
            let members = convert::members(options.members, options.member_count)?;
            Coordinator::new(optional_text(options.name, "name")?, &members)
        };
        create(coordinator, make, Coordinator::retire)
    }
}

/// Ends every wait with WEIR_CLOSED, and refuses new calls. Requests that hold a slot still run.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_close(coordinator: *mut weir_coordinator) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(coordinator) }.map(|it| it.close()))
}

/// Closes the coordinator and frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_destroy(coordinator: *mut weir_coordinator) {
    // SAFETY: the header's contract.
    unsafe { destroy(coordinator, Coordinator::retire) }
}

/// Adds a member. It counts from `*first_round`: the running round if nobody has arrived in it and
/// none of its phases has closed, else the next. Until then its arrivals and gated requests wait.
/// `first_round` may be NULL. An id that is taken gives WEIR_ALREADY_EXISTS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_join(
    coordinator: *mut weir_coordinator,
    member: weir_member_id,
    first_round: *mut u64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        borrow(coordinator)?.join(member).map(|number| write_optional(first_round, number))
    })
}

/// Removes a member, and withdraws its arrivals. Any thread may do it, so it also evicts. The id
/// may join again. Leaving twice gives WEIR_NOT_FOUND, and changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_leave(
    coordinator: *mut weir_coordinator,
    member: weir_member_id,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(coordinator)?.leave(member) })
}

/// Gives how many members have left since this was last called. A new round does not clear it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_take_departures(
    coordinator: *mut weir_coordinator,
    count: *mut u64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        output(count, "count")?.write(borrow(coordinator)?.take_departures());
        Ok(())
    })
}

/// Closes the open phase and opens `phase`, or none if it is NULL. Whoever waits for it now gets
/// through, however briefly it is open. To wait for the closed phase's handlers, use
/// WEIR_UNTIL_IDLE.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_open(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(coordinator)?.open(optional_text(phase, "phase")?) })
}

/// Clears the arrivals in all phases, and starts the next round, whose number goes to `*round`
/// unless that is NULL. The open phase stays open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_next_round(
    coordinator: *mut weir_coordinator,
    round: *mut u64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        borrow(coordinator)?.next_round().map(|number| write_optional(round, number))
    })
}

/// Blocks until `until` holds for `name`, which is a phase or, for WEIR_UNTIL_READ, a variable.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait(
    coordinator: *mut weir_coordinator,
    until: weir_until,
    name: *const c_char,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        report(result, || {
            Ok(borrow(coordinator)?
                .wait(condition(until, text(name, "name")?)?, Timeout(timeout_ns)))
        })
    }
}

/// The callback form of weir_coordinator_wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_async(
    coordinator: *mut weir_coordinator,
    until: weir_until,
    name: *const c_char,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        start_wait(timeout_ns, done, context, ticket, |wait, done| {
            borrow(coordinator)?.wait_async(
                condition(until, text(name, "name")?)?,
                wait,
                done.callback(),
            )
        })
    }
}

/// Blocks until `phase` is open and records the member's arrival, in one step. It does not wait for
/// the other members. If it fails, no arrival is recorded.
///
/// Naming the next round waits for that round too. Repeating a recorded arrival of this round or
/// the last gives WEIR_OK at once. Any other arrival for a finished round gives WEIR_EXPIRED.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_arrive(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
    member: weir_member_id,
    round: u64,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        report(result, || {
            Ok(borrow(coordinator)?.wait(
                Until::Arrive { phase: text(phase, "phase")?, member, round: named(round) },
                Timeout(timeout_ns),
            ))
        })
    }
}

/// The callback form of weir_coordinator_arrive.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_arrive_async(
    coordinator: *mut weir_coordinator,
    phase: *const c_char,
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
            borrow(coordinator)?.wait_async(
                Until::Arrive { phase: text(phase, "phase")?, member, round: named(round) },
                wait,
                done.callback(),
            )
        })
    }
}

/// Blocks until there are at least `count` members, joiners included.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_members(
    coordinator: *mut weir_coordinator,
    count: usize,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        report(result, || Ok(borrow(coordinator)?.wait(Until::Members(count), Timeout(timeout_ns))))
    }
}

/// The callback form of weir_coordinator_wait_members.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_wait_members_async(
    coordinator: *mut weir_coordinator,
    count: usize,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        start_wait(timeout_ns, done, context, ticket, |wait, done| {
            borrow(coordinator)?.wait_async(Until::Members(count), wait, done.callback())
        })
    }
}

/// Ends a callback wait with WEIR_CANCELLED. It returns WEIR_NOT_FOUND if the wait has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_cancel(
    coordinator: *mut weir_coordinator,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(coordinator)?.cancel(ticket) })
}

/// Fills `stats`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_coordinator_get_stats(
    coordinator: *const weir_coordinator,
    stats: *mut weir_coordinator_stats,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let now = borrow(coordinator)?.stats();
        let common = &now.common;
        write(
            stats,
            weir_coordinator_stats {
                struct_size: 0,
                round: common.round,
                members: common.members as u64,
                joiners: common.joiners as u64,
                arrived: common.arrived as u64,
                open_ns: common.open_ns,
                completed_rounds: common.outcomes.completed,
                abandoned_rounds: common.outcomes.abandoned,
                last_member: common.last_member.unwrap_or(WEIR_NO_MEMBER),
                wait_ns: (&common.all_wait_times()).into(),
                waiters: common.waiters as u64,
                variables: now.variables as u64,
                running_handlers: now.handlers.running,
                failed_handlers: now.handlers.failed,
                handler_ns: (&now.handlers.times).into(),
            },
        )
    })
}

fn condition(until: weir_until, name: &str) -> Result<Until<'_>> {
    Ok(match until {
        WEIR_UNTIL_OPEN => Until::Open(name),
        WEIR_UNTIL_ARRIVED => Until::AllArrived(name),
        WEIR_UNTIL_IDLE => Until::Idle(name),
        WEIR_UNTIL_READ => Until::AllRead(name),
        _ => bail!(InvalidArgument, "until is {until}, which is no weir_until"),
    })
}
