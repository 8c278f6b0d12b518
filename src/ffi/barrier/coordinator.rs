//! The coordinator: phases
//!
//! The server's side of a parameter server, with no transport. It has named phases, of which at
//! most one is open. An unknown name is WEIR_NOT_FOUND.
//!
//! The server's loop: open "send", wait for its arrivals, update, open "get", wait for its
//! arrivals, start the next round. A member's round: dispatch "send", arrive in it, dispatch "get",
//! arrive in it.

use std::ffi::{c_char, c_void};

use super::convert::{self, Value, named, report, start_wait};
use super::round::{WEIR_NO_MEMBER, weir_member_id, weir_round, weir_round_fn};
use crate::barrier::Stats;
use crate::barrier::coordinator::{Condition, Coordinator};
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
    /// For metrics, traces and dumps. NULL means "coordinator".
    pub name: *const c_char,
    /// The ids of those who are members at first; more can join. NULL means 0 to member_count - 1.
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
    /// Those who count in it.
    pub members: u64,
    /// Those who count from a later one.
    pub joiners: u64,
    /// Those who count in it and have arrived in the open phase.
    pub arrived: u64,
    /// Since its first arrival, or 0.
    pub open_ns: u64,
    /// Rounds in which all arrived in each phase that anybody arrived in.
    pub completed_rounds: u64,
    /// Rounds that ended otherwise.
    pub abandoned_rounds: u64,
    /// Who most recently came last, or WEIR_NO_MEMBER.
    pub last_member: weir_member_id,
    /// Of the waits that have ended.
    pub wait_ns: weir_histogram,
    /// Those that are published.
    pub variables: u64,
    pub running_handlers: u64,
    pub failed_handlers: u64,
    /// Of the handlers that have returned.
    pub handler_ns: weir_histogram,
}
sized_struct!(weir_coordinator_stats, handler_ns);

/// What weir_coordinator_wait waits for.
pub type weir_until = u32;
/// The phase is open.
pub const WEIR_UNTIL_OPEN: weir_until = 0;
/// Every member has arrived in the phase. WEIR_TIMEOUT names the missing. WEIR_NO_MEMBERS if nobody
/// counts in this round; the next lets joiners in.
pub const WEIR_UNTIL_ARRIVED: weir_until = 1;
/// None of the phase's handlers is running, and no request that passed its gate is left.
pub const WEIR_UNTIL_IDLE: weir_until = 2;
/// Every member has marked the variable read. It fails as WEIR_UNTIL_ARRIVED does; also with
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
/// `first_round` may be NULL. WEIR_ALREADY_EXISTS if the id is taken.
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
/// may join again. Leaving twice is WEIR_NOT_FOUND, and changes nothing.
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
/// through, however briefly it is open; their callbacks, and the handlers of their callback
/// requests, run on this thread. To wait for the closed phase's handlers, see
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
        report(result, &|| {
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
        start_wait(timeout_ns, done, context, ticket, &|callback| {
            borrow(coordinator)?.wait_async(condition(until, text(name, "name")?)?, callback)
        })
    }
}

/// Blocks until `phase` is open and records the member's arrival, in one step. It does not wait for
/// the other members. If it fails, no arrival is recorded.
///
/// Naming the next round waits for that round too. Repeating a recorded arrival of this round or
/// the last is WEIR_OK at once; any other for a finished round is WEIR_EXPIRED.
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
        report(result, &|| {
            Ok(borrow(coordinator)?.wait(
                Condition::Arrive { phase: text(phase, "phase")?, member, round: named(round) },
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
        start_wait(timeout_ns, done, context, ticket, &|callback| {
            borrow(coordinator)?.wait_async(
                Condition::Arrive { phase: text(phase, "phase")?, member, round: named(round) },
                callback,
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
        report(result, &|| {
            Ok(borrow(coordinator)?.wait(Condition::Members(count), Timeout(timeout_ns)))
        })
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
        start_wait(timeout_ns, done, context, ticket, &|callback| {
            borrow(coordinator)?.wait_async(Condition::Members(count), callback)
        })
    }
}

/// Ends a callback wait with WEIR_CANCELLED. WEIR_NOT_FOUND if it has ended already.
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
        let Stats { census, waiters, wait_times } = now.common;
        write(
            stats,
            weir_coordinator_stats {
                struct_size: 0,
                round: census.round,
                members: census.members as u64,
                joiners: census.joiners as u64,
                arrived: census.arrived as u64,
                open_ns: census.open_ns,
                completed_rounds: census.outcomes.completed,
                abandoned_rounds: census.outcomes.abandoned,
                last_member: census.last_member.unwrap_or(WEIR_NO_MEMBER),
                wait_ns: (&wait_times).into(),
                waiters: waiters as u64,
                variables: now.variables as u64,
                running_handlers: now.running_handlers as u64,
                failed_handlers: now.failed_handlers,
                handler_ns: (&now.handler_times).into(),
            },
        )
    })
}

fn condition(until: weir_until, name: &str) -> Result<Condition<'_>> {
    Ok(match until {
        WEIR_UNTIL_OPEN => Condition::Open(name),
        WEIR_UNTIL_ARRIVED => Condition::AllArrived(name),
        WEIR_UNTIL_IDLE => Condition::Idle(name),
        WEIR_UNTIL_READ => Condition::AllRead(name),
        _ => bail!(InvalidArgument, "until is {until}, which is no weir_until"),
    })
}
