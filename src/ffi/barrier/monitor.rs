//! The monitor
//!
//! Rounds alternate between two kinds. A receive round ends when all members have arrived. A send
//! round then waits for the server, which updates and signals. A round that passes its time limit
//! is WEIR_MEMBERS_MISSING for all; no update is due, and the next round is of the same kind.

use std::ffi::{c_char, c_void};

use super::convert::{self, named, report, start_wait};
use super::round::{WEIR_NO_MEMBER, weir_member_id, weir_round, weir_round_fn};
use crate::barrier::monitor::{Caller, Kind, Monitor};
use crate::error::{Result, check_limit};
use crate::ffi::library::weir_ticket;
use crate::ffi::status::weir_status;
use crate::ffi::support::{
    borrow, create, destroy, guard, optional_text, read, write, write_optional,
};
use crate::ffi::values::weir_histogram;
use crate::sync::Timeout;
use crate::{bail, handle, sized_struct};

const DEFAULT_LIMIT: Timeout = Timeout(120_000_000_000);

pub struct weir_monitor;
handle!(weir_monitor, Monitor, "monitor");

/// The kind of a monitor's round.
pub type weir_round_kind = u32;
/// Members read what the server has.
pub const WEIR_ROUND_RECEIVE: weir_round_kind = 0;
/// Members have sent, and the server updates.
pub const WEIR_ROUND_SEND: weir_round_kind = 1;

/// How to make a monitor.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_monitor_options {
    pub struct_size: u32,
    pub first_kind: weir_round_kind,
    /// Metrics, traces and the state dump show this name. NULL means "monitor".
    pub name: *const c_char,
    /// These are the first members, and more can join. NULL means 0 to member_count - 1.
    pub members: *const weir_member_id,
    /// There must be at least 1.
    pub member_count: usize,
    /// How long a round may last, from its first arrival to its last. 0 means 120 seconds, and
    /// WEIR_FOREVER no limit.
    pub round_limit_ns: i64,
    /// Boolean: whether those who miss the time limit are made to leave.
    pub evict_missing: u32,
    /// This must be 0.
    pub reserved: u32,
}
sized_struct!(weir_monitor_options, reserved);

/// A monitor at one moment, and its counts since creation.
#[repr(C)]
#[derive(Clone, Copy)]
pub struct weir_monitor_stats {
    pub struct_size: u32,
    /// The kind of the running round.
    pub kind: weir_round_kind,
    /// Boolean: whether an update is due, because all have sent and the server has not signalled.
    pub ready: u32,
    /// The members' and the server's waits that have not ended.
    pub waiters: u64,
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
    /// Rounds that ended by a reset, or because all had left.
    pub abandoned_rounds: u64,
    /// Who most recently came last, or WEIR_NO_MEMBER.
    pub last_member: weir_member_id,
    /// How long the ended waits lasted, including those that ended at once.
    pub wait_ns: weir_histogram,
}
sized_struct!(weir_monitor_stats, wait_ns);

/// Makes a monitor, which the caller owns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_create(
    options: *const weir_monitor_options,
    monitor: *mut *mut weir_monitor,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        let make = || {
            let options = read(options)?;
            check_limit("reserved", options.reserved, 0)?;
            let members = convert::members(options.members, options.member_count)?;
            let limit =
                convert::limit(options.round_limit_ns, DEFAULT_LIMIT, options.evict_missing)?;
            Monitor::new(
                optional_text(options.name, "name")?,
                &members,
                to_kind(options.first_kind, "first_kind")?,
                limit,
            )
        };
        create(monitor, make, Monitor::retire)
    }
}

/// Ends every wait with WEIR_CLOSED, also those of members whose update is under way.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_close(monitor: *mut weir_monitor) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(monitor) }.map(|it| it.close()))
}

/// Closes the monitor and frees it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_destroy(monitor: *mut weir_monitor) {
    // SAFETY: the header's contract.
    unsafe { destroy(monitor, Monitor::retire) }
}

/// Adds a member. It counts from the next round of the first kind that nobody has arrived in, so it
/// starts its loop as every member does. That round is `*first_round` or later, and its first
/// arrival may name `*first_round` either way. `first_round` may be NULL. An id that is taken
/// gives WEIR_ALREADY_EXISTS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_join(
    monitor: *mut weir_monitor,
    member: weir_member_id,
    first_round: *mut u64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        borrow(monitor)?.join(member).map(|number| write_optional(first_round, number))
    })
}

/// Removes a member, and withdraws its arrival unless an update is due. Leaving twice gives
/// WEIR_NOT_FOUND, and changes nothing.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_leave(
    monitor: *mut weir_monitor,
    member: weir_member_id,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(monitor)?.leave(member) })
}

/// Starts a new round with these members, given as in the options. Members who are waiting get
/// WEIR_CANCELLED; a server that is waiting goes on.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_reset(
    monitor: *mut weir_monitor,
    members: *const weir_member_id,
    member_count: usize,
    first_kind: weir_round_kind,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let members = convert::members(members, member_count)?;
        borrow(monitor)?.reset(&members, to_kind(first_kind, "first_kind")?)
    })
}

/// Arrives, and blocks until the round has ended. An arrival of the other kind first waits for its
/// turn. It returns WEIR_OK if the round was valid, and WEIR_MEMBERS_MISSING if not.
///
/// After WEIR_TIMEOUT an arrival that had its turn stands. To wait on, call again with
/// `result->number` as the round. Finished rounds are remembered as a barrier's are. Naming a
/// round of the other kind gives WEIR_INVALID_STATE, unless that round has failed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_arrive_and_wait(
    monitor: *mut weir_monitor,
    kind: weir_round_kind,
    member: weir_member_id,
    round: u64,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        report(result, || {
            Ok(borrow(monitor)?.wait(worker(member, kind, round)?, Timeout(timeout_ns)))
        })
    }
}

/// The callback form of weir_monitor_arrive_and_wait.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_arrive_and_wait_async(
    monitor: *mut weir_monitor,
    kind: weir_round_kind,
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
            borrow(monitor)?.wait_async(worker(member, kind, round)?, wait, done.callback())
        })
    }
}

/// Blocks until an update is due, which it stays until weir_monitor_signal. It also ends with
/// WEIR_MEMBERS_MISSING if a round passes its limit meanwhile, and with WEIR_NO_MEMBERS.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_wait_ready(
    monitor: *mut weir_monitor,
    timeout_ns: i64,
    result: *mut weir_round,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe { report(result, || Ok(borrow(monitor)?.wait(Caller::Server, Timeout(timeout_ns)))) }
}

/// The callback form of weir_monitor_wait_ready.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_wait_ready_async(
    monitor: *mut weir_monitor,
    timeout_ns: i64,
    done: weir_round_fn,
    context: *mut c_void,
    ticket: *mut weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    unsafe {
        start_wait(timeout_ns, done, context, ticket, |wait, done| {
            borrow(monitor)?.wait_async(Caller::Server, wait, done.callback())
        })
    }
}

/// Says that the update for `round` is done, and releases its members. It returns
/// WEIR_INVALID_STATE if no update is due for that round.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_signal(
    monitor: *mut weir_monitor,
    round: u64,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(monitor)?.signal(named(round)) })
}

/// Ends a callback wait with WEIR_CANCELLED. It returns WEIR_NOT_FOUND if the wait has ended.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_cancel(
    monitor: *mut weir_monitor,
    ticket: weir_ticket,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe { borrow(monitor)?.cancel(ticket) })
}

/// Fills `stats`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn weir_monitor_get_stats(
    monitor: *const weir_monitor,
    stats: *mut weir_monitor_stats,
) -> weir_status {
    // SAFETY: the header's contract.
    guard(|| unsafe {
        let now = borrow(monitor)?.stats();
        let common = &now.common;
        write(
            stats,
            weir_monitor_stats {
                struct_size: 0,
                round: common.round,
                members: common.members as u64,
                joiners: common.joiners as u64,
                arrived: common.arrived as u64,
                open_ns: common.open_ns,
                completed_rounds: common.outcomes.completed,
                overdue_rounds: common.outcomes.overdue,
                abandoned_rounds: common.outcomes.abandoned,
                last_member: common.last_member.unwrap_or(WEIR_NO_MEMBER),
                wait_ns: (&common.all_wait_times()).into(),
                kind: if now.kind == Kind::Send { WEIR_ROUND_SEND } else { WEIR_ROUND_RECEIVE },
                ready: now.is_ready.into(),
                waiters: common.waiters as u64,
            },
        )
    })
}

fn to_kind(kind: weir_round_kind, name: &str) -> Result<Kind> {
    match kind {
        WEIR_ROUND_RECEIVE => Ok(Kind::Receive),
        WEIR_ROUND_SEND => Ok(Kind::Send),
        _ => bail!(InvalidArgument, "{name} is {kind}, which is no weir_round_kind"),
    }
}

fn worker(id: weir_member_id, kind: weir_round_kind, round: u64) -> Result<Caller> {
    Ok(Caller::Worker { id, kind: to_kind(kind, "kind")?, round: named(round) })
}
